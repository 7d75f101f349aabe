//! The jobs. Each carries a script, which says how its handler behaves and so how it must end.

use std::{
    fmt::Display,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use fastrand::Rng;
use rillwork::{DeadReason, Priority};
use serde::{Deserialize, Serialize};

use crate::kinds::Queue;

pub(crate) const GROUPS: [&str; 2] = ["red", "blue"];
/// The group that uniqueness, batches and results follow.
pub(crate) const PRIMARY: usize = 0;
pub(crate) const LEASE: Duration = Duration::from_secs(3);
/// What the payload has before a job's number, so that a job can be found in raw bytes.
pub(crate) const MARK: &str = "job#";

/// The job number that all the schedules' jobs share in the workers' journals.
pub(crate) const TICK_JOB: u32 = u32::MAX;

pub(crate) const TENANTS: u8 = 3;

const MAX_ATTEMPTS: u32 = 3;

/// All that is decided about one job before the run: its part in the workload.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part {
    pub(crate) script: Script,
    pub(crate) role: Role,
    pub(crate) queue: Queue,
    pub(crate) key: Option<u8>,
    pub(crate) priority: Priority,
}

impl Part {
    pub(crate) fn new(script: Script, queue: Queue) -> Self {
        Self { script, role: Role::Ordinary, queue, key: None, priority: Priority::Normal }
    }

    /// On the queue that has tenants, a key's number stands for a tenant and one of its keys.
    pub(crate) fn tenant(&self) -> Option<String> {
        self.key
            .filter(|_| self.queue == Queue::Shared)
            .map(|key| format!("tenant-{{{}}}", key % TENANTS))
    }

    /// Each tenant has keys of the same names.
    pub(crate) fn key_name(&self) -> Option<String> {
        self.key.map(|key| {
            format!("key-{}", if self.queue == Queue::Shared { key / TENANTS } else { key })
        })
    }
}

/// The feature that a job uses besides its script, if any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Role {
    Ordinary,
    Unique {
        key: u8,
    },
    UniqueUntilStarted {
        key: u8,
    },
    /// One of two jobs, numbered from `first`, that share a unique key. The key is freed between their enqueues.
    Freed {
        first: usize,
    },
    /// Each of its runs stages a follow-up on `target`: the `Child` for the run's group. The children have the next job
    /// numbers, one for each group.
    Parent {
        target: Queue,
    },
    /// The follow-up of its parent's completion in this group.
    Child {
        group: usize,
    },
    /// The callback of a batch, whose members have the job numbers just before its own.
    Callback {
        members: usize,
    },
    /// Each of its runs begins with the same step.
    Stepped,
    Cancelled {
        after_millis: u64,
    },
    /// One of a series that shares a unique key and is enqueued one by one. The series' job numbers begin at `first`.
    Debounced {
        first: usize,
    },
    Expiring {
        after_millis: u64,
    },
    /// Staged in the SQL transaction that has this index within its call. Each of its runs begins with a write to the
    /// database, which the inbox lets happen only once.
    Transacted {
        transaction: u8,
        commits: bool,
    },
    /// Enqueued with an idempotency key. The call is made again after an error, and `pause_millis` after a success.
    Idempotent {
        pause_millis: u64,
    },
}

impl Role {
    /// The job's unique key, if any. Its braces are a test: they must not move its record to another cluster slot.
    pub(crate) fn unique_key(self) -> Option<String> {
        match self {
            Self::Unique { key } => Some(format!("unique-{{{key}}}")),
            Self::UniqueUntilStarted { key } => Some(format!("fresh-{{{key}}}")),
            Self::Freed { first } | Self::Debounced { first } => {
                Some(format!("series-{{{first}}}"))
            }
            _ => None,
        }
    }
}

/// The payload of a scripted job. It has nothing to do with the workflows that are called orders.
#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) job: u32,
    pub(crate) script: Script,
    pub(crate) role: Role,
    mark: String,
}

impl Order {
    pub(crate) fn new(job: u32, Part { script, role, .. }: Part) -> Self {
        Self { job, script, role, mark: format!("{MARK}{job}#") }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Script {
    Plain,
    Slow {
        millis: u64,
    },
    Delayed {
        millis: u64,
    },
    Fails {
        times: u32,
    },
    Panics {
        times: u32,
    },
    /// Snoozes once in each group, and then succeeds.
    Snoozes {
        millis: u64,
    },
    FailsAlways,
    FailsPermanently,
    Aborts,
}

impl Script {
    pub(crate) fn draw(rng: &mut Rng) -> Self {
        match rng.u32(..1000) {
            0 => Self::Slow { millis: rng.u64(1000..4500) },
            1..40 => Self::Slow { millis: rng.u64(5..400) },
            40..90 => Self::Delayed { millis: rng.u64(1..3000) },
            90..130 => Self::Fails { times: rng.u32(1..MAX_ATTEMPTS) },
            130..140 => Self::Panics { times: rng.u32(1..MAX_ATTEMPTS) },
            140..150 => Self::Snoozes { millis: rng.u64(..1000) },
            150..155 => Self::FailsAlways,
            155..160 => Self::FailsPermanently,
            _ => Self::Plain,
        }
    }

    pub(crate) fn delay(self) -> Option<Duration> {
        if let Self::Delayed { millis } = self { Some(Duration::from_millis(millis)) } else { None }
    }

    pub(crate) fn last_attempt(self) -> u32 {
        match self {
            Self::Fails { times } | Self::Panics { times } => times + 1,
            Self::FailsAlways => MAX_ATTEMPTS,
            _ => 1,
        }
    }

    /// The reason with which the job must become a dead letter, or `None` if it must succeed.
    pub(crate) fn death(self) -> Option<DeadReason> {
        match self {
            Self::FailsAlways => Some(DeadReason::Exhausted),
            Self::FailsPermanently => Some(DeadReason::Permanent),
            Self::Aborts => Some(DeadReason::Crashed),
            _ => None,
        }
    }
}

/// A hash of a job's id, which is the same in every process.
pub(crate) fn fingerprint(id: impl Display) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(id.to_string())
}

pub(crate) fn priority_code(priority: Priority) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(priority)
}
