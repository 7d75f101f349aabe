//! A backlog, timed from the worker's start until the server shows all of it acknowledged.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::select_all;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time;

use super::probe::Probe;
use super::{Order, acknowledged, beside_worker, pacing, usage};
use crate::contender::{Limit, Queue};
use crate::metric::{Metric, Sample};
use crate::payload::Payload;
use crate::tally::{Behaviour, NAP, Tally};

const FILL_CHUNK: usize = 500;
const FILL_TASKS: usize = 256;
const FAR_OFF: Duration = Duration::from_hours(1);
const TRIM_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Drain {
    pub(crate) jobs: usize,
    pub(crate) concurrency: usize,
    /// Further workers in the same process, each with that concurrency and its own connections.
    pub(crate) more_workers: usize,
    pub(crate) behaviour: Behaviour,
    /// How many of the jobs, at the start of the backlog, are also timed on their own.
    pub(crate) opening: usize,
    /// How many of the jobs, at the end of the backlog, have a large payload.
    pub(crate) large: usize,
    /// Further jobs in the same queue, which are not due until long after the trial.
    pub(crate) delayed: usize,
    /// Puts a proxy between the worker and the server.
    pub(crate) added_round_trip: Option<Duration>,
    /// Samples how many jobs the worker holds, at some cost to the rate.
    pub(crate) watch_held: bool,
    pub(crate) limit: Option<Limit>,
}

impl Drain {
    pub(super) async fn fill<Q: Queue>(self, order: &Order) -> Result<Sample> {
        let mut queue = Q::connect(&order.url, self.behaviour == Behaviour::FailOnce).await?;
        if let Some(limit) = self.limit {
            queue.limit(limit).await?;
        }
        let mut tasks = JoinSet::new();
        for first in 0..FILL_TASKS.min(self.delayed) {
            let mut queue = queue.clone();
            tasks.spawn(async move {
                for id in (first..self.delayed).step_by(FILL_TASKS) {
                    queue.enqueue_in(Payload::new(self.jobs + id), FAR_OFF).await?;
                }
                Ok(())
            });
        }
        tasks.join_all().await.into_iter().collect::<Result<()>>()?;

        let small = self.jobs - self.large;
        let payload = |id| if id < small { Payload::new(id) } else { Payload::large(id) };
        for first in (0..self.jobs).step_by(FILL_CHUNK) {
            let ids = first..self.jobs.min(first + FILL_CHUNK);
            queue.enqueue_all(ids.map(payload).collect()).await?;
        }
        let (stored, sent) = (queue.unfinished().await?, self.jobs + self.delayed);
        ensure!(stored == sent, "the server shows {stored} of {sent} jobs");
        Ok(Sample::new())
    }

    pub(super) async fn measure<Q: Queue>(self, order: &Order) -> Result<Sample> {
        let mut queue = Q::connect(&order.direct_url, false).await?;
        let mut probe = Probe::connect(&order.direct_url).await?;
        let streams = if Q::TRIMS_LATER { probe.streams().await? } else { Vec::new() };
        let tally = Tally::with_opening(self.behaviour, self.jobs, self.opening);

        let (server_cpu, client_cpu, start) = (probe.cpu().await?, usage::cpu(), Instant::now());
        let start_one = |_| tokio::spawn(Q::work(order.url.clone(), self.concurrency, tally));
        let first_to_end = select_all((0..=self.more_workers).map(start_one));
        beside_worker(async { first_to_end.await.0? }, tally, async move {
            let mut sample = Sample::new();
            while self.watch_held && tally.succeeded() < self.jobs {
                let held = probe.pending(&streams).await? as f64;
                let most = sample.entry(Metric::MostHeld).or_default();
                *most = most.max(held);
                time::sleep(Duration::from_millis(1)).await;
            }
            acknowledged(&mut queue, tally, self.delayed).await?;
            let elapsed = start.elapsed().as_secs_f64();

            // Freeing entries is part of what a job costs, whenever it happens.
            while probe.entries(&streams).await? > self.jobs / 100 {
                let waited = start.elapsed().as_secs_f64() - elapsed;
                ensure!(waited < TRIM_LIMIT.as_secs_f64(), "finished entries were not freed");
                time::sleep(Duration::from_millis(20)).await;
            }
            let jobs = self.jobs as f64;
            sample.extend([
                (Metric::Rate, jobs / elapsed),
                (Metric::ServerCpu, (probe.cpu().await? - server_cpu) * 1e6 / jobs),
                (Metric::ClientCpu, (usage::cpu() - client_cpu) * 1e6 / jobs),
            ]);
            sample.extend(usage::peak_memory().map(|peak| (Metric::WorkerMemory, peak)));
            if let Some(end) = tally.opening_end() {
                let rate = self.opening as f64 / (end - start).as_secs_f64();
                sample.insert(Metric::OpeningRate, rate);
            }
            if self.behaviour == Behaviour::Sleep {
                let ideal = self.jobs.div_ceil(self.concurrency) as f64 * NAP.as_secs_f64();
                sample.insert(Metric::ShareOfIdeal, 100.0 * ideal / elapsed);
            }
            if let Some(Limit::Rate { per_second }) = self.limit {
                let starts = tally.take_lateness().into_iter().map(|(_, start)| start).collect();
                sample.extend(pacing::figures(starts, per_second).into_iter().flatten());
            }
            let runs = tally.succeeded();
            ensure!(runs == self.jobs, "{} jobs succeeded {runs} times", self.jobs);
            Ok(sample)
        })
        .await
    }
}
