//! A steady trickle of jobs, each timed from when it is due until its handler starts.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::time::{self, Instant, Interval, MissedTickBehavior};

use super::probe::Probe;
use super::{Order, acknowledged, beside_worker};
use crate::contender::Queue;
use crate::metric::{Metric, Sample};
use crate::payload::Payload;
use crate::tally::{Behaviour, Tally};

pub(super) const CONCURRENCY: usize = 100;
/// The first jobs load scripts and create keys, so they are not counted.
pub(super) const WARM_UP: usize = 100;
const WORKER_START: Duration = Duration::from_millis(150);
const GAP: Duration = Duration::from_millis(2);
/// Long enough for the upkeep that follows the last job.
const SETTLE: Duration = Duration::from_millis(1200);
const IDLE: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Latency {
    pub(crate) jobs: usize,
    pub(crate) delayed: bool,
    /// Spreads the jobs over a hundred kinds, for rillwork alone.
    pub(crate) hundred_kinds: bool,
    /// Goes on to measure the traffic of the idle worker.
    pub(crate) then_idle: bool,
}

impl Latency {
    pub(super) async fn measure<Q: Queue>(self, order: &Order) -> Result<Sample> {
        let mut queue = Q::connect(&order.url, false).await?;
        let tally = Tally::new(Behaviour::RecordLateness, WARM_UP + self.jobs);
        beside_worker(Q::work(order.url.clone(), CONCURRENCY, tally), tally, async move {
            time::sleep(WORKER_START).await;
            self.trickle(&mut queue, tally).await?;
            acknowledged(&mut queue, tally, 0).await?;
            let mut sample = percentiles(tally);
            if self.then_idle {
                // The producer is closed, so that its traffic does not count as the worker's.
                drop(queue);
                sample.extend(idle_traffic(&order.direct_url).await?);
            }
            Ok(sample)
        })
        .await
    }

    async fn trickle(self, queue: &mut impl Queue, tally: &Tally) -> Result<()> {
        let mut ticks = ticks();
        for id in 0..WARM_UP + self.jobs {
            let mut job = Payload::new(id);
            ticks.tick().await;
            // Stamped after the tick, so that the timer's own error is not counted.
            job.due = tally.now();
            if self.delayed {
                // Scattered, so that jobs do not fall due in the order they were enqueued.
                let delay = Duration::from_millis(100 + id as u64 * 37 % 200);
                job.due += delay.as_secs_f64();
                queue.enqueue_in(job, delay).await?;
            } else {
                queue.enqueue(job).await?;
            }
        }
        Ok(())
    }
}

pub(super) fn ticks() -> Interval {
    let mut ticks = time::interval(GAP);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    ticks
}

pub(super) fn percentiles(tally: &Tally) -> Sample {
    let counted = tally.take_lateness().into_iter().filter(|&(id, _)| id >= WARM_UP);
    let mut millis: Vec<f64> = counted.map(|(_, seconds)| seconds * 1e3).collect();
    millis.sort_by(f64::total_cmp);
    let at = |percent: usize| millis[(millis.len() * percent).div_ceil(100).saturating_sub(1)];
    Sample::from([(Metric::Earliest, at(0)), (Metric::P50, at(50)), (Metric::P99, at(99))])
}

/// The server reads a socket once for a command or a pipeline, so its reads count round trips.
async fn idle_traffic(url: &str) -> Result<Sample> {
    const COUNTERS: [&str; 2] = ["total_reads_processed", "total_commands_processed"];
    let mut probe = Probe::connect(url).await?;
    time::sleep(SETTLE).await;
    let (before, start) = (probe.info("stats", COUNTERS).await?, Instant::now());
    time::sleep(IDLE).await;
    let (after, elapsed) = (probe.info("stats", COUNTERS).await?, start.elapsed());
    // The probe's own `INFO` counts as one read and one command.
    let rate = |index: usize| (after[index] - before[index] - 1.0) / elapsed.as_secs_f64();
    Ok(Sample::from([(Metric::IdleRoundTrips, rate(0)), (Metric::IdleCommands, rate(1))]))
}
