//! The queues, each with a kind of job of its own, and their limits.

use std::time::Duration;

use rillwork::{Job, Limits, StoredJob};
use serde::{Deserialize, Serialize};

use crate::workload::{GROUPS, Order};

/// How many jobs of [`Queue::Capped`] a group may run at once.
pub(crate) const CAP: u32 = 4;
/// How many jobs of [`Queue::Paced`] a group may start in a second.
pub(crate) const RATE: u32 = 40;

pub(crate) const TICK_INTERVAL: Duration = Duration::from_millis(250);

/// The schedule's job. Its queue is never idle, so it is not a [`Queue`].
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
}

/// Evaluates `$body` with `$kind` as the job type of a queue.
macro_rules! with_kind {
    ($queue:expr, $kind:ident => $body:expr) => {
        $crate::kinds::with_kind!($queue, $kind => $body; Narrow Wide Keyed Capped Paced Tracked)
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
}

impl Queue {
    pub(crate) const ALL: [Self; 6] =
        [Self::Narrow, Self::Wide, Self::Keyed, Self::Capped, Self::Paced, Self::Tracked];

    pub(crate) fn name(self) -> &'static str {
        with_kind!(self, Kind => Kind::KIND)
    }

    pub(crate) fn limits(self) -> Option<Limits> {
        match self {
            Self::Keyed => Some(Limits::new().per_key_concurrency(1)),
            Self::Capped => Some(Limits::new().concurrency(CAP)),
            Self::Paced => Some(Limits::new().rate(RATE, Duration::from_secs(1))),
            Self::Narrow | Self::Wide | Self::Tracked => None,
        }
    }
}

/// Each queue with each group.
pub(crate) fn places() -> impl Iterator<Item = (&'static str, usize)> {
    let in_groups = |queue: Queue| (0..GROUPS.len()).map(move |group| (queue.name(), group));
    Queue::ALL.into_iter().flat_map(in_groups)
}

pub(crate) fn order_in(stored: &StoredJob) -> rillwork::Result<Order> {
    let queue = Queue::ALL.into_iter().find(|queue| stored.kind() == Some(queue.name()));
    with_kind!(queue.unwrap_or(Queue::Narrow), Kind => stored.decode::<Kind>().map(Order::from))
}
