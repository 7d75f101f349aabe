//! The queues, each with a kind of job of its own, and their limits.

use std::time::Duration;

use rillwork::{Job, Limits, StoredJob};
use serde::{Deserialize, Serialize};

use crate::workload::{GROUPS, Order};

/// How many jobs of [`Queue::Capped`] a group may run at once.
pub(crate) const CAP: u32 = 4;
/// How many jobs of [`Queue::Paced`] a group may start in a second.
pub(crate) const RATE: u32 = 40;
/// How long a group must leave between the starts of a key's jobs on [`Queue::Metered`], and of a tenant's.
pub(crate) const KEY_INTERVAL: Duration = Duration::from_millis(50);
/// How many jobs of each tenant of [`Queue::Shared`] a group may run at once.
pub(crate) const TENANT_CAP: u32 = 2;
/// The caps of [`Queue::Bounded`].
pub(crate) const MAX_BACKLOG: usize = 8;
pub(crate) const MAX_DEAD: u64 = 3;
/// How many jobs of [`Queue::Batched`] a handler may be given at once.
pub(crate) const MAX_BATCH: usize = 6;
/// For how long [`Queue::Rewound`] keeps its jobs.
pub(crate) const RETENTION: Duration = Duration::from_secs(15);
/// Strict priority lets a job go first once it has waited this long. No run lasts so long, so no job does.
const LIFT_AFTER: Duration = Duration::from_hours(24);

pub(crate) const TICK_INTERVAL: Duration = Duration::from_millis(250);
pub(crate) const CRON_NAME: &str = "clock";
pub(crate) const CRON_EXPRESSION: &str = "* * * * * *";

/// The schedules' job. Its queue is never idle, so it is not a [`Queue`].
#[derive(Serialize, Deserialize, Job)]
#[job(kind = "tick", groups = ["red", "blue"])]
pub(crate) struct Tick;

macro_rules! kinds {
    ($($name:ident: ($($option:tt)*))*) => {$(
        #[derive(Serialize, Deserialize, Job)]
        #[job(groups = ["red", "blue"], max_retries = 2, backoff = "50ms", $($option)*)]
        pub(crate) struct $name(pub(crate) Order);

        impl From<$name> for Order {
            fn from(job: $name) -> Self {
                job.0
            }
        }
    )*};
}

kinds! {
    Narrow: (kind = "narrow")
    Wide: (kind = "wide", shards = 3)
    Keyed: (kind = "keyed", shards = 2)
    Capped: (kind = "capped")
    Paced: (kind = "paced")
    Tracked: (kind = "tracked", shards = 2, output = u64)
    Metered: (kind = "metered", shards = 2)
    Ranked: (kind = "ranked")
    Paused: (kind = "paused")
    Bounded: (kind = "bounded")
    Rewound: (kind = "rewound")
    Batched: (kind = "batched")
    Pulled: (kind = "pulled")
    Shared: (kind = "shared", shards = 3)
}

/// Evaluates `$body` with `$kind` as the job type of a queue.
macro_rules! with_kind {
    ($queue:expr, $kind:ident => $body:expr) => {
        $crate::kinds::with_kind!($queue, $kind => $body;
            Narrow Wide Keyed Capped Paced Tracked Metered Ranked Paused Bounded Rewound Batched Pulled Shared)
    };
    ($queue:expr, $kind:ident => $body:expr; $($name:ident)*) => {
        match $queue {
            $($crate::kinds::Queue::$name => {
                use $crate::kinds::$name as $kind;
                $body
            })*
        }
    };
}

pub(crate) use with_kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Queue {
    Narrow,
    Wide,
    Keyed,
    Capped,
    Paced,
    /// A job's output is the time at which its run began.
    Tracked,
    Metered,
    /// It runs one job at a time, so jobs start in the order in which Redis chose them.
    Ranked,
    Paused,
    Bounded,
    Rewound,
    Batched,
    Pulled,
    /// Its jobs have tenants, which need format 2, so it is the only `Queue` that does not begin in format 1.
    Shared,
}

impl Queue {
    pub(crate) const ALL: [Self; 14] = [
        Self::Narrow,
        Self::Wide,
        Self::Keyed,
        Self::Capped,
        Self::Paced,
        Self::Tracked,
        Self::Metered,
        Self::Ranked,
        Self::Paused,
        Self::Bounded,
        Self::Rewound,
        Self::Batched,
        Self::Pulled,
        Self::Shared,
    ];

    pub(crate) fn name(self) -> &'static str {
        with_kind!(self, Kind => Kind::KIND)
    }

    pub(crate) fn limits(self) -> Option<Limits> {
        match self {
            Self::Keyed => Some(Limits::new().per_key_concurrency(1)),
            Self::Capped => Some(Limits::new().concurrency(CAP)),
            Self::Paced => Some(Limits::new().rate(RATE, Duration::from_secs(1))),
            Self::Metered => Some(Limits::new().per_key_rate(1, KEY_INTERVAL)),
            Self::Ranked => Some(Limits::new().strict_priority(LIFT_AFTER).concurrency(1)),
            Self::Shared => {
                let per_tenant = Limits::new()
                    .per_tenant_concurrency(TENANT_CAP)
                    .per_tenant_rate(1, KEY_INTERVAL);
                Some(per_tenant.per_key_concurrency(1))
            }
            _ => None,
        }
    }
}

/// Every pair of a queue's name and a group's index.
pub(crate) fn places() -> impl Iterator<Item = (&'static str, usize)> {
    let in_groups = |queue: Queue| (0..GROUPS.len()).map(move |group| (queue.name(), group));
    Queue::ALL.into_iter().flat_map(in_groups)
}

pub(crate) fn order_in(stored: &StoredJob) -> rillwork::Result<Order> {
    let queue = Queue::ALL.into_iter().find(|queue| stored.kind() == Some(queue.name()));
    with_kind!(queue.unwrap_or(Queue::Narrow), Kind => stored.decode::<Kind>().map(Order::from))
}
