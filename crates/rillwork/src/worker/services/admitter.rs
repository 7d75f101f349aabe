//! Takes a source's jobs through the admission script, for as long as it has limits, priorities, a
//! pause or cancelled jobs, or a share of this worker to keep to.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::time::{self, Instant};

use super::Service;
use crate::{
    error::Result,
    store::{Admitted, Store},
    worker::{inbox::Room, meter::Event, shared::Shared, source::Source},
};

/// The longest wait for a hint.
pub(in crate::worker) const POLL: Duration = Duration::from_secs(1);
const OUTCOMES_FIRST: Duration = Duration::from_millis(10);

pub(super) struct Admitter {
    source: Arc<Source>,
    again_at: Instant,
    /// Under limits, a job that is read ahead would use them up while it waits.
    is_limited: bool,
    is_contended: bool,
}

impl Admitter {
    pub(super) fn new(source: &Arc<Source>) -> Self {
        let (source, again_at) = (Arc::clone(source), Instant::now());
        Self { source, again_at, is_limited: true, is_contended: false }
    }

    /// Where keys are contended, outcomes go to Redis first, or their keys would be found busy.
    async fn free_slots<'a>(&self, shared: &'a Shared) -> Room<'a> {
        let room = shared.inbox.reserve_free_slots().await;
        let settled = self.source.settled.notified();
        if !self.is_contended || self.source.ledger.backlog().1 == 0 {
            return room;
        }
        drop(room);
        let _ = time::timeout(OUTCOMES_FIRST, settled).await;
        shared.inbox.reserve_free_slots().await
    }

    /// Says how many jobs it took, if there may be more at once.
    async fn take(&mut self, shared: &Arc<Shared>, most: usize) -> Result<Option<usize>> {
        let room = if self.is_limited {
            self.free_slots(shared).await
        } else {
            shared.inbox.reserve(true).await
        };
        let most = most.min(room.jobs).min(self.source.share.free_slots());
        if most == 0 || !self.source.can_take_jobs() {
            return Ok(None);
        }
        let _admitting = self.source.admitting.read().await;
        let (admitted, _room) = room.during(admit(&shared.store, &self.source, most)).await;
        let Admitted { is_limited, is_contended, again_in, entries, .. } = admitted?;
        self.again_at = Instant::now() + again_in.unwrap_or(POLL).min(POLL);
        (self.is_limited, self.is_contended) = (is_limited, is_contended);
        let taken = entries.len();
        shared.receive(&self.source, entries, true);
        Ok((again_in == Some(Duration::ZERO)).then_some(taken))
    }
}

pub(in crate::worker) async fn admit(
    store: &Store,
    source: &Source,
    most: usize,
) -> Result<Admitted> {
    let admitted =
        store.admit(source.member(), most, source.limits.as_deref()).await.inspect_err(|_| {
            // The heartbeat finds what is missing, and the audit what the call may have taken.
            source.bells.beat.notify_one();
            source.bells.renew.notify_one();
        })?;
    if admitted.expired > 0 {
        source.meter.count(Event::Dead { after_failure: false }, admitted.expired);
        let (queue, jobs) = (source.queue(), admitted.expired);
        tracing::error!(queue, jobs, "giving up on jobs that did not start by their deadline");
    }
    source.observe_gate(admitted.is_gated);
    Ok(admitted)
}

impl Service for Admitter {
    const PURPOSE: &'static str = "admit jobs";

    async fn wait(&mut self, _: &Arc<Shared>) {
        let source = &self.source;
        if source.admits() && self.again_at > Instant::now() {
            let _ = time::timeout_at(self.again_at, source.admit.notified()).await;
        }
        while !(source.admits() && source.can_take_jobs()) {
            source.admit.notified().await;
        }
    }

    async fn tick(&mut self, shared: &Arc<Shared>) -> Result<()> {
        let share = Arc::clone(&self.source.share);
        let _slots = share.reserve().await;
        let Some(weight) = share.weight else {
            return self.take(shared, usize::MAX).await.map(drop);
        };

        // Queues take turns, and a turn is as long as the queue's weight.
        let _turn = shared.weighted_turn.lock().await;
        let per_weight = (shared.settings.concurrency / 8).clamp(1, 32);
        let mut left = (weight * per_weight).div_ceil(share.shards.load(Relaxed).max(1));
        while left > 0
            && let Some(taken) = self.take(shared, left).await?
        {
            left = left.saturating_sub(taken.max(1));
        }
        Ok(())
    }
}
