//! apalis-redis, tuned: MessagePack, large batches, no task locks or events, and short polls.

use std::time::Duration;

use anyhow::Result;
use apalis::prelude::{BackendExt, TaskBuilder, TaskSink, WorkerBuilder, WorkerBuilderExt};
use apalis_codec::msgpack::MsgPackCodec;
use apalis_core::backend::ext::with_codec::WithCodec;
use apalis_redis::{Config, ConnectionManager, RedisStorage};
use futures_util::FutureExt;

use super::Queue;
use crate::payload::Payload;
use crate::tally::Tally;

#[derive(Clone)]
pub(crate) struct Apalis {
    storage: WithCodec<RedisStorage<Payload>, MsgPackCodec>,
    probe: ConnectionManager,
}

fn config() -> Config {
    Config::default().batch_size(500).lock_tasks(false).emit_events(false)
}

impl Queue for Apalis {
    async fn connect(url: &str, _retries: bool) -> Result<Self> {
        let connection = apalis_redis::connect(url).await?;
        let storage = RedisStorage::new(connection.clone()).with_config(config());
        Ok(Self { storage: storage.with_codec(MsgPackCodec), probe: connection })
    }

    async fn enqueue(&mut self, job: Payload) -> Result<()> {
        Ok(self.storage.push(job).await?)
    }

    async fn enqueue_in(&mut self, job: Payload, delay: Duration) -> Result<()> {
        Ok(self.storage.push_task(TaskBuilder::new(job).run_after(delay).build()).await?)
    }

    async fn enqueue_all(&mut self, jobs: Vec<Payload>) -> Result<()> {
        Ok(self.storage.push_bulk(jobs).await?)
    }

    /// apalis keeps every job and adds the finished ones to a set, so the count is the difference.
    async fn unfinished(&mut self) -> Result<usize> {
        let mut counts = redis::pipe();
        counts.atomic().hlen(config().job_data_hash()).scard(config().done_jobs_set());
        let (stored, done): (usize, usize) = counts.query_async(&mut self.probe).await?;
        Ok(stored - done)
    }

    async fn work(url: String, concurrency: usize, tally: &'static Tally) -> Result<()> {
        let Self { storage, .. } = Self::connect(&url, false).await?;
        let worker = WorkerBuilder::new("worker")
            .backend(storage.poll_with_interval(Duration::from_millis(10)))
            .concurrency(concurrency)
            .build(move |job: Payload| tally.handle(job));
        // Boxed once, since the compiler cannot prove the bare future `Send` across an await.
        Ok(worker.run().boxed().await?)
    }
}
