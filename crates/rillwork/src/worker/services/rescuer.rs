//! Takes over the jobs of silent workers, and fetches this worker's own deliveries that got lost.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::time;

use super::Service;
use crate::{
    error::Result,
    handler::SUSPECT_CRASHES,
    store::{Claim, Claimed, Lane},
    worker::{inbox::Room, shared::Shared, source::Source, team::Team, verdict},
};

const RECOVER_STEP: usize = 250;
/// A full worker leaves the jobs to its peers, and looks again at the next heartbeat.
const ROOM_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Rescuer {
    team: Arc<Team>,
    /// Sources with suspects, which are taken one at a time.
    revisit: Vec<Arc<Source>>,
}

impl Rescuer {
    pub(super) fn new(team: &Arc<Team>) -> Self {
        Self { team: Arc::clone(team), revisit: Vec::new() }
    }

    async fn recover(&self, shared: &Arc<Shared>, source: &Arc<Source>) -> Result<()> {
        let mut strays = source.ledger.take_strays();
        if strays.is_empty() {
            return Ok(());
        }
        // Their read may only be slow. After the readers have stopped, nothing more will start.
        let reads_ended = async {
            drop(self.team.reading.write().await);
            drop(source.admitting.write().await);
        };
        shared.reading.run_until_cancelled(reads_ended).await;
        source.ledger.retain_unheld(&mut strays);
        while !strays.is_empty() {
            let step = &strays[..strays.len().min(RECOVER_STEP)];
            let recovered = shared.store.recover(source.member(), step).await;
            let (seen, must_readmit, entries) =
                recovered.inspect_err(|_| self.team.bells.renew.notify_one())?;
            strays.drain(..seen.clamp(1, step.len()));
            shared.receive(source, entries, !must_readmit && !source.admits());
        }
        Ok(())
    }

    /// Says whether it got to the end of the lane. Unused room stays in `spare` for the next
    /// lane, since on a busy worker the reader would take it at once.
    async fn claim<'a>(
        &mut self,
        shared: &'a Arc<Shared>,
        source: &Arc<Source>,
        lane: Lane,
        spare: &mut Option<Room<'a>>,
    ) -> Result<bool> {
        let mut resume = None;
        loop {
            if spare.is_none() {
                let room = time::timeout(ROOM_TIMEOUT, shared.inbox.reserve(true));
                *spare = shared.reading.run_until_cancelled(room).await.and_then(Result::ok);
            }
            let Some(room) = spare.take() else { return Ok(false) };
            let suspect_welcome = shared.quarantine.is_empty();
            let claim = Claim {
                lane,
                resume,
                most: room.jobs,
                suspect_welcome,
                suspect_crashes: SUSPECT_CRASHES,
            };
            let (claimed, room) = room.during(shared.store.claim(source.member(), claim)).await;
            let claimed = claimed.inspect_err(|_| self.team.bells.renew.notify_one())?;
            if claimed.saw_suspects && !self.revisit.iter().any(|known| Arc::ptr_eq(known, source))
            {
                self.revisit.push(Arc::clone(source));
            }
            let is_unused = claimed.entries.is_empty();
            resume = take_over(shared, source, claimed);
            *spare = room.filter(|_| is_unused);
            if resume.is_none() {
                return Ok(true);
            }
        }
    }
}

fn take_over(shared: &Arc<Shared>, source: &Arc<Source>, claimed: Claimed) -> Option<String> {
    let (queue, jobs) = (source.queue(), claimed.entries.len());
    if claimed.deleted > 0 {
        tracing::error!(
            queue,
            jobs = claimed.deleted,
            "somebody has deleted pending jobs from the stream"
        );
    }
    if jobs > 0 && shared.takeover_notice.is_due() {
        tracing::info!(queue, "taking over the jobs of a silent worker");
    }
    let (mut guilty, mut others) = (Vec::new(), Vec::new());
    for (entry, died_alone) in claimed.entries {
        if died_alone { guilty.push(entry) } else { others.push(entry) }
    }
    for held in source.hold(guilty) {
        verdict::crashed(&held, true);
    }
    shared.receive(source, others, !claimed.must_readmit && !source.admits());
    claimed.resume
}

impl Service for Rescuer {
    const PURPOSE: &'static str = "take over abandoned jobs";

    async fn wait(&mut self, shared: &Arc<Shared>) {
        tokio::select! {
            () = self.team.bells.rescue.notified() => {}
            () = shared.quarantine.emptied(), if !self.revisit.is_empty() => {}
        }
    }

    async fn tick(&mut self, shared: &Arc<Shared>) -> Result<()> {
        self.revisit.drain(..).for_each(|source| source.has_abandoned_jobs.store(true, Relaxed));
        let sources = self.team.sources();
        for source in &sources {
            self.recover(shared, source).await?;
        }
        let mut spare = None;
        for source in &sources {
            if source.has_abandoned_jobs.swap(false, Relaxed) && source.is_joined() {
                for &lane in source.lanes() {
                    if !self.claim(shared, source, lane, &mut spare).await? {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }
}
