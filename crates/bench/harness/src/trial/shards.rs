//! One queue on a cluster, from the first enqueue until every job is freed.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time;

use super::enqueue::one_by_one;
use super::probe::Probe;
use super::{Order, acknowledged, beside_worker};
use crate::contender::Queue;
use crate::metric::{Metric, Sample};
use crate::payload::Payload;
use crate::tally::{Behaviour, Tally};

const CHUNK: usize = 1_000;
const TRIM_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Shards {
    pub(crate) jobs: usize,
    pub(crate) count: usize,
    /// Enqueues one job at a time from this many tasks, in place of chunks.
    pub(crate) tasks: Option<usize>,
}

impl Shards {
    /// The order's direct URL lists the primaries, with spaces between them.
    pub(super) async fn measure<Q: Queue>(self, order: &Order) -> Result<Sample> {
        let mut nodes = try_join_all(order.direct_url.split(' ').map(Probe::connect)).await?;
        let mut queue = Q::connect(&order.url, false).await?;
        queue.spread(self.count).await?;
        let before = try_join_all(nodes.iter_mut().map(Probe::cpu)).await?;

        let size = self.tasks.map_or(CHUNK, |tasks| self.jobs.div_ceil(tasks));
        let mut tasks = JoinSet::new();
        for first in (0..self.jobs).step_by(size) {
            let share = (first..self.jobs.min(first + size)).map(Payload::new).collect();
            match self.tasks {
                None => queue.enqueue_all(share).await?,
                Some(_) => drop(tasks.spawn(one_by_one(queue.clone(), share))),
            }
        }
        tasks.join_all().await.into_iter().collect::<Result<()>>()?;
        let tally = Tally::new(Behaviour::default(), self.jobs);
        beside_worker(Q::work(order.url.clone(), 100, tally), tally, async move {
            acknowledged(&mut queue, tally, 0).await?;
            let (drained_at, mut used) = (Instant::now(), Vec::new());
            for (node, before) in nodes.iter_mut().zip(before) {
                let streams = node.streams().await?;
                while node.entries(&streams).await? > self.jobs / 300 {
                    ensure!(drained_at.elapsed() < TRIM_LIMIT, "finished entries were not freed");
                    time::sleep(Duration::from_millis(20)).await;
                }
                used.push(node.cpu().await? - before);
            }
            let (total, busiest) = (used.iter().sum::<f64>(), used.into_iter().fold(0.0, f64::max));
            Ok(Sample::from([
                (Metric::ServerCpu, total * 1e6 / self.jobs as f64),
                (Metric::BusiestNode, 100.0 * busiest / total),
            ]))
        })
        .await
    }
}
