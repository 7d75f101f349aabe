//! chasquimq, tuned: no events or scheduler, large batches, and short polls.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chasquimq::{
    Bytes, Consumer, ConsumerConfig, HandlerError, Job, Producer, ProducerConfig, RetryConfig,
};
use redis::aio::MultiplexedConnection;
use tokio_util::sync::CancellationToken;

use super::{Queue, bare_connection};
use crate::payload::Payload;
use crate::tally::Tally;

/// How often a caller polls for its result. Of intervals from 2 to 50 ms, those of 10 to 20 ms gave 1,000 callers the
/// most results a second.
const RESULT_POLL: Duration = Duration::from_millis(15);

#[derive(Clone)]
pub(crate) struct Chasquimq {
    producer: Arc<Producer<Payload>>,
    probe: MultiplexedConnection,
}

impl Queue for Chasquimq {
    async fn connect(url: &str, _retries: bool) -> Result<Self> {
        let config = ProducerConfig { pool_size: 2, ..ProducerConfig::default() };
        let producer = Arc::new(Producer::connect(url, config).await?);
        Ok(Self { producer, probe: bare_connection(url).await? })
    }

    async fn enqueue(&mut self, job: Payload) -> Result<()> {
        self.producer.add(job).await?;
        Ok(())
    }

    async fn enqueue_in(&mut self, job: Payload, delay: Duration) -> Result<()> {
        self.producer.add_in(delay, job).await?;
        Ok(())
    }

    async fn enqueue_all(&mut self, jobs: Vec<Payload>) -> Result<()> {
        self.producer.add_bulk(jobs).await?;
        Ok(())
    }

    /// chasquimq deletes an entry as it acknowledges it, so the stream holds only unfinished jobs.
    async fn unfinished(&mut self) -> Result<usize> {
        let mut counts = redis::pipe();
        counts.atomic().cmd("XLEN").arg(self.producer.stream_key());
        counts.zcard(self.producer.delayed_key());
        Ok(counts.query_async::<Vec<usize>>(&mut self.probe).await?.iter().sum())
    }

    async fn work(url: String, concurrency: usize, tally: &'static Tally) -> Result<()> {
        let handler = move |job: Job<Payload>| async move {
            tally.handle(job.payload).await.map(|()| Bytes::new()).map_err(HandlerError::new)
        };
        Ok(Consumer::new(url, tuned(concurrency)).run(handler, CancellationToken::new()).await?)
    }

    /// Polls for the result, as chasquimq's own bindings do, since it has no call that waits.
    async fn ask(&mut self, job: Payload) -> Result<usize> {
        let id = self.producer.add(job).await?;
        loop {
            tokio::time::sleep(RESULT_POLL).await;
            if let Some(output) = self.producer.get_result(&id).await? {
                return Ok(usize::from_be_bytes(output[..].try_into()?));
            }
        }
    }

    async fn answer(url: String, concurrency: usize, tally: &'static Tally) -> Result<()> {
        let config = ConsumerConfig { store_results: true, ..tuned(concurrency) };
        let handler = move |job: Job<Payload>| async move {
            let output = Bytes::copy_from_slice(&job.payload.id().to_be_bytes());
            tally.handle(job.payload).await.map(|()| output).map_err(HandlerError::new)
        };
        Ok(Consumer::new(url, config).run(handler, CancellationToken::new()).await?)
    }
}

fn tuned(concurrency: usize) -> ConsumerConfig {
    ConsumerConfig {
        concurrency,
        batch: 256,
        ack_batch: 256,
        ack_idle_ms: 2,
        delayed_poll_interval_ms: 10,
        events_enabled: false,
        run_scheduler: false,
        retry: RetryConfig { initial_backoff_ms: 0, jitter_ms: 0, ..RetryConfig::default() },
        ..ConsumerConfig::default()
    }
}
