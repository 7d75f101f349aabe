//! Reads new jobs for a team, never many more than the worker has room for.
//!
//! With a backlog, more reads are sent before the first has been answered, so that Redis and the
//! worker are busy at once. With none, a lone team blocks in XREADGROUP. Several teams would need a
//! connection each for that, so they wait for hints.

mod rota;

use std::{future::poll_fn, sync::Arc, task::Poll, time::Duration};

use futures_util::{StreamExt, stream::FuturesOrdered};
use tokio::{
    sync::RwLockReadGuard,
    time::{self, Instant},
};

use self::rota::{Method, POLL, Plan, Rota};
use super::Service;
use crate::{
    error::Result,
    store::{Found, Stream},
    worker::{inbox::Room, shared::Shared, team::Team},
};

const READS_IN_FLIGHT: usize = 4;
/// A pass ends this often even under an endless backlog, so that health and new sources are seen to.
const LONGEST_PASS: Duration = Duration::from_millis(250);

pub(super) struct Reader {
    team: Arc<Team>,
    rota: Rota,
    hint_requested: bool,
}

/// A read that has been answered. Its guards are held until its jobs are in the ledger.
struct Answer<'a> {
    plan: Plan,
    /// How many of the plan's streams were tried, and what was found in which.
    found: Result<(usize, Vec<Found>)>,
    _guards: (Option<Room<'a>>, RwLockReadGuard<'a, ()>),
}

impl Reader {
    pub(super) fn new(team: &Arc<Team>) -> Self {
        Self { team: Arc::clone(team), rota: Rota::default(), hint_requested: false }
    }

    /// Reads until no stream is hot.
    async fn pass(&mut self, shared: &Arc<Shared>, team: &Team) -> Result<()> {
        let (end, lone_team) = (Instant::now() + LONGEST_PASS, shared.teams.read().len() == 1);
        let mut reads = FuturesOrdered::new();
        // What arrives after a lull may be slower than what came before it.
        let room = time::timeout(POLL, shared.inbox.reserve(self.rota.any_hot())).await;
        let Ok(room) = room else { return Ok(()) };
        let mut regrouped = team.bells.regrouped.subscribe();
        let Some(plan) = self.rota.plan(room.jobs, lone_team) else { return Ok(()) };
        let mut is_blocked = plan.blocks();
        // Room that is kept for jobs which may not come would hold up admission.
        let keeps_room = !(is_blocked && self.rota.any_admits());
        reads.push_back(read(shared, team, plan, room, keeps_room));
        while !reads.is_empty() {
            let wants_more =
                reads.len() < READS_IN_FLIGHT && self.rota.any_hot() && Instant::now() < end;
            tokio::select! {
                biased;
                Some(answer) = reads.next() => {
                    is_blocked = false;
                    self.take(shared, answer)?;
                }
                // The read is waiting on the wrong streams, and only closing its connection ends it.
                _ = regrouped.changed(), if is_blocked => {
                    shared.reads.disconnect();
                    team.bells.renew.notify_one();
                    return Ok(());
                }
                room = shared.inbox.reserve(true), if wants_more => {
                    // The hot streams may have become unreadable meanwhile.
                    if let Some(plan) = self.rota.plan(room.jobs, lone_team).filter(|plan| !plan.waits()) {
                        reads.push_back(read(shared, team, plan, room, true));
                    }
                }
            }
        }
        Ok(())
    }

    fn take(&mut self, shared: &Arc<Shared>, answer: Answer<'_>) -> Result<()> {
        let (tried, found) = answer.found?;
        let sizes = found.iter().map(|found| (found.position, found.entries.len()));
        let saw_all = self.rota.record(&answer.plan, tried, sizes);
        self.hint_requested =
            saw_all && found.is_empty() && answer.plan.method == Method::Sweep { wants_hint: true };
        for Found { position, is_gated, entries } in found {
            if let Some(stream) = answer.plan.streams.get(position) {
                if is_gated {
                    stream.source.observe_gate(true);
                }
                shared.receive(&stream.source, entries, !is_gated);
            }
        }
        Ok(())
    }
}

async fn read<'a>(
    shared: &'a Shared,
    team: &'a Team,
    plan: Plan,
    room: Room<'a>,
    keeps_room: bool,
) -> Answer<'a> {
    let (most, room) = (room.jobs, keeps_room.then_some(room));
    let reading = team.reading.read().await;
    let streams: Vec<Stream<'_>> =
        plan.streams.iter().map(|each| (each.source.member(), each.lane)).collect();
    let request = async {
        match plan.method {
            Method::Read { count, block } => {
                Ok((streams.len(), shared.reads.read(&streams, count, block).await?))
            }
            Method::Sweep { wants_hint } => shared.reads.sweep(&streams, most, wants_hint).await,
        }
    };
    let (found, room) = match room {
        Some(room) => room.during(request).await,
        None => (request.await, None),
    };
    Answer { plan, found, _guards: (room, reading) }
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

    async fn wait(&mut self, _: &Arc<Shared>) {
        if std::mem::take(&mut self.hint_requested) {
            if time::timeout(POLL, self.team.bells.read.notified()).await.is_ok() {
                self.rota.heat();
            }
        } else if !self.rota.any_hot() {
            step_back().await;
        }
    }

    async fn tick(&mut self, shared: &Arc<Shared>) -> Result<()> {
        let team = Arc::clone(&self.team);
        self.rota.add(team.sources_from(self.rota.sources()));
        if !self.rota.any_readable() {
            let _ = time::timeout(POLL, team.bells.read.notified()).await;
            return Ok(());
        }
        self.pass(shared, &team).await.inspect_err(|_| {
            // The heartbeat finds what is missing, and the audit what the reads may have taken.
            team.bells.beat.notify_one();
            team.bells.renew.notify_one();
        })
    }
}
