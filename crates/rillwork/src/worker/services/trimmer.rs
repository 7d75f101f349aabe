//! Frees finished entries, when a heartbeat has given this worker the turn.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::time::Instant;

use super::Service;
use crate::{
    error::Result,
    store::Lane,
    worker::{shared::Shared, source::Source, throttle::Throttle},
};

/// Another group's workers may only be restarting.
const ABSENCE_TOLERATED: Duration = Duration::from_secs(5);

pub(super) struct Trimmer {
    source: Arc<Source>,
    absent_since: Option<Instant>,
    absence_warning: Throttle,
}

impl Trimmer {
    pub(super) fn new(source: &Arc<Source>) -> Self {
        let absence_warning = Throttle::new(Duration::from_secs(600));
        Self { source: Arc::clone(source), absent_since: None, absence_warning }
    }

    fn note_absence(&mut self, absent: Option<(String, u64)>) {
        self.absent_since = absent.as_ref().map(|_| self.absent_since.unwrap_or_else(Instant::now));
        if let (Some((group, entries)), Some(since)) = (absent, self.absent_since)
            && since.elapsed() > ABSENCE_TOLERATED
            && self.absence_warning.is_due()
        {
            tracing::warn!(
                queue = self.source.queue(),
                group,
                entries,
                "a group with no worker is keeping jobs in memory; start its workers, or delete it"
            );
        }
    }
}

impl Service for Trimmer {
    const PURPOSE: &'static str = "free finished jobs";

    async fn wait(&mut self, _: &Arc<Shared>) {
        self.source.trim.notified().await;
    }

    async fn tick(&mut self, shared: &Arc<Shared>) -> Result<()> {
        let lanes = self.source.to_trim.swap(0, Relaxed);
        for lane in Lane::ALL.into_iter().filter(|lane| lanes & 1 << lane.index() != 0) {
            let absent = trim(shared, &self.source, lane).await.inspect_err(|_| {
                self.source.to_trim.fetch_or(lanes, Relaxed);
            })?;
            if lane == Lane::FIRST {
                self.note_absence(absent);
            }
        }
        Ok(())
    }
}

/// Gives the group with no worker, if there is one, that keeps entries from being freed.
pub(in crate::worker) async fn trim(
    shared: &Shared,
    source: &Source,
    lane: Lane,
) -> Result<Option<(String, u64)>> {
    let (mut resume, mut absent) = (None, None);
    loop {
        let _turn = source.bells.trim_turn.lock().await;
        let trimmed = shared.store.trim(source.member(), lane, resume).await?;
        (resume, absent) = (trimmed.resume, absent.or(trimmed.absent_group));
        if resume.is_none() {
            return Ok(absent);
        }
    }
}
