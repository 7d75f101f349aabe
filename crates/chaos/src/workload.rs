//! The jobs. Each carries a script, which says how its handler behaves and so how it must end.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use fastrand::Rng;
use rillwork::{DeadReason, Job, JobId, StoredJob};
use serde::{Deserialize, Serialize};

pub(crate) const GROUPS: [&str; 2] = ["red", "blue"];
const QUEUES: [&str; 2] = [Narrow::KIND, Wide::KIND];
pub(crate) const LEASE: Duration = Duration::from_secs(3);
/// What the payload has before a job's number, so that a job can be found in raw bytes.
pub(crate) const MARK: &str = "job#";

const MAX_ATTEMPTS: u32 = 3;

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "narrow", groups = ["red", "blue"], max_retries = 2, backoff = "50ms")]
pub(crate) struct Narrow(pub(crate) Order);

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "wide", groups = ["red", "blue"], max_retries = 2, backoff = "50ms", shards = 3)]
pub(crate) struct Wide(pub(crate) Order);

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) job: u32,
    pub(crate) script: Script,
    mark: String,
}

impl Order {
    pub(crate) fn new(job: u32, script: Script) -> Self {
        Self { job, script, mark: format!("{MARK}{job}#") }
    }

    pub(crate) fn of(stored: &StoredJob) -> rillwork::Result<Self> {
        stored.decode().map(|Narrow(order)| order).or_else(|_| stored.decode().map(|Wide(o)| o))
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
    /// Once in each group.
    Snoozes {
        millis: u64,
    },
    FailsAlways,
    FailsPermanently,
    Aborts,
}

impl Script {
    fn draw(rng: &mut Rng) -> Self {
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

    /// Why the job must become a dead letter, unless it must succeed.
    pub(crate) fn death(self) -> Option<DeadReason> {
        match self {
            Self::FailsAlways => Some(DeadReason::Exhausted),
            Self::FailsPermanently => Some(DeadReason::Permanent),
            Self::Aborts => Some(DeadReason::Crashed),
            _ => None,
        }
    }
}

/// Each queue with each group.
pub(crate) fn places() -> impl Iterator<Item = (&'static str, usize)> {
    QUEUES.into_iter().flat_map(|queue| (0..GROUPS.len()).map(move |group| (queue, group)))
}

/// Each job's script, by its number.
pub(crate) fn scripts(rng: &mut Rng, jobs: u32, crashers: usize) -> Vec<Script> {
    let mut scripts: Vec<_> = (0..jobs).map(|_| Script::draw(rng)).collect();
    // A crasher takes several leases to be found out, so the first comes at once and none comes last.
    let stretch = scripts.len() / crashers.max(1);
    (0..crashers).for_each(|index| scripts[index * stretch] = Script::Aborts);
    scripts
}

/// Short for a job's id, and the same in every process.
pub(crate) fn fingerprint(id: JobId) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(id)
}
