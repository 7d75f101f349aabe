//! Enqueues with no worker, timed until the last call returns.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use super::probe::Probe;
use super::{Order, usage};
use crate::contender::Queue;
use crate::metric::{Metric, Sample};
use crate::payload::Payload;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Enqueue {
    pub(crate) jobs: usize,
    pub(crate) calls: Calls,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Calls {
    /// One task sends chunks of this many jobs.
    Bulk(usize),
    /// This many tasks send one job at a time.
    Single(usize),
}

impl Enqueue {
    pub(super) async fn measure<Q: Queue>(self, order: &Order) -> Result<Sample> {
        let mut queue = Q::connect(&order.url, false).await?;
        let mut probe = Probe::connect(&order.direct_url).await?;
        let size = match self.calls {
            Calls::Bulk(chunk) => chunk,
            Calls::Single(tasks) => self.jobs.div_ceil(tasks),
        };
        // The payloads are made before the clock starts, since formatting them is not the contender's work.
        let shares: Vec<Vec<_>> = (0..self.jobs)
            .step_by(size)
            .map(|first| (first..self.jobs.min(first + size)).map(Payload::new).collect())
            .collect();

        let (server_cpu, client_cpu, start) = (probe.cpu().await?, usage::cpu(), Instant::now());
        let mut tasks = JoinSet::new();
        for share in shares {
            match self.calls {
                Calls::Bulk(_) => queue.enqueue_all(share).await?,
                Calls::Single(_) => drop(tasks.spawn(one_by_one(queue.clone(), share))),
            }
        }
        tasks.join_all().await.into_iter().collect::<Result<()>>()?;
        let jobs = self.jobs as f64;
        let sample = Sample::from([
            (Metric::Rate, jobs / start.elapsed().as_secs_f64()),
            (Metric::ClientCpu, (usage::cpu() - client_cpu) * 1e6 / jobs),
            (Metric::ServerCpu, (probe.cpu().await? - server_cpu) * 1e6 / jobs),
        ]);

        let stored = queue.unfinished().await?;
        ensure!(stored == self.jobs, "the server shows {stored} of {} jobs", self.jobs);
        Ok(sample)
    }
}

pub(super) async fn one_by_one(mut queue: impl Queue, jobs: Vec<Payload>) -> Result<()> {
    for job in jobs {
        queue.enqueue(job).await?;
    }
    Ok(())
}
