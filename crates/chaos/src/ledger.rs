//! All that is known about a finished run. Groups are indexes into `GROUPS`.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use rillwork::{Cancellation, ErrorKind};

use crate::{
    orders::Purchase,
    time::{Micros, Span},
    workload::{GROUPS, Part},
};

/// Each worker process has a number of its own.
pub(crate) type WorkerNumber = u32;

#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) span: Span,
    /// By job number.
    pub(crate) enqueues: Vec<Enqueue>,
    pub(crate) repetitions: Vec<Repetition>,
    pub(crate) runs: Vec<Run>,
    pub(crate) notes: Vec<Note>,
    pub(crate) letters: Vec<Letter>,
    pub(crate) cancels: Vec<Cancel>,
    pub(crate) words: Vec<Word>,
    pub(crate) operations: Operations,
    pub(crate) sql: Sql,
    pub(crate) purchases: Vec<Purchase>,
    /// The faults in the order of their injection.
    pub(crate) faults: Vec<(&'static str, Span)>,
    pub(crate) incidents: Vec<Incident>,
    pub(crate) testimony: Testimony,
    /// What Redis still counted at the end.
    pub(crate) leftovers: Vec<Leftover>,
    /// Each group's count of dead letters on `Queue::Bounded` at the end.
    pub(crate) dead_counts: [DeadCount; GROUPS.len()],
    /// The Redis keys that were left at the end, and that an idle system does not need.
    pub(crate) residue: Vec<String>,
    /// What a worker process did that neither a fault nor a script made it do.
    pub(crate) mishaps: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Enqueue {
    pub(crate) part: Part,
    /// When the enqueue was in flight. For a job from a SQL transaction, that lasts until the rows have left the
    /// outbox. With an idempotency key, it covers all the calls.
    pub(crate) call: Span,
    pub(crate) answer: Answer,
}

/// What an enqueue said of one job. Here and throughout the ledger, an id is the `fingerprint` of a job's id.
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
    /// It was not stored, for want of room under the cap.
    Full,
    /// It was staged in a SQL transaction that did not commit.
    RolledBack,
}

/// What each call with one idempotency key said of a job, in their order.
pub(crate) struct Repetition {
    pub(crate) job: u32,
    pub(crate) calls: Vec<(Span, Answer)>,
}

impl Repetition {
    /// What the calls say together: the first `Stored`, or else `MaybeStored` if any said so, or else `NotStored`.
    pub(crate) fn answer(&self) -> Answer {
        let answers = || self.calls.iter().map(|&(_, answer)| answer);
        let named = answers().find(|answer| matches!(answer, Answer::Stored { .. }));
        let open = answers().find(|&answer| answer == Answer::MaybeStored);
        named.or(open).unwrap_or(Answer::NotStored)
    }
}

/// What became of the outbox, its relays and the inbox.
#[derive(Default)]
pub(crate) struct Sql {
    /// The rows that were unsent or set aside at the end.
    pub(crate) rows_left: Vec<String>,
    /// A job and a group, for each time that its effect was applied.
    pub(crate) effects: Vec<(u32, usize)>,
    /// How often a relay was stopped with rows that it had sent and not deleted.
    pub(crate) relays_caught: usize,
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
    /// `None` if the process ended before the handler did.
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
    /// The worker dropped the handler, or the handler returned without recording another ending.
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
    /// The time of the tick that a job of the interval's schedule stands for.
    Tick,
    /// The time of the tick that a job of the cron schedule stands for.
    CronTick,
    /// How many jobs its batch handler was given.
    HandledAmong,
    /// The `ack` of a pulled job has returned `Ok`. The value is unused.
    Acked,
    /// The number of an order whose compensation is stored.
    Armed,
    /// The number of an order whose step is doing its work.
    Reserved,
    /// The label of a parcel.
    Packed,
    /// The number of an order whose compensation runs.
    Refunded,
    /// The number of an order whose receipt, the job that it has spawned, runs.
    Thanked,
}

/// What the operator did.
#[derive(Default)]
pub(crate) struct Operations {
    pub(crate) pauses: Vec<Pause>,
    pub(crate) cappings: Vec<Capping>,
    pub(crate) rewinds: Vec<Rewind>,
    /// How many jobs went to another queue and back, in a run that moves any.
    pub(crate) moved: Option<u64>,
    pub(crate) erasures: Vec<Erasure>,
}

/// Jobs with one tag, which were searched for and then erased.
pub(crate) struct Erasure {
    /// The number of the eraser's round, which is part of the tag.
    pub(crate) round: u64,
    /// From before their enqueue to the end of their erasure.
    pub(crate) span: Span,
    pub(crate) found: crate::clients::eraser::Found,
    /// The Redis keys that still held data of these jobs at the end of the run.
    pub(crate) copies: Vec<String>,
}

pub(crate) struct Pause {
    pub(crate) group: usize,
    /// The jobs that were enqueued after the call to pause had returned.
    pub(crate) jobs: Range<usize>,
    /// From the start of the call to the earliest that the pause can have ended.
    pub(crate) span: Span,
}

/// The calls that set the caps on the backlog and on dead letters.
pub(crate) struct Capping {
    /// The jobs that were enqueued right after the caps were set.
    pub(crate) jobs: Range<usize>,
    pub(crate) call: Span,
}

pub(crate) struct Rewind {
    pub(crate) group: usize,
    /// The jobs to run again. The group was rewound to just before their enqueue.
    pub(crate) jobs: Range<usize>,
    /// The start of the call that set the retention, unless it failed.
    pub(crate) kept_since: Option<Micros>,
    pub(crate) call: Span,
    /// Whether the call returned `Ok`. One that failed may have taken effect all the same.
    pub(crate) is_sure: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DeadCount {
    pub(crate) kept: u64,
    pub(crate) dropped: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cancel {
    pub(crate) job: u32,
    pub(crate) call: Span,
    /// `None` if the call failed.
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

impl Incident {
    /// Whether a server may have lost what was written in this time.
    pub(crate) fn is_loss_in(&self, time: Span) -> bool {
        matches!(self.effect, Effect::Wipe(_) | Effect::Rollback) && self.span.overlaps(time)
    }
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
    /// A server lost all its data. The set has each job that it held, with each group that may have lost the job.
    Wipe(HashSet<(u32, usize)>),
}

/// What the witness, a task that polls the pending lists, saw during the run.
#[derive(Default)]
pub(crate) struct Testimony {
    /// By worker, job and attempt: the first and last time that the worker was seen to hold the job.
    pub(crate) holdings: HashMap<(WorkerNumber, u32, u32), Span>,
    /// The times in which a pending list went unread for so long that a job could have changed workers unseen.
    pub(crate) blind: Vec<Span>,
}

/// How many jobs a group had in one unfinished state on one queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Leftover {
    pub(crate) queue: &'static str,
    pub(crate) group: &'static str,
    pub(crate) state: &'static str,
    pub(crate) count: u64,
}
