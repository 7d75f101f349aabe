//! All that is known about a finished run. Groups are indexes into `GROUPS`.

use std::collections::{HashMap, HashSet};

use crate::{
    time::{Micros, Span},
    workload::Script,
};

/// Each worker process has a number of its own.
pub(crate) type WorkerNumber = u32;

#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) span: Span,
    /// By job number.
    pub(crate) enqueues: Vec<Enqueue>,
    pub(crate) runs: Vec<Run>,
    pub(crate) letters: Vec<Letter>,
    /// The faults in the order of their injection.
    pub(crate) faults: Vec<(&'static str, Span)>,
    pub(crate) incidents: Vec<Incident>,
    pub(crate) testimony: Testimony,
    /// What Redis still counted at the end.
    pub(crate) leftovers: Vec<Leftover>,
    /// What a worker process did that neither a fault nor a script made it do.
    pub(crate) mishaps: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Enqueue {
    pub(crate) script: Script,
    pub(crate) call: Span,
    pub(crate) answer: Answer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Stored { id: u64 },
    MaybeStored,
    NotStored,
}

/// One call of a handler.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub(crate) job: u32,
    pub(crate) group: usize,
    pub(crate) worker: WorkerNumber,
    pub(crate) id: u64,
    pub(crate) attempt: u32,
    pub(crate) start: Micros,
    /// Missing where the process ended first.
    pub(crate) end: Option<(Micros, Ending)>,
}

impl Run {
    pub(crate) fn ending(&self) -> Option<Ending> {
        self.end.map(|(_, ending)| ending)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Succeeded = 1,
    Failed,
    Snoozed,
    /// The worker dropped the handler.
    Stopped,
}

#[derive(Clone, Debug)]
pub(crate) struct Letter {
    pub(crate) job: u32,
    pub(crate) group: usize,
    pub(crate) reason: String,
}

/// A consequence of a fault, or of a job that aborts.
pub(crate) struct Incident {
    pub(crate) span: Span,
    pub(crate) effect: Effect,
}

pub(crate) enum Effect {
    Killed(WorkerNumber),
    Aborted(WorkerNumber),
    Frozen(WorkerNumber),
    /// From SIGTERM until the exit.
    ShutDown(WorkerNumber),
    /// A server, or a connection to one, could not be used.
    Outage,
    /// What a primary took in this time may not have reached its successor.
    Rollback,
    /// A server lost everything, which was these jobs for these groups.
    Wipe(HashSet<(u32, usize)>),
}

/// What was seen of the pending lists during the run.
#[derive(Default)]
pub(crate) struct Testimony {
    /// The first and last time that a worker was seen to hold a job, at an attempt.
    pub(crate) holdings: HashMap<(WorkerNumber, u32, u32), Span>,
    /// When a job could have changed hands unseen.
    pub(crate) blind: Vec<Span>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Leftover {
    pub(crate) queue: &'static str,
    pub(crate) group: &'static str,
    pub(crate) state: &'static str,
    pub(crate) count: u64,
}
