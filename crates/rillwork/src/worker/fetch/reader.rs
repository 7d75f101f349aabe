//! Reads new jobs for a set of partitions, never many more than the worker has room for.
//!
//! With a backlog, more reads are sent before the first has been answered, so that Redis and the
//! worker are busy at once. With none, the reader blocks in XREADGROUP or waits for hints: see [`Waiting`].

use std::{future::poll_fn, sync::Arc, task::Poll, time::Duration};

use futures_util::{StreamExt, stream::FuturesOrdered};
use tokio::{
    sync::RwLockReadGuard,
    time::{self, Instant},
};

use super::{
    AFTER_REFUSAL, POLL, keep_to_pending_limit,
    planner::{Method, ReadPlan, ReadPlanner, Waiting},
};
use crate::{
    error::Result,
    store::{Found, Stream},
    worker::{
        engine::{PartitionSet, Service, WorkerState},
        run::{self, Room, StallMark},
    },
};

const READS_IN_FLIGHT: usize = 4;
/// A pass ends this often even under an endless backlog, so that health and new partitions are seen to.
const LONGEST_PASS: Duration = Duration::from_millis(250);

pub(super) struct Reader {
    set: Arc<PartitionSet>,
    planner: ReadPlanner,
    /// As of the last pass, since a worker can gain sets.
    waiting: Waiting,
    hint_requested: bool,
    /// Whether a read would have passed the server's limit on pending entries.
    was_refused: bool,
    /// When sleeping streams are next looked at, in case a hint was lost.
    next_poll: Instant,
}

/// A read that has been answered. Its guards are held until its jobs are in the ledger.
struct Answer<'a> {
    plan: ReadPlan,
    began: StallMark,
    /// How many of the plan's streams were tried, and what was found in which.
    found: Result<(usize, Vec<Found>)>,
    _guards: (Option<Room<'a>>, RwLockReadGuard<'a, ()>),
}

impl Reader {
    pub(super) fn new(set: &Arc<PartitionSet>) -> Self {
        Self {
            set: Arc::clone(set),
            planner: ReadPlanner::default(),
            waiting: Waiting::Blocked,
            hint_requested: false,
            was_refused: false,
            next_poll: Instant::now(),
        }
    }

    fn heat_hinted(&mut self) {
        if self.waiting == Waiting::ForOwnHint {
            for position in self.set.fetch.hinted.lock().drain() {
                self.planner.heat_partition(position);
            }
        }
    }

    /// Reads until no stream is hot.
    async fn pass(&mut self, worker: &Arc<WorkerState>, set: &PartitionSet) -> Result<()> {
        let (end, waiting) = (Instant::now() + LONGEST_PASS, self.waiting);
        self.heat_hinted();
        let mut reads = FuturesOrdered::new();
        // Read ahead only while a stream is hot, since jobs that come after a lull may be slower than those before
        // it.
        let room = time::timeout(POLL, worker.run.inbox.reserve(self.planner.any_hot())).await;
        let Ok(room) = room else { return Ok(()) };
        let mut rerouted = set.fetch.rerouted.subscribe();
        let Some(plan) = self.planner.plan(room.jobs, waiting) else { return Ok(()) };
        let mut is_blocked = plan.blocks();
        // A blocked read may bring nothing, so it must not keep room that an admitter could use.
        let keeps_room = !(is_blocked && self.planner.any_admits());
        reads.push_back(read(worker, set, plan, room, keeps_room));
        while !reads.is_empty() {
            let wants_more = reads.len() < READS_IN_FLIGHT
                && !self.was_refused
                && self.planner.any_hot()
                && Instant::now() < end;
            tokio::select! {
                biased;
                Some(answer) = reads.next() => {
                    is_blocked = false;
                    self.take(worker, answer)?;
                    self.heat_hinted();
                }
                // The read is waiting on the wrong streams, and only closing its connection ends it.
                _ = rerouted.changed(), if is_blocked => {
                    worker.fetch.store.hang_up().await;
                    set.lease.audit_now();
                    return Ok(());
                }
                room = worker.run.inbox.reserve(true), if wants_more => {
                    // The hot streams may have become unreadable meanwhile.
                    if let Some(plan) = self.planner.plan(room.jobs, waiting).filter(|plan| !plan.waits(waiting)) {
                        reads.push_back(read(worker, set, plan, room, true));
                    }
                }
            }
        }
        Ok(())
    }

