//! Decides when a group has nothing left to do.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::time::{self, Instant};

use super::{shared::Shared, source::Source};
use crate::{
    error::Result,
    job::Tag,
    store::{Destination, Move},
};

/// The longest retry or snooze that a drain waits for.
const SHORT_RETRY: Duration = Duration::from_secs(5);
/// Covers the server's rounding of due times.
const RETRY_MARGIN: Duration = Duration::from_millis(5);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Notes the short retries among moves that Redis has just made.
pub(super) fn expect_retries(shared: &Shared, moves: &[Move]) {
    let handled =
        moves.iter().filter(|each| each.job.extensions.get(Tag::UNHANDLED_SINCE).is_none());
    let delays = handled.filter_map(|each| match each.to {
        Destination::Later(delay) if !delay.is_zero() && delay <= SHORT_RETRY => Some(delay),
        _ => None,
    });
    if let Some(longest) = delays.max() {
        let mut horizon = shared.retry_horizon.lock();
        *horizon = (*horizon).max(Instant::now() + longest);
    }
}

pub(super) async fn wait(shared: &Shared) -> Result<()> {
    let (mut pause, mut quiet_since) = (FIRST_PAUSE, None);
    loop {
        time::sleep(pause).await;
        if let Some(error) = shared.health.problem_older_than(shared.client.timeout()) {
            return Err(error);
        }
        // Queues are counted one by one while handlers may add to them, so one quiet look is not enough.
        let started = shared.inbox.started_jobs();
        let quiet = is_quiet(shared).await;
        if quiet && quiet_since == Some(started) {
            return Ok(());
        }
        quiet_since = quiet.then_some(started);
        pause = if quiet { FIRST_PAUSE } else { (pause + FIRST_PAUSE).min(LONGEST_PAUSE) };
    }
}

async fn is_quiet(shared: &Shared) -> bool {
    let sources = shared.sources();
    let is_idle = |source: &Arc<Source>| source.ledger.held() == 0;
    if !shared.health.is_ready() || !sources.iter().all(is_idle) {
        return false;
    }
    if Instant::now() < *shared.retry_horizon.lock() + RETRY_MARGIN {
        return false;
    }
    let group = &shared.settings.group;
    let counts =
        sources.iter().map(|source| shared.store.counts(&source.member().partition, group));
    join_all(counts).await.iter().all(|counts| {
        counts.as_ref().is_ok_and(|c| c.waiting + c.running == 0 && !c.has_outbox_rows)
    })
}
