//! One-shot faults, and how a test follows them.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::Request;
use crate::wait_until;

/// What happens to the chosen command and its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The connection is cut, and the server never sees the command.
    DropRequest,
    /// The server runs the command, and the connection is cut in place of the reply. Commands
    /// pipelined behind it are dropped.
    DropReply,
    /// The connection stalls until [`FaultHandle::release`], which delivers the command even if
    /// the client has gone.
    Hold,
    /// Like `Hold`, but the client is cut at once. If the client retries, the released command is a late duplicate.
    HoldAndCut,
}

/// An injected fault. Dropping the handle leaves the fault armed.
#[derive(Clone, Debug)]
pub struct FaultHandle {
    pub(super) fault: Fault,
    progress: Arc<Progress>,
}

#[derive(Debug, Default)]
struct Progress {
    fired: AtomicBool,
    released: AtomicBool,
    settled: AtomicBool,
}

impl FaultHandle {
    pub(crate) fn new(fault: Fault) -> Self {
        Self { fault, progress: Arc::default() }
    }

    /// Whether the fault has happened. For [`Fault::DropReply`], the server has answered by then.
    pub fn fired(&self) -> bool {
        self.progress.fired.load(SeqCst)
    }

    /// Delivers a held command, and waits until the server has answered it or hung up.
    #[track_caller]
    pub fn release(&self) {
        let holds = matches!(self.fault, Fault::Hold | Fault::HoldAndCut);
        assert!(holds && self.fired(), "no command is being held");
        self.progress.released.store(true, SeqCst);
        wait_until("the answer to the held command", || self.progress.settled.load(SeqCst));
    }

    pub(crate) fn fire(&self) {
        self.progress.fired.store(true, SeqCst);
    }

    pub(super) fn released(&self) -> bool {
        self.progress.released.load(SeqCst)
    }

    /// Notes that the server has answered the command, or never will.
    pub(super) fn settle(&self) {
        self.fire();
        self.progress.settled.store(true, SeqCst);
    }
}

pub(super) struct Armed {
    pub(super) handle: FaultHandle,
    pub(super) matches: Box<dyn FnMut(&Request<'_>) -> bool + Send>,
}

impl fmt::Debug for Armed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.handle.fmt(f)
    }
}
