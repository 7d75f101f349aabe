//! A real queue beside its reference, with a consumer that pulls for each group.

mod faults;
mod places;
mod servers;

use std::{
    cell::Cell,
    collections::BTreeMap,
    time::{Duration, Instant},
};

use rillwork::{
    Client, Consumer, Encryption, Job, JobHandle, JobId, Pulled, Worker,
    outbox::{Courier, Parcel, Stamp},
};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

pub(crate) use self::{
    faults::Redis,
    places::{Place, Places},
    servers::Topology,
};
use crate::{
    breach::{Checked, Kind},
    case::{GroupName, Number, Setup},
    reference::Queue,
};

pub(crate) const QUEUE: &str = "item";
pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const TAG: &str = "{all}";
/// The consumer name of a worker that has died.
const GHOST: &str = "ghost";

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "item", max_retries = 1, backoff = "1h")]
pub(crate) struct Item(pub(crate) Number);

pub(crate) struct Rig<'a> {
    pub(crate) expected: Queue,
    pub(crate) setup: Setup,
    pub(crate) redis: &'a Redis,
    pub(crate) client: Client,
    pub(crate) held: BTreeMap<(GroupName, Number), Pulled<Item>>,
    pub(crate) consumers: BTreeMap<GroupName, Consumer<Item>>,
    pub(crate) handles: BTreeMap<Number, JobHandle>,
    pub(crate) numbers: BTreeMap<JobId, Number>,
    pub(crate) courier: Courier,
    /// The source that the stamps of the next parcels name.
    pub(crate) source: u128,
    /// The parcels of each `Deliver` step, keyed by its first job.
    pub(crate) parcels: BTreeMap<Number, Vec<(Stamp, Parcel)>>,
    /// For each job sent with an idempotency key, the answer of the call that took it: its handle, and whether it was a
    /// duplicate. A repeat must give the same answer.
    pub(crate) answers: BTreeMap<Number, (String, bool)>,
    /// Whether a call in this step has met the failing command. The call is then repeated, and may get another reply.
    pub(crate) has_repeated: Cell<bool>,
    /// The limit on each wait.
    pub(crate) patience: Duration,
    base: String,
}

impl<'a> Rig<'a> {
    pub(crate) async fn new(redis: &'a Redis, setup: Setup, patience: Duration) -> Checked<Self> {
        // Each case has its own prefix, since a failed case's consumers stop in the background and may still write.
        let prefix = format!("case{}", fastrand::u64(..));
        let base = format!("{prefix}:{{{QUEUE}}}:");
        redis.disarm();
        redis.servers.flush();
        if setup.starts_in_format_1 {
            redis.server().run(&["HSET", &format!("{base}meta"), "format", "1"]);
        }
        let mut builder = Client::builder().url(redis.url()).prefix(prefix);
        if setup.is_encrypted {
            builder = builder.codec(Encryption::new("key", [1; 32])?);
        }
        let client = builder.connect().await?;
        client.set_retention(QUEUE, HOUR * u32::from(setup.keeps_finished_jobs)).await?;
        client.set_keep_finished(QUEUE, HOUR * u32::from(setup.has_history)).await?;
        Ok(Self {
            expected: Queue::new(setup.starts_in_format_1),
            setup,
            redis,
            courier: Courier::new(&client, QUEUE)?,
            source: 0,
            parcels: BTreeMap::new(),
            answers: BTreeMap::new(),
            client,
            held: BTreeMap::new(),
            consumers: BTreeMap::new(),
            handles: BTreeMap::new(),
            numbers: BTreeMap::new(),
            has_repeated: false.into(),
            patience,
            base,
        })
    }

    pub(crate) fn worker(&self, group: GroupName) -> Worker {
        Worker::new(group).client(self.client.clone())
    }

    /// Whether the step's failing command explains an error. It explains only one, so this is true at most once a step.
    pub(crate) fn excuses_error(&self) -> bool {
        self.redis.has_failed() && !self.has_repeated.replace(true)
    }

    /// Makes a call, and repeats it once if the failing command made it fail.
    pub(crate) async fn call<T>(
        &self,
        call: impl AsyncFn() -> rillwork::Result<T>,
    ) -> rillwork::Result<T> {
        match call().await {
            Err(_) if self.excuses_error() => call().await,
            outcome => outcome,
        }
    }

    /// Waits until the workers have nothing left to do in the background, and gives what Redis then holds. The wait
    /// does not depend on what the reference expects, so a breach shows at once and not after a timeout.
    pub(crate) async fn settle(&self) -> Checked<Places> {
        let wait = Wait::new(self.patience);
        loop {
            let places = self.places();
            let mut held: Vec<_> = self.held.keys().collect();
            let unheld = places.deliveries.iter().find(|delivery| {
                let is_held = held.extract_if(.., |held| **held == delivery.of).count() > 0;
                !is_held || delivery.consumer == GHOST
            });
            let what = match unheld {
                Some(delivery) => format!("nobody holds {delivery:?}"),
                None if places.has_outbox_rows => {
                    "the outbox has rows, or children are to be cancelled".to_owned()
                }
                None => return Ok(places),
            };
            if wait.is_long() || unheld.is_some_and(|delivery| delivery.consumer == GHOST) {
                self.hurry_upkeep();
            }
            wait.pause(&what).await?;
        }
    }

    /// Simulates a crash, by giving the job to a worker that has been silent for an hour.
    pub(crate) fn abandon(&self, group: GroupName, job: Number) {
        for delivery in self.places().deliveries.iter().filter(|each| each.of == (group, job)) {
            let (stream, entry, idle) = (&delivery.stream, &delivery.entry, "3600000");
            let claim = ["XCLAIM", stream, group, GHOST, "0", entry, "IDLE", idle, "JUSTID"];
            self.redis.server().run(&claim);
        }
    }

    /// Makes workers check every workflow's children at once. That check repairs a child's cancellation that failed.
    pub(crate) fn hurry_checks(&self) {
        self.redis.server().run(&["EVAL", include_str!("hurry_checks.lua"), "0", &self.base]);
    }

    /// Makes the workers do their upkeep and take over abandoned jobs at once, where they would wait for seconds.
    pub(crate) fn hurry_upkeep(&self) {
        for &group in self.consumers.keys() {
            self.redis.server().run(&["EVAL", include_str!("hurry.lua"), "0", &self.base, group]);
        }
    }
}

/// A poll that starts fast, since most waits here last for a round trip or two.
pub(crate) struct Wait {
    start: Instant,
    patience: Duration,
}

impl Wait {
    pub(crate) fn new(patience: Duration) -> Self {
        Self { start: Instant::now(), patience }
    }

    fn is_long(&self) -> bool {
        self.start.elapsed() > Duration::from_millis(20)
    }

    pub(crate) async fn pause(&self, what: &str) -> Checked {
        let waited = self.start.elapsed();
        Kind::Stuck.unless(waited < self.patience, || format!("after {waited:.0?}, {what}"))?;
        sleep((waited / 4).min(Duration::from_millis(50))).await;
        Ok(())
    }
}
