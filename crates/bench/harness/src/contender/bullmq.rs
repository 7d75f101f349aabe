//! bullmq-official, tuned: finished jobs are removed, and its event channel is kept empty.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bullmq::options::RedisConnectionOptions;
use bullmq::types::RemoveOnFinish;
use bullmq::{BulkJob, Error, Job, JobOptions, QueueKeys, QueueOptions, Worker, WorkerOptions};
use redis::aio::MultiplexedConnection;
use serde::Deserialize;

use super::{Queue, bare_connection};
use crate::payload::Payload;
use crate::tally::Tally;

const NAME: &str = "mail";

#[derive(Clone)]
pub(crate) struct Bullmq {
    queue: Arc<bullmq::Queue>,
    probe: MultiplexedConnection,
}

impl Queue for Bullmq {
    async fn connect(url: &str, retries: bool) -> Result<Self> {
        let options = QueueOptions::new()
            .connection(RedisConnectionOptions::new().url(url))
            .default_job_options(JobOptions {
                attempts: retries.then_some(2),
                ..JobOptions::default()
            });
        let queue = Arc::new(bullmq::Queue::with_options(NAME, options).await?);
        Ok(Self { queue, probe: bare_connection(url).await? })
    }

    async fn enqueue(&mut self, job: Payload) -> Result<()> {
        self.queue.add(NAME, job).await?;
        Ok(())
    }

    async fn enqueue_in(&mut self, job: Payload, delay: Duration) -> Result<()> {
        self.queue.add(NAME, job).delay(delay).await?;
        Ok(())
    }

    async fn enqueue_all(&mut self, jobs: Vec<Payload>) -> Result<()> {
        self.queue.add_bulk(jobs.into_iter().map(|job| BulkJob::new(NAME, job)).collect()).await?;
        Ok(())
    }

    async fn unfinished(&mut self) -> Result<usize> {
        let keys = QueueKeys::new(NAME, None);
        let mut counts = redis::pipe();
        counts.atomic().llen(keys.wait()).llen(keys.active()).zcard(keys.delayed());
        Ok(counts.query_async::<Vec<usize>>(&mut self.probe).await?.iter().sum())
    }

    async fn work(url: String, concurrency: usize, tally: &'static Tally) -> Result<()> {
        let options = WorkerOptions {
            connection: RedisConnectionOptions::new().url(url),
            concurrency,
            remove_on_complete: Some(RemoveOnFinish::Bool(true)),
            ..WorkerOptions::default()
        };
        let handler = move |job: Job, _cancellation| async move {
            let outcome = tally.handle(Payload::deserialize(job.data())?).await;
            outcome.map_err(|error| Error::ProcessingError(error.to_string()))?;
            Ok(serde_json::Value::Null)
        };
        let worker = Worker::with_options(NAME, handler, options).await?;
        // The channel is unbounded, so unread events would pile up.
        while worker.next_event().await.is_some() {}
        Ok(())
    }
}
