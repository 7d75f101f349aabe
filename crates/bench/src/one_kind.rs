//! rillwork on its defaults, with only the concurrency set, and any limit that is measured.

use std::future;
use std::time::Duration;

use anyhow::{Result, ensure};
use harness::{Limit, Payload, Queue, Tally};
use rillwork::{Client, Context, Handler, Job, JobResult, Limits, NewJob, Worker, async_trait};
use serde::{Deserialize, Serialize};

pub(crate) const GROUP: &str = "workers";

/// The plain job. Its zero backoff is not stored with it, and matters only in the scenario where jobs retry at once.
#[derive(Serialize, Deserialize, Job)]
#[job(kind = "mail", backoff = "0s")]
#[serde(transparent)]
pub(crate) struct Mail(pub(crate) Payload);

impl From<Mail> for Payload {
    fn from(mail: Mail) -> Self {
        mail.0
    }
}

/// A job whose output is its payload's id.
#[derive(Serialize, Deserialize, Job)]
#[job(kind = "question", output = usize)]
#[serde(transparent)]
struct Question(Payload);

struct Answer(&'static Tally);

#[async_trait]
impl Handler<Question> for Answer {
    async fn handle(&self, Question(job): Question, _context: Context) -> JobResult<usize> {
        let id = job.id();
        self.0.handle(job).await?;
        Ok(id)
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
pub(crate) struct OneKind {
    client: Client,
    /// How many keys the jobs have, if any, and how many tenants.
    keys: Option<(usize, Option<usize>)>,
}

impl Queue for OneKind {
    const TRIMS_LATER: bool = true;

    async fn connect(url: &str, _retries: bool) -> Result<Self> {
        Ok(Self { client: Client::connect(url).await?, keys: None })
    }

    async fn enqueue(&mut self, job: Payload) -> Result<()> {
        self.client.enqueue(Mail(job)).await?;
        Ok(())
    }

    async fn enqueue_in(&mut self, job: Payload, delay: Duration) -> Result<()> {
        self.client.enqueue(Mail(job)).delay(delay).await?;
        Ok(())
    }

    async fn enqueue_all(&mut self, jobs: Vec<Payload>) -> Result<()> {
        if let Some((keys, tenants)) = self.keys {
            let keyed = |job: Payload| {
                let key = job.id() % keys;
                let job = NewJob::new(Mail(job)).key(format!("account-{key}"));
                tenants.into_iter().fold(job, |job, tenants| for_tenant(job, key % tenants))
            };
            self.client.enqueue_all(jobs.into_iter().map(keyed)).await?;
        } else {
            self.client.enqueue_all(jobs.into_iter().map(Mail)).await?;
        }
        Ok(())
    }

    async fn spread(&mut self, shards: usize) -> Result<()> {
        self.client.create_group(Mail::KIND, GROUP).await?;
        Ok(self.client.raise_shards(Mail::KIND, shards).await?)
    }

    async fn limit(&mut self, limit: Limit) -> Result<()> {
        let limits = match limit {
            Limit::OnePerKey { keys, tenants } => {
                ensure!(
                    tenants.is_none() || cfg!(not(feature = "released")),
                    "this build has no tenants"
                );
                self.keys = Some((keys, tenants));
                Limits::new().per_key_concurrency(1)
            }
            Limit::Rate { per_second } => Limits::new().rate(per_second, Duration::from_secs(1)),
        };
        self.client.create_group(Mail::KIND, GROUP).await?;
        Ok(self.client.limits(Mail::KIND, GROUP).set_override(limits).await?)
    }

    async fn unfinished(&mut self) -> Result<usize> {
        unfinished(&self.client, Mail::KIND).await
    }

    async fn work(url: String, concurrency: usize, tally: &'static Tally) -> Result<()> {
        work(&url, concurrency, |worker| worker.register::<Mail>(Count(tally))).await
    }

    async fn ask(&mut self, job: Payload) -> Result<usize> {
        Ok(self.client.enqueue(Question(job)).await?.result().await?)
    }

    async fn answer(url: String, concurrency: usize, tally: &'static Tally) -> Result<()> {
        work(&url, concurrency, |worker| worker.register(Answer(tally))).await
    }
}

#[cfg(not(feature = "released"))]
fn for_tenant(job: NewJob, number: usize) -> NewJob {
    job.tenant(format!("shop-{number}"))
}

#[cfg(feature = "released")]
fn for_tenant(job: NewJob, _: usize) -> NewJob {
    job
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
