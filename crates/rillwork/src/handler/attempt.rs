use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, AtomicU8, Ordering},
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{RunningTime, notes::Notes};
use crate::{
    client::Client,
    job::Envelope,
    store::{Address, Delivery, LocalAddress, Member},
};

pub(crate) const SUSPECT_CRASHES: u8 = 2;

/// What all attempts on one partition in one worker have in common.
#[derive(Debug)]
pub(crate) struct AttemptScope {
    pub(crate) client: Client,
    pub(crate) member: Member,
    pub(crate) group: Arc<str>,
}

impl AttemptScope {
    pub(crate) fn queue(&self) -> &str {
        &self.member.partition.queue
    }
}

/// Why an attempt should end early, from the mildest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Interrupt {
    /// The handler is told of a shutdown or a cancellation, and may finish.
    WindDown = 1,
    /// The handler is told, and stopped a moment later.
    LeaseLost = 2,
    /// The handler is stopped.
    Stop = 3,
}

/// One attempt, shared by its handler's context and the worker.
#[derive(Debug)]
pub(crate) struct Attempt {
    pub(crate) job: Envelope,
    pub(crate) scope: Arc<AttemptScope>,
    pub(crate) delivery: Delivery,
    /// Never started for a pulled job, which has no timeout.
    pub(crate) running: RunningTime,
    /// Whether Redis has thrown the outcome away, since the worker no longer held the job.
    pub(crate) is_outcome_refused: AtomicBool,
    /// Most attempts never have any.
    pub(super) notes: OnceLock<Box<Mutex<Notes>>>,
    interrupt: AtomicU8,
    interrupted: Notify,
}

impl Attempt {
    pub(crate) fn new(job: Envelope, scope: Arc<AttemptScope>, delivery: Delivery) -> Self {
        Self {
            job,
            scope,
            delivery,
            running: RunningTime::default(),
            is_outcome_refused: false.into(),
            notes: OnceLock::new(),
            interrupt: 0.into(),
            interrupted: Notify::new(),
        }
    }

    pub(crate) fn address(&self) -> Address {
        let local = LocalAddress::of(&self.job, Some(self.delivery));
        Address { partition: Arc::clone(&self.scope.member.partition), local }
    }

    /// The job as it goes to another place. Its header takes over what only the present entry tells: the
    /// count of crashes, and its id.
    pub(crate) fn job_to_store(&self) -> Envelope {
        let mut job =
            Envelope { crashes: self.crashes(), is_noted: self.is_noted(), ..self.job.clone() };
        if let (Some(entry), None) =
            (LocalAddress::of(&job, Some(self.delivery)).entry, job.origin())
        {
            job.set_origin(entry);
        }
        job
    }

    /// How many leases on the job have expired. Only a takeover delivers an entry again.
    pub(crate) fn crashes(&self) -> u8 {
        let takeovers = u8::try_from(self.delivery.count.saturating_sub(1)).unwrap_or(u8::MAX);
        self.job.crashes.saturating_add(takeovers)
    }

    /// Whether the job may be what kills its workers.
    pub(crate) fn is_suspect(&self) -> bool {
        self.crashes() >= SUSPECT_CRASHES
    }

    pub(crate) fn number(&self) -> u32 {
        self.job.failures.saturating_add(1)
    }

    pub(crate) fn kind(&self) -> Option<&str> {
        self.job.kind(self.scope.queue())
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
