//! All that is known about a finished run. Groups are indexes into `GROUPS`.

use std::collections::{HashMap, HashSet};

use rillwork::{Cancellation, ErrorKind};

use crate::{
    time::{Micros, Span},
    workload::Part,
};

/// Each worker process has a number of its own.
pub(crate) type WorkerNumber = u32;

#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) span: Span,
    /// By job number.
    pub(crate) enqueues: Vec<Enqueue>,
    pub(crate) runs: Vec<Run>,
    pub(crate) notes: Vec<Note>,
    pub(crate) letters: Vec<Letter>,
    pub(crate) cancels: Vec<Cancel>,
    pub(crate) words: Vec<Word>,
    /// The faults in the order of their injection.
    pub(crate) faults: Vec<(&'static str, Span)>,
    pub(crate) incidents: Vec<Incident>,
    pub(crate) testimony: Testimony,
    /// What Redis still counted at the end.
    pub(crate) leftovers: Vec<Leftover>,
    /// The keys that were left at the end, and that an idle system does not need.
    pub(crate) residue: Vec<String>,
    /// What a worker process did that neither a fault nor a script made it do.
    pub(crate) mishaps: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Enqueue {
    pub(crate) part: Part,
    pub(crate) call: Span,
    pub(crate) answer: Answer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Stored {
        id: u64,
    },
    /// The job with this id had its unique key.
    Duplicate {
        id: u64,
    },
    /// It is a follow-up, which no producer sends.
    Staged,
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

/// Something that a handler did or was told.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Note {
    pub(crate) run: Run,
    pub(crate) at: Micros,
    pub(crate) topic: Topic,
    pub(crate) value: u64,
}

/// What a note's value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topic {
    /// The code of a priority other than normal.
    Priority = 10,
    /// The id of a follow-up.
    Staged,
    /// What the work of a step has made.
    StepMade,
    /// What a step has returned, which is then stored.
    StepGave,
    /// How many jobs a callback's batch had.
    BatchTotal,
    /// The id of a job that a callback was told is dead.
    BatchDead,
    /// The time of the tick that a scheduled job stands for.
    Tick,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cancel {
    pub(crate) job: u32,
    pub(crate) call: Span,
    /// Missing where the call failed.
    pub(crate) answer: Option<Cancellation>,
}

/// What a handle said of its job: a result as soon as there was one, or a status after the run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Word {
    pub(crate) job: u32,
    pub(crate) group: usize,
    pub(crate) source: &'static str,
    pub(crate) at: Micros,
    pub(crate) fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Done { output: Option<u64> },
    Dead,
    Cancelled,
    Unknown,
    Unfinished,
    Error(ErrorKind),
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
