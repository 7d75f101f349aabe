//! rillwork on its defaults, with only the concurrency set.

use std::future;
use std::time::Duration;

use anyhow::{Result, ensure};
use harness::{Payload, Queue, Tally};
use rillwork::{Client, Context, Handler, Job, JobResult, Worker, async_trait};
use serde::{Deserialize, Serialize};

const GROUP: &str = "workers";

/// The backoff is not stored, and matters only where every contender retries at once.
#[derive(Serialize, Deserialize, Job)]
#[job(kind = "mail", backoff = "0s")]
#[serde(transparent)]
struct Mail(Payload);

impl From<Mail> for Payload {
    fn from(mail: Mail) -> Self {
        mail.0
    }
}

/// The tally as a handler of any kind.
pub(crate) struct Count(pub(crate) &'static Tally);

#[async_trait]
impl<J: Job<Output = ()> + Into<Payload>> Handler<J> for Count {
    async fn handle(&self, job: J, _context: Context) -> JobResult {
        Ok(self.0.handle(job.into()).await?)
    }
}

#[derive(Clone)]
pub(crate) struct OneKind(Client);

impl Queue for OneKind {
    const TRIMS_LATER: bool = true;

    async fn connect(url: &str, _retries: bool) -> Result<Self> {
        Ok(Self(Client::connect(url).await?))
    }

    async fn enqueue(&mut self, job: Payload) -> Result<()> {
        self.0.enqueue(Mail(job)).await?;
        Ok(())
    }

    async fn enqueue_in(&mut self, job: Payload, delay: Duration) -> Result<()> {
        self.0.enqueue(Mail(job)).delay(delay).await?;
        Ok(())
    }

    async fn enqueue_all(&mut self, jobs: Vec<Payload>) -> Result<()> {
        self.0.enqueue_all(jobs.into_iter().map(Mail)).await?;
        Ok(())
    }

    async fn spread(&mut self, shards: usize) -> Result<()> {
        self.0.create_group(Mail::KIND, GROUP).await?;
        Ok(self.0.raise_shards(Mail::KIND, shards).await?)
    }

    async fn unfinished(&mut self) -> Result<usize> {
        unfinished(&self.0, Mail::KIND).await
    }

    async fn work(url: String, concurrency: usize, tally: &'static Tally) -> Result<()> {
        work(&url, concurrency, |worker| worker.register::<Mail>(Count(tally))).await
    }
}

pub(crate) async fn unfinished(client: &Client, queue: &str) -> Result<usize> {
    let stats = client.stats(queue, GROUP).await?;
    ensure!(stats.dead() == 0, "{} jobs became dead letters", stats.dead());
    Ok((stats.waiting() + stats.running() + stats.delayed()).try_into()?)
}

pub(crate) async fn work(
    url: &str,
    concurrency: usize,
    register: impl FnOnce(Worker) -> Worker,
) -> Result<()> {
    let client = Client::connect(url).await?;
    let worker = Worker::new(GROUP).client(client).concurrency(concurrency);
    Ok(register(worker).run_until(future::pending::<()>()).await?)
}
