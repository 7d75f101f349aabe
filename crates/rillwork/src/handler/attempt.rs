use std::sync::{
    Arc,
    atomic::{AtomicU8, Ordering},
};

use tokio::sync::Notify;

use crate::{client::Client, job::Envelope};

/// What all attempts on one queue in one worker have in common.
#[derive(Debug)]
pub(crate) struct Site {
    pub(crate) client: Client,
    pub(crate) queue: Arc<str>,
    pub(crate) group: Arc<str>,
}

/// Why an attempt should end early, from the mildest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Interrupt {
    /// The handler is told, and may finish.
    Shutdown = 1,
    /// The handler is told, and stopped a moment later.
    LeaseLost = 2,
    /// The handler is stopped.
    Stop = 3,
}

/// One attempt, shared by its handler's context and the worker.
#[derive(Debug)]
pub(crate) struct Attempt {
    pub(crate) job: Envelope,
    pub(crate) site: Arc<Site>,
    interrupt: AtomicU8,
    interrupted: Notify,
}

impl Attempt {
    pub(crate) fn new(job: Envelope, site: Arc<Site>) -> Self {
        Self { job, site, interrupt: 0.into(), interrupted: Notify::new() }
    }

    pub(crate) fn number(&self) -> u32 {
        self.job.failures.saturating_add(1)
    }

    pub(crate) fn kind(&self) -> Option<&str> {
        self.job.kind(&self.site.queue)
    }

    /// Says whether this is news to the attempt.
    pub(crate) fn interrupt(&self, interrupt: Interrupt) -> bool {
        let before = self.interrupt.fetch_max(interrupt as u8, Ordering::SeqCst);
        self.interrupted.notify_waiters();
        before < interrupt as u8
    }

    pub(crate) fn has_reached(&self, interrupt: Interrupt) -> bool {
        self.interrupt.load(Ordering::SeqCst) >= interrupt as u8
    }

    pub(super) async fn reached(&self, interrupt: Interrupt) {
        loop {
            let changed = self.interrupted.notified();
            if self.has_reached(interrupt) {
                return;
            }
            changed.await;
        }
    }
}