    fn take(&mut self, worker: &Arc<WorkerState>, answer: Answer<'_>) -> Result<()> {
        let (tried, found) = match answer.found {
            Ok(found) => found,
            Err(error) => {
                let partitions = answer.plan.streams.iter().map(|stream| &*stream.partition);
                keep_to_pending_limit(error, partitions)?;
                self.planner.wake_all();
                self.was_refused = true;
                return Ok(());
            }
        };
        let sizes = found.iter().map(|found| (found.position, found.entries.len()));
        let saw_all = self.planner.record(&answer.plan, tried, sizes);
        self.hint_requested = saw_all
            && found.is_empty()
            && self.waiting == Waiting::ForAnyHint
            && answer.plan.waits(self.waiting);
        if worker.run.stalls.any_since(answer.began) {
            // The engine may have handed these jobs back meanwhile. An audit finds those that it has not.
            self.set.lease.audit_now();
            return Ok(());
        }
        for Found { position, is_gated, entries } in found {
            if let Some(stream) = answer.plan.streams.get(position) {
                if is_gated {
                    stream.partition.fetch.observe_gate(true);
                }
                run::receive(worker, &stream.partition, entries, !is_gated);
            }
        }
        Ok(())
    }
}

async fn read<'a>(
    worker: &'a WorkerState,
    set: &'a PartitionSet,
    plan: ReadPlan,
    room: Room<'a>,
    keeps_room: bool,
) -> Answer<'a> {
    let (most, room) = (room.jobs, keeps_room.then_some(room));
    let began = worker.run.stalls.mark();
    let reading = set.fetch.reading.read().await;
    let streams: Vec<Stream<'_>> =
        plan.streams.iter().map(|each| (each.partition.member(), each.lane)).collect();
    let request = async {
        match plan.method {
            Method::Read { count, block } => {
                Ok((streams.len(), worker.fetch.store.read(&streams, count, block).await?))
            }
            Method::Sweep { wants_hint } => {
                worker.fetch.store.sweep(&streams, most, wants_hint).await
            }
        }
    };
    let (found, room) = match room {
        Some(room) => room.during(request).await,
        None => (request.await, None),
    };
    Answer { plan, began, found, _guards: (room, reading) }
}

/// Lets a runner that was just spawned go first. Unlike tokio's `yield_now`, this leaves the task
/// where another thread can take it, should the handler block this one.
async fn step_back() {
    let mut stepped = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut stepped, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

impl Service for Reader {
    const PURPOSE: &'static str = "read jobs";

    async fn wait(&mut self, _: &Arc<WorkerState>) {
        if std::mem::take(&mut self.was_refused) {
            time::sleep(AFTER_REFUSAL).await;
        } else if self.waiting == Waiting::ForOwnHint && !self.planner.any_awake() {
            let _ = time::timeout_at(self.next_poll, self.set.fetch.wake_reader.notified()).await;
        } else if std::mem::take(&mut self.hint_requested) {
            if time::timeout(POLL, self.set.fetch.wake_reader.notified()).await.is_ok() {
                self.planner.heat();
            }
        } else if !self.planner.any_hot() {
            step_back().await;
        }
    }

    async fn tick(&mut self, worker: &Arc<WorkerState>) -> Result<()> {
        let set = Arc::clone(&self.set);
        self.planner.add(set.partitions_from(self.planner.partitions()));
        self.waiting = Waiting::of(worker);
        if self.waiting == Waiting::ForOwnHint && Instant::now() >= self.next_poll {
            self.next_poll = Instant::now() + POLL;
            self.planner.wake_all();
        }
        if !self.planner.any_readable() {
            let _ = time::timeout(POLL, set.fetch.wake_reader.notified()).await;
            return Ok(());
        }
        self.pass(worker, &set).await.inspect_err(|_| {
            self.planner.wake_all();
            // The heartbeat finds out whether Redis has lost the group, and the audit finds any jobs that the failed
            // reads took.
            set.lease.beat_now();
            set.lease.audit_now();
        })
    }
}
