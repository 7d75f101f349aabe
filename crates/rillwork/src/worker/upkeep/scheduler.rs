//! Declares the worker's schedules, and fires the ticks of every schedule on its queues.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::time::Instant;

use crate::{
    error::Result,
    job::{Timing, time},
    store::{Fired, StoredSchedule, Which},
    worker::engine::{ServedPartition, Service, WorkerState},
};

/// While a worker is there, ticks that it is at most this late for are each still fired.
const CATCH_UP_MILLIS: u64 = 10_000;

/// Declares again after the server has lost its data.
pub(super) struct Declarer;

pub(crate) async fn declare(worker: &WorkerState) -> Result<()> {
    for schedule in &worker.upkeep.schedules {
        let declared = worker.store.set_schedule(schedule).await;
        declared.map_err(|error| error.context(format_args!("schedule {:?}", schedule.name)))?;
    }
    Ok(())
}

impl Service for Declarer {
    const PURPOSE: &'static str = "declare its schedules";

    async fn wait(&mut self, worker: &Arc<WorkerState>) {
        worker.upkeep.redeclare_schedules.notified().await;
    }

    async fn tick(&mut self, worker: &Arc<WorkerState>) -> Result<()> {
        declare(worker).await
    }
}

pub(super) struct Scheduler(pub(super) Arc<ServedPartition>);

impl Scheduler {
    async fn fire(&self, worker: &WorkerState, schedule: &StoredSchedule, now: u64) -> Result<()> {
        let (timing, due) =
            (Timing::from_text(&schedule.timing)?, schedule.next_tick.unwrap_or(now));
        let was_missed = due < self.0.lease.joined_at.load(Relaxed) || due + CATCH_UP_MILLIS < now;
        let tick = if was_missed { timing.latest(due, now) } else { due };
        let is_too_late =
            schedule.latest_start.is_some_and(|latest| tick + time::millis(latest) < now);
        let job = (!is_too_late).then(|| schedule.job_at(tick)).transpose()?;
        let fired =
            worker.store.tick(self.0.stored(), schedule, job, timing.next_after(tick)).await?;

        let (queue, schedule) = (self.0.queue(), &*schedule.name);
        match fired {
            Fired::Overlapped(_) => {
                tracing::info!(
                    queue,
                    schedule,
                    "skipping a tick, since the last job has not ended"
                );
            }
            Fired::Nothing if is_too_late => {
                tracing::warn!(queue, schedule, "skipping a tick that is too late");
            }
            Fired::Job(_) if tick > due => {
                tracing::warn!(queue, schedule, "ticks were missed, and one job stands for them");
            }
            Fired::Job(_) | Fired::Nothing => {}
        }
        Ok(())
    }
}

impl Service for Scheduler {
    const PURPOSE: &'static str = "fire schedules";

    async fn wait(&mut self, _: &Arc<WorkerState>) {
        self.0.upkeep.next_tick.reached().await;
    }

    async fn tick(&mut self, worker: &Arc<WorkerState>) -> Result<()> {
        let timetable = worker.store.schedules(self.0.stored(), Which::Due).await?;
        // Firing gives a schedule a next tick that is not known here.
        let wait =
            if timetable.schedules.is_empty() { timetable.wait } else { Some(Duration::ZERO) };
        if let Some(wait) = wait {
            self.0.upkeep.next_tick.set(Instant::now() + wait);
        }
        let mut outcome = Ok(());
        for schedule in &timetable.schedules {
            let fired = self.fire(worker, schedule, timetable.now).await;
            outcome = outcome.and(
                fired.map_err(|error| error.context(format_args!("schedule {:?}", schedule.name))),
            );
        }
        outcome
    }
}
