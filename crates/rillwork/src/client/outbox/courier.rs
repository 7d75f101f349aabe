//! Takes parcels into their queue.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Parcel;
use crate::{
    client::{
        Client,
        builder::USUAL_PAYLOAD,
        enqueue::{MAX_BATCH_BYTES, MAX_BATCH_JOBS, REFRESH_AFTER, queue_full, two_keys},
    },
    error::{Error, ErrorKind, Result},
    job::{hash_key, name},
    store::{Layout, Numbered, Partition, Plan},
};

/// A queue has to be declared again only if Redis loses it meanwhile.
const MOST_DECLARATIONS: usize = 3;
/// Lua's numbers hold every whole number up to this.
const LARGEST_NUMBER: u64 = 1 << 53;

/// One shard of a queue. It can be stored with serde.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Shard(Option<u32>);

/// A parcel's shard, source and sequence number, by which the shard recognises a second copy of the parcel.
///
/// A shard remembers the highest number that it has taken from each source, for 30 days, and skips any up to that.
/// So a relay draws a random source, and stores each stamp before it sends the parcel. It gives a higher number only
/// once all with lower ones have been taken, or are sent before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    source: u128,
    number: u64,
    shard: Shard,
}

impl Stamp {
    /// Makes a stamp. The number must be below 2⁵³.
    pub fn new(source: u128, number: u64, shard: Shard) -> Self {
        Self { source, number, shard }
    }
}

/// How far a [delivery](Courier::deliver) has got.
#[derive(Debug, Clone)]
#[must_use]
pub struct Delivered {
    taken: usize,
    error: Option<Error>,
}

impl Delivered {
    /// How many of the first parcels the queue has taken, in this call or earlier. One that duplicates a unique job counts.
    pub fn taken(&self) -> usize {
        self.taken
    }

    /// Why the remaining parcels were not taken, or may not have been. Send them again with the same stamps.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }
}

/// Takes [parcels](Parcel) into one queue, each once however often it is sent.
pub struct Courier {
    client: Client,
    queue: Arc<str>,
    plan: Plan,
    /// The queue's layout, and when it was read.
    layout: Option<(Arc<Layout>, Instant)>,
    key_shards: Option<usize>,
    /// Picks the shard for parcels that have no key.
    turn: usize,
}

impl Courier {
    /// Makes a courier for this queue, without calling Redis.
    pub fn new(client: &Client, queue: &str) -> Result<Self> {
        name::check_queue(queue)?;
        let (client, queue, turn) = (client.clone(), queue.into(), fastrand::usize(..));
        Ok(Self { client, queue, plan: Plan::default(), layout: None, key_shards: None, turn })
    }

    /// Declares the queue as the parcels' types ask, and gives each parcel's shard or why the queue cannot take it.
    /// It fails as a whole where the trouble is the queue's or the server's.
    pub async fn route(&mut self, parcels: &[Parcel]) -> Result<Vec<Result<Shard>>> {
        let (mut layout, mut shards) = (self.recent_layout(parcels).await?, Vec::new());
        self.turn = self.turn.wrapping_add(1);
        for parcel in parcels {
            match self.shard_for(parcel, &mut layout).await {
                Err(error) if !is_about_the_parcel(&error) => return Err(error),
                shard => shards.push(shard),
            }
        }
        Ok(shards)
    }

    /// Stores the parcels in order, and waits for the client's [`Confirm`](crate::Confirm). It stops at the first that
    /// is not taken. Consecutive parcels with the same source and shard share a call to Redis.
    pub async fn deliver(&mut self, parcels: &[(Stamp, Parcel)]) -> Delivered {
        let mut taken = 0;
        while let Some(rest @ [(stamp, _), ..]) = parcels.get(taken..) {
            let call = one_call(rest);
            let error = match self.send(*stamp, call).await {
                Ok(count) => {
                    taken += count;
                    (count < call.len()).then(|| queue_full(&self.queue))
                }
                Err(error) => Some(error),
            };
            if error.is_some() {
                return Delivered { taken, error };
            }
        }
        Delivered { taken, error: None }
    }

    async fn recent_layout(&mut self, parcels: &[Parcel]) -> Result<Arc<Layout>> {
        if let Some((known, read_at)) = &self.layout {
            if read_at.elapsed() < REFRESH_AFTER {
                return Ok(Arc::clone(known));
            }
            let found = self.client.store().describe(&self.queue).await?;
            if let Some(found) =
                found.filter(|found| found.partitions.len() >= known.partitions.len())
            {
                return Ok(self.adopt(found.into()));
            }
        }
        // Declare with the parcels' shard count. A queue created with one shard could have all its keys pinned to that
        // shard.
        match self.declare(self.plan_for(parcels)).await {
            Err(error) if error.kind() == ErrorKind::Sharded => self.declare(Plan::default()).await,
            outcome => outcome,
        }
    }

