//! The order in which a worker stops. Leases are renewed until the last step.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::join_all;
use tokio::time::{self, Instant};
use tokio_util::sync::CancellationToken;

use super::{
    health::Phase,
    inbox::Gate,
    services::{heartbeat, poll_until, trimmer},
    shared::Shared,
    source::Held,
    team::{SOURCES_PER_CALL, Team, members},
    verdict,
};
use crate::handler::Interrupt;

/// For handlers to be dropped. One that blocks its thread cannot be, and is left behind.
const STOP_TIMEOUT: Duration = Duration::from_millis(250);
const FLUSH_TIMEOUT: Duration = Duration::from_millis(1500);
const LEAVE_RETRY: Duration = Duration::from_millis(20);

pub(super) async fn run(shared: &Arc<Shared>, abandon: &CancellationToken) {
    shared.health.enter(Phase::Stopping);
    stop_reading(shared).into_iter().for_each(verdict::hand_back);
    interrupt(shared, Interrupt::WindDown);
    // The read that was just cut off may have taken jobs.
    shared.teams().iter().for_each(|team| team.bells.renew.notify_one());

    // The grace period also serves to get outcomes to a server that is briefly away.
    let held = || shared.sources().iter().map(|source| source.ledger.held()).sum::<usize>();
    let settled = time::timeout(shared.settings.shutdown_timeout, poll_until(|| held() == 0));
    abandon.run_until_cancelled(settled).await;
    interrupt(shared, Interrupt::Stop);
    let _ = time::timeout(STOP_TIMEOUT, poll_until(|| shared.inbox.running() == 0)).await;
    for source in shared.sources() {
        for (receipt, attempt) in source.ledger.unfinished() {
            let (source, since) = (Arc::clone(&source), Instant::now());
            verdict::hand_back(Held { attempt, source, receipt, since });
        }
    }

    shared.beating.cancel();
    let teams = shared.teams();
    let leaving = join_all(teams.iter().map(|team| leave(shared, team)));
    let _ = time::timeout(FLUSH_TIMEOUT, leaving).await;
    match held() {
        0 => tracing::info!("the worker has stopped"),
        jobs => tracing::warn!(
            jobs,
            "the worker has stopped before Redis had every outcome; those jobs run again after the lease"
        ),
    }
}

/// Ends reading and running at once, and records nothing.
pub(super) fn halt(shared: &Shared) {
    stop_reading(shared);
    interrupt(shared, Interrupt::Stop);
}

fn stop_reading(shared: &Shared) -> Vec<Held> {
    shared.reading.cancel();
    shared.reads.disconnect();
    let mut unstarted = shared.quarantine.close();
    unstarted.extend(shared.inbox.set_gate(Gate::Closed));
    unstarted
}

fn interrupt(shared: &Shared, interrupt: Interrupt) {
    for (_, attempt) in shared.sources().iter().flat_map(|source| source.ledger.unfinished()) {
        attempt.interrupt(interrupt);
    }
}

async fn leave(shared: &Shared, team: &Team) {
    let sources = team.sources();
    for sources in sources.chunks(SOURCES_PER_CALL) {
        loop {
            poll_until(|| sources.iter().all(|source| source.ledger.held() == 0)).await;
            // The history lacks the counts since the last heartbeat.
            while sources.iter().any(|source| source.meter.unsent().is_some())
                && heartbeat::beat(shared, sources).await.is_ok()
            {}
            if shared.store.leave(&members(sources)).await.is_ok_and(|left| left) {
                break;
            }
            // Redis has deliveries that never arrived. An audit finds them and hands them back.
            team.bells.renew.notify_one();
            time::sleep(LEAVE_RETRY).await;
        }
    }
    // Follow-ups would otherwise wait for the next worker of this queue.
    for source in sources.iter().filter(|source| source.has_used_outbox.load(Relaxed)) {
        if let Err(error) = shared.store.relay(&source.member().partition).await {
            tracing::warn!(%error, queue = source.queue(), "follow-ups are left for the next worker");
        }
    }
    // The last worker to go would otherwise leave its last second's jobs in memory.
    for source in sources.iter().filter(|source| source.is_joined()) {
        for &lane in source.lanes() {
            if trimmer::trim(shared, source, lane).await.is_err() {
                return;
            }
        }
    }
}
