//! Publishes the worker's lease, and polls for everything that a hint might have failed to tell.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use rustc_hash::FxHashSet;
use tokio::time::{self, Instant};

use super::Service;
use crate::{
    error::Result,
    handler::Interrupt,
    store::Report,
    worker::{
        health::Phase,
        shared::Shared,
        source::Source,
        team::{SOURCES_PER_CALL, Team, members},
        verdict,
    },
};

const LONGEST_PERIOD: Duration = Duration::from_secs(1);

pub(super) struct Heartbeat(pub(super) Arc<Team>);

impl Service for Heartbeat {
    const PURPOSE: &'static str = "send its heartbeat";

    async fn wait(&mut self, shared: &Arc<Shared>) {
        let period = LONGEST_PERIOD.min(shared.settings.lease / 4);
        let _ = time::timeout(period, self.0.bells.beat.notified()).await;
    }

    async fn tick(&mut self, shared: &Arc<Shared>) -> Result<()> {
        let mut sources = self.0.sources();
        sources.retain(|source| source.declared.load(Relaxed));
        let mut reports = Vec::new();
        for some in sources.chunks(SOURCES_PER_CALL) {
            let answer = beat(shared, some).await.inspect_err(|_| {
                for source in &sources {
                    source.joined.store(false, Relaxed);
                }
            })?;
            reports.extend(answer.into_iter().map(|report| (report, Instant::now())));
        }

        let mut joined_any = false;
        for (source, (report, at)) in sources.iter().zip(reports) {
            if let Some(report) = report {
                if !source.is_joined() {
                    source.joined_at.store(shared.store.unix_millis(), Relaxed);
                }
                act_on(shared, source, &report, at);
                obey_controls(shared, source, &report);
                if !source.joined.swap(true, Relaxed) {
                    joined_any = true;
                    source.admit.notify_one();
                }
            } else {
                source.ledger.observe_epoch(0);
                source.joined.store(false, Relaxed);
                source.declared.store(false, Relaxed);
                restore(shared, source);
            }
        }
        if joined_any && shared.undeclared_queues.load(Relaxed) == 0 {
            shared.health.enter(Phase::Running);
        }
        if joined_any {
            self.0.bells.read.notify_one();
        }
        Ok(())
    }
}

/// Sends one heartbeat, with the counts for the history.
pub(in crate::worker) async fn beat(
    shared: &Shared,
    sources: &[Arc<Source>],
) -> Result<Vec<Option<Report>>> {
    let counts: Vec<_> = sources.iter().map(|source| source.meter.unsent()).collect();
    let reports = shared.store.heartbeat(&members(sources), shared.settings.lease, &counts).await?;
    for source in sources {
        source.meter.sent();
    }
    Ok(reports)
}

fn obey_controls(shared: &Shared, source: &Arc<Source>, report: &Report) {
    // Only admission may say that the gate is down, since it is what takes it down.
    if report.is_gated {
        source.observe_gate(true);
    }
    if !report.cancelled.is_empty() {
        let cancelled: FxHashSet<_> = report.cancelled.iter().collect();
        for (_, attempt) in source.ledger.unfinished() {
            if cancelled.contains(&(attempt.delivery.lane, attempt.delivery.entry))
                && attempt.interrupt(Interrupt::WindDown)
            {
                // A report names only some of many, so ask again for as long as there is news.
                source.bells.beat.notify_one();
            }
        }
    }
    if report.is_paused || !report.cancelled.is_empty() {
        let unstarted = shared.inbox.take_if(|job| {
            Arc::ptr_eq(&job.source, source)
                && (report.is_paused || job.attempt.has_reached(Interrupt::WindDown))
        });
        unstarted.into_iter().for_each(verdict::hand_back);
    }
}

/// Declares again what Redis has lost.
fn restore(shared: &Shared, source: &Source) {
    source.redeclare.notify_one();
    shared.redeclare_schedules.notify_one();
}

fn act_on(shared: &Shared, source: &Source, report: &Report, at: Instant) {
    source.ledger.observe_epoch(report.epoch);
    // After a loss of data another process may have registered the group, without this one's limits.
    if ![0, report.epoch].contains(&source.epoch.swap(report.epoch, Relaxed)) {
        restore(shared, source);
    }
    source.has_peers.store(report.has_peers, Relaxed);
    source.has_priorities.store(report.has_priorities, Relaxed);
    if report.has_outbox_rows {
        source.expect_outbox_rows();
    }
    if report.has_abandoned_jobs {
        source.has_abandoned_jobs.store(true, Relaxed);
        source.bells.rescue.notify_one();
    }
    if let Some(wait) = report.next_due {
        source.next_due.set(at + wait);
    }
    if let Some(wait) = report.next_tick {
        source.next_tick.set(at + wait);
    }
    for lane in &report.to_trim {
        source.to_trim.fetch_or(1 << lane.index(), Relaxed);
        source.trim.notify_one();
    }
    if source.member().partition.shard == 0
        && report.layout_version != source.layout_version.load(Relaxed)
    {
        source.redeclare.notify_one();
    }
}