    fn plan_for<'a>(&self, parcels: impl IntoIterator<Item = &'a Parcel>) -> Plan {
        let mut plan = self.plan.clone();
        for parcel in parcels {
            grow(&mut plan, parcel);
        }
        plan
    }

    async fn declare(&mut self, plan: Plan) -> Result<Arc<Layout>> {
        let known = self.layout.as_ref().map(|(layout, _)| &**layout);
        let layout = self.client.store().declare(&self.queue, &plan, None, known).await?;
        self.plan = plan;
        Ok(self.adopt(layout))
    }

    fn adopt(&mut self, layout: Arc<Layout>) -> Arc<Layout> {
        self.key_shards = None;
        self.layout = Some((Arc::clone(&layout), Instant::now()));
        layout
    }

    async fn shard_for(&mut self, parcel: &Parcel, layout: &mut Arc<Layout>) -> Result<Shard> {
        if parcel.queue() != &*self.queue {
            let (its, own) = (parcel.queue(), &self.queue);
            return Err(Error::invalid(format!(
                "the job was packed for queue {its:?}, not {own:?}"
            )));
        }
        let mut plan = self.plan.clone();
        if grow(&mut plan, parcel) {
            *layout = self.declare(plan).await?;
        }
        let (store, job) = (self.client.store(), &parcel.job);
        store.expect_room_for_job(&self.queue, job).await?;
        if job.tenant().is_some() {
            store.expect_format_2(&self.queue, "a tenant").await?;
        }
        let index = match job.shard_key() {
            None => self.turn % layout.partitions.len(),
            Some(key) => {
                let shards = self.key_shards(layout).await?;
                if shards > 1 && job.unique_key().is_some_and(|unique| unique != key) {
                    return Err(two_keys(job.tenant().is_some()));
                }
                hash_key(key) as usize % shards
            }
        };
        let partition = layout.partitions.get(index).ok_or_else(|| layout.shards_are_changing())?;
        Ok(Shard(partition.salt))
    }

    async fn key_shards(&mut self, layout: &mut Arc<Layout>) -> Result<usize> {
        for _ in 0..MOST_DECLARATIONS {
            if self.key_shards.is_none() {
                self.key_shards = self.client.store().key_shards(layout).await?;
            }
            match self.key_shards {
                Some(shards) if shards <= layout.partitions.len() => return Ok(shards),
                _ => *layout = self.declare(self.plan.clone()).await?,
            }
        }
        Err(layout.shards_are_changing())
    }

    async fn send(&mut self, first: Stamp, parcels: &[(Stamp, Parcel)]) -> Result<usize> {
        let (confirm, prefix) = (self.client.0.confirm, self.client.store().prefix());
        let partition = match first.shard {
            Shard(None) => Partition::home(prefix, &self.queue),
            Shard(Some(salt)) => Partition::later(prefix, &self.queue, 1, salt),
        };
        let (store, now) = (self.client.store_for(confirm), self.client.store().unix_millis());
        let mut jobs = Vec::<Numbered>::with_capacity(parcels.len());
        for (Stamp { number, .. }, parcel) in parcels {
            if *number >= LARGEST_NUMBER || jobs.last().is_some_and(|last| last.number >= *number) {
                return Err(Error::invalid(
                    "the numbers for a shard must rise, and stay below 2^53",
                ));
            }
            let (priority, job) = (parcel.job.priority, parcel.arriving_at(now));
            jobs.push(Numbered { number: *number, priority, job });
        }
        for _ in 0..MOST_DECLARATIONS {
            if let Some(taken) = store.deliver(&partition, first.source, &jobs, confirm).await? {
                return Ok(taken);
            }
            self.declare_again(first.shard, parcels).await?;
        }
        let message = format!("queue {:?} keeps going missing", self.queue);
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    /// Recreates the queue and the stamped shard, which Redis has lost since this or another process routed the
    /// parcels.
    async fn declare_again(&mut self, shard: Shard, parcels: &[(Stamp, Parcel)]) -> Result<()> {
        let layout = self.declare(self.plan_for(parcels.iter().map(|(_, parcel)| parcel))).await?;
        if layout.partitions.iter().all(|partition| partition.salt != shard.0) {
            self.adopt(layout.with_salts(shard.0).into());
            self.declare(self.plan.clone()).await.inspect_err(|_| self.layout = None)?;
        }
        Ok(())
    }
}

/// Adds what the parcel asks of its queue, and says whether that changed the plan.
fn grow(plan: &mut Plan, parcel: &Parcel) -> bool {
    let is_first_large = !plan.has_large_jobs && parcel.job.payload.len() > USUAL_PAYLOAD;
    plan.has_large_jobs |= is_first_large;
    plan.grow(parcel.groups(), parcel.shards, parcel.job.priority) || is_first_large
}

/// Whether the error concerns only one parcel. `route` has already read the queue, so `Unsupported` must be about a
/// feature of the job.
fn is_about_the_parcel(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Sharded | ErrorKind::Unsupported)
}

fn one_call(parcels: &[(Stamp, Parcel)]) -> &[(Stamp, Parcel)] {
    let (mut bytes, target) = (0, |(stamp, _): &(Stamp, Parcel)| (stamp.source, stamp.shard));
    let together = parcels.iter().take(MAX_BATCH_JOBS).take_while(|&each| {
        let has_room = bytes < MAX_BATCH_BYTES;
        bytes += each.1.job.size();
        has_room && Some(target(each)) == parcels.first().map(target)
    });
    &parcels[..together.count()]
}

impl fmt::Debug for Courier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Courier").field("queue", &self.queue).finish_non_exhaustive()
    }
}
