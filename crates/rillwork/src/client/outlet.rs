//! A client's way into one queue: it declares the queue, and picks the shard.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use tokio::time::{self, Instant};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Client,
    outbox::{Few, Outbox, Sent},
    spread::Spread,
};
use crate::{
    error::{Error, ErrorKind, Result},
    job::{EntryId, JobType},
    store::{Confirm, Layout, Plan, Staged},
};

/// How soon a busy producer learns that the queue has more shards.
const REFRESH_AFTER: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Outlets {
    /// By the address of the job type, which is checked and planned for once.
    by_type: RwLock<FxHashMap<usize, Arc<Outlet>>>,
    by_queue: Mutex<HashMap<&'static str, Arc<Outlet>>>,
}

impl Outlets {
    pub(super) fn get(&self, job_type: &'static JobType) -> Result<Arc<Outlet>> {
        let address = std::ptr::from_ref(job_type).addr();
        if let Some(outlet) = self.by_type.read().get(&address) {
            return Ok(Arc::clone(outlet));
        }
        job_type.check()?;
        let queue = job_type.queue();
        let outlet =
            Arc::clone(self.by_queue.lock().entry(queue).or_insert_with(|| Outlet::new(queue)));
        let mut state = outlet.state.lock();
        if state.plan.include(&job_type.options) {
            state.wanted += 1;
        }
        drop(state);
        self.by_type.write().insert(address, Arc::clone(&outlet));
        Ok(outlet)
    }
}

pub(super) struct Outlet {
    pub(super) queue: Arc<str>,
    state: Mutex<State>,
    /// Lets one caller ask Redis for all who are waiting.
    asking: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    plan: Plan,
    /// The queue must be declared while `declared` is behind `wanted`.
    wanted: u64,
    declared: u64,
    layout: Option<(Arc<Layout>, Instant)>,
    key_shards: Option<usize>,
    spread: Spread,
    outboxes: FxHashMap<(usize, Confirm), Arc<Outbox>>,
    refresh: Option<AbortOnDropHandle<()>>,
}

pub(super) struct Stored {
    pub(super) shard: usize,
    pub(super) entries: Few<Option<EntryId>>,
}

impl Outlet {
    fn new(queue: &str) -> Arc<Self> {
        Arc::new(Self {
            queue: queue.into(),
            state: Mutex::default(),
            asking: tokio::sync::Mutex::default(),
        })
    }

    /// The shard of a job with a key. One without may go anywhere.
    pub(super) async fn shard_for(
        &self,
        client: &Client,
        key_hash: Option<u32>,
        deadline: Instant,
    ) -> Result<Option<usize>> {
        let Some(hash) = key_hash else { return Ok(None) };
        loop {
            if let Some(shards) = self.state.lock().key_shards {
                return Ok(Some(hash as usize % shards));
            }
            self.ask(client, true, deadline).await?;
        }
    }

    pub(super) async fn send(
        self: &Arc<Self>,
        client: &Client,
        shard: Option<usize>,
        mut jobs: Few<Staged>,
        confirm: Confirm,
        deadline: Instant,
    ) -> Result<Stored> {
        loop {
            let Some((outbox, declared)) = self.outbox(client, shard, jobs.len(), confirm) else {
                self.ask(client, false, deadline).await?;
                continue;
            };
            match outbox.send(client, jobs, deadline).await? {
                Sent::Stored(entries) => return Ok(Stored { shard: outbox.shard(), entries }),
                Sent::Undeclared(unsent) => jobs = unsent,
            }
            let mut state = self.state.lock();
            state.wanted = state.wanted.max(declared + 1);
        }
    }

    fn outbox(
        self: &Arc<Self>,
        client: &Client,
        shard: Option<usize>,
        jobs: usize,
        confirm: Confirm,
    ) -> Option<(Arc<Outbox>, u64)> {
        let state = &mut *self.state.lock();
        let (layout, seen_at) = state.layout.as_mut().filter(|_| state.declared >= state.wanted)?;
        if seen_at.elapsed() > REFRESH_AFTER {
            *seen_at = Instant::now();
            state.refresh = Some(self.refresh(client));
        }
        let shards = layout.partitions.len();
        let is_busy =
            |shard| state.outboxes.get(&(shard, confirm)).is_some_and(|outbox| outbox.is_busy());
        let shard =
            shard.map_or_else(|| state.spread.pick(shards, jobs, is_busy), |fixed| fixed % shards);
        let outbox = state
            .outboxes
            .entry((shard, confirm))
            .or_insert_with(|| Arc::new(Outbox::new(&layout.partitions[shard], confirm)));
        Some((Arc::clone(outbox), state.declared))
    }

    /// Runs in the background, since the first shard's server may be down while the others are not.
    fn refresh(self: &Arc<Self>, client: &Client) -> AbortOnDropHandle<()> {
        let (outlet, queue) = (Arc::downgrade(self), Arc::clone(&self.queue));
        let store = client.shared_store();
        AbortOnDropHandle::new(tokio::spawn(async move {
            if let (Ok(Some(found)), Some(outlet)) =
                (store.describe(&queue).await, outlet.upgrade())
            {
                let mut state = outlet.state.lock();
                if state.layout.as_ref().is_some_and(|(old, _)| old.partitions != found.partitions)
                {
                    state.wanted += 1;
                }
            }
        }))
    }

    /// Declares the queue if need be, and learns over how many shards keys are spread if `keyed`.
    async fn ask(&self, client: &Client, keyed: bool, deadline: Instant) -> Result<()> {
        let asking = Box::pin(async {
            let _turn = self.asking.lock().await;
            let (wanted, declared, plan, known, key_shards) = {
                let state = self.state.lock();
                let known = state.layout.as_ref().map(|(layout, _)| Arc::clone(layout));
                (state.wanted, state.declared, state.plan.clone(), known, state.key_shards)
            };
            let layout = match known {
                Some(layout) if declared >= wanted => layout,
                known => {
                    let layout =
                        client.store().declare(&self.queue, &plan, None, known.as_deref()).await?;
                    self.state.lock().adopt(Arc::clone(&layout), wanted);
                    layout
                }
            };
            if keyed && key_shards.is_none() {
                let shards = client.store().key_shards(&layout).await?;
                let mut state = self.state.lock();
                state.key_shards = shards.filter(|&shards| shards <= layout.partitions.len());
                state.wanted += u64::from(state.key_shards.is_none());
            }
            Ok::<_, Error>(())
        });
        // The store's own error says more, and comes a moment before the deadline.
        let outcome = time::timeout_at(deadline, asking).await.unwrap_or_else(|_| {
            let message = format!("Redis at {} did not answer in time", client.store().endpoint());
            Err(Error::new(ErrorKind::Unavailable, message))
        });
        outcome.map_err(|error| error.with_unknown_outcome(false))
    }
}

impl State {
    fn adopt(&mut self, layout: Arc<Layout>, declared: u64) {
        self.outboxes
            .retain(|&(shard, _), outbox| layout.partitions.get(shard) == Some(outbox.partition()));
        (self.layout, self.declared, self.key_shards) =
            (Some((layout, Instant::now())), declared, None);
    }
}
