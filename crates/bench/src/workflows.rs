//! rillwork's workflows on their defaults, with only the concurrency set.

use std::future;
use std::time::Duration;

use anyhow::Result;
use harness::{Payload, Shape, Tally, Workflows};
use rillwork::{Client, Context, Job, JobError, JobHandle, JobResult, Worker};
use serde::{Deserialize, Serialize};

use crate::one_kind::{GROUP, Mail, unfinished};

const CONCURRENCY: usize = 100;

/// The workflow. It shares the plain jobs' queue, so that they can be drained beside suspended workflows.
#[derive(Serialize, Deserialize, Job)]
#[job(kind = "order", queue = "mail", max_retries = 0)]
struct Order(Shape, Payload);

/// A child job, whose output is its payload's id.
#[derive(Serialize, Deserialize, Job)]
#[job(kind = "part", output = usize, max_retries = 0)]
struct Part(Payload);

async fn fulfil(Order(shape, mut payload): Order, ctx: Context, tally: &Tally) -> JobResult {
    let (mut sum, mut parts) = (0, 0);
    match shape {
        Shape::Steps(count) => {
            for id in 0..count {
                sum += ctx.step(&format!("part {id}"), async { Ok(id) }).await?;
            }
            parts = count;
        }
        Shape::Calls(count) => {
            for id in 0..count {
                sum += ctx.call(&format!("part {id}"), Part(Payload::new(id))).await?;
            }
            parts = count;
        }
        Shape::FanOut(count) => {
            let children = (0..count).map(|id| Part(Payload::new(id)));
            (sum, parts) = (ctx.call_all("parts", children).await?.iter().sum(), count);
        }
        Shape::Signal => payload = ctx.signal("go").await?,
    }
    if sum != parts * parts.saturating_sub(1) / 2 {
        return Err(JobError::permanent("the sum is wrong"));
    }
    Ok(tally.handle(payload).await?)
}

pub(crate) struct Flows {
    client: Client,
    to_signal: Vec<JobHandle>,
}

impl Workflows for Flows {
    async fn start(url: &str, tally: &'static Tally) -> Result<Self> {
        let worker = Worker::new(GROUP)
            .client(Client::connect(url).await?)
            .concurrency(CONCURRENCY)
            .register(move |order, ctx| fulfil(order, ctx, tally))
            .register(async |Part(payload), _: Context| Ok(payload.id()));
        let health = worker.health();
        tokio::spawn(worker.run_until(future::pending::<()>()));
        while !health.is_ready() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Ok(Self { client: Client::connect(url).await?, to_signal: Vec::new() })
    }

    async fn submit(&mut self, shape: Shape, jobs: Vec<Payload>, to_signal: bool) -> Result<()> {
        let handles =
            self.client.enqueue_all(jobs.into_iter().map(|job| Order(shape, job))).await?;
        if to_signal {
            self.to_signal.extend(handles);
        }
        Ok(())
    }

    async fn signal(&self, value: Payload) -> Result<()> {
        self.to_signal[value.id()].signal("go", value).await?;
        Ok(())
    }

    async fn counts(&self) -> Result<[usize; 2]> {
        let suspended = self.client.stats(Mail::KIND, GROUP).await?.suspended();
        Ok([suspended.try_into()?, unfinished(&self.client, Mail::KIND).await?])
    }
}
