//! Many callers that each enqueue a job and wait for its output, again and again.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use super::latency::CONCURRENCY;
use super::probe::Probe;
use super::{Order, beside_worker, usage};
use crate::contender::Queue;
use crate::metric::{Metric, Sample};
use crate::payload::Payload;
use crate::tally::{Behaviour, Tally};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Results {
    pub(crate) jobs: usize,
    pub(crate) callers: usize,
}

impl Results {
    pub(super) async fn measure<Q: Queue>(self, order: &Order) -> Result<Sample> {
        let mut queue = Q::connect(&order.url, false).await?;
        let mut probe = Probe::connect(&order.direct_url).await?;
        let tally = Tally::new(Behaviour::Count, self.jobs + 1);
        beside_worker(Q::answer(order.url.clone(), CONCURRENCY, tally), tally, async move {
            // The clock starts once the worker is known to be up.
            queue.ask(Payload::new(self.jobs)).await?;
            let share =
                |first| (first..self.jobs).step_by(self.callers).map(Payload::new).collect();
            let shares: Vec<Vec<_>> = (0..self.callers).map(share).collect();

            let (server_cpu, client_cpu, start) =
                (probe.cpu().await?, usage::cpu(), Instant::now());
            let callers: JoinSet<_> =
                shares.into_iter().map(|share| ask_each(queue.clone(), share)).collect();
            callers.join_all().await.into_iter().collect::<Result<()>>()?;
            let jobs = self.jobs as f64;
            Ok(Sample::from([
                (Metric::Rate, jobs / start.elapsed().as_secs_f64()),
                (Metric::ClientCpu, (usage::cpu() - client_cpu) * 1e6 / jobs),
                (Metric::ServerCpu, (probe.cpu().await? - server_cpu) * 1e6 / jobs),
            ]))
        })
        .await
    }
}

async fn ask_each(mut queue: impl Queue, jobs: Vec<Payload>) -> Result<()> {
    for job in jobs {
        let (id, output) = (job.id(), queue.ask(job).await?);
        ensure!(output == id, "job {id} has the output of job {output}");
    }
    Ok(())
}
