//! rillwork with many groups, workers or queues.

use std::time::Duration;
use std::{future, str};

use anyhow::Result;
use harness::{Crowd, Crowded, Payload, Tally, Wait};
use rillwork::{Client, Context, Health, Job, NewJob, Priority, Worker};
use serde::{Deserialize, Serialize};
use tokio::time;

use crate::one_kind::{Count, GROUP, Mail};

const SLOW: &str = "slow";
const DELAY: Duration = Duration::from_millis(50);
const POLL: Duration = Duration::from_millis(20);

/// `q000` to `q999`.
const QUEUES: [&str; 1000] = {
    const DIGITS: &[u8; 10] = b"0123456789";
    const BYTES: &[[u8; 4]; 1000] = &{
        let (mut names, mut n) = ([[0; 4]; 1000], 0);
        while n < names.len() {
            names[n] = [b'q', DIGITS[n / 100], DIGITS[n / 10 % 10], DIGITS[n % 10]];
            n += 1;
        }
        names
    };
    let (mut names, mut n) = ([""; 1000], 0);
    while n < names.len() {
        let Ok(name) = str::from_utf8(&BYTES[n]) else { panic!("digits are ASCII") };
        names[n] = name;
        n += 1;
    }
    names
};

/// A job type with `COUNT` queues. A worker reads a queue for each alias, which spares the compiler a thousand types.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Spread<const COUNT: usize>(Payload);

impl<const COUNT: usize> Job for Spread<COUNT> {
    const KIND: &'static str = QUEUES[0];
    const ALIASES: &'static [&'static str] = QUEUES.split_at(COUNT).0.split_at(1).1;
    type Output = ();
}

impl<const COUNT: usize> From<Spread<COUNT>> for Payload {
    fn from(job: Spread<COUNT>) -> Self {
        job.0
    }
}

pub(crate) struct Crowds {
    client: Client,
    crowd: Crowd,
}

impl Crowded for Crowds {
    async fn gather(url: &str, crowd: Crowd, tally: &'static Tally) -> Result<Self> {
        let crowds = Self { client: Client::connect(url).await?, crowd };
        match crowd {
            Crowd::Groups { count, slow_jobs, wait } => {
                crowds.gather_groups(count, slow_jobs, wait, tally).await?;
            }
            Crowd::IdleWorkers { count, .. } => {
                let mut workers = Vec::new();
                for _ in 0..count {
                    let worker = Worker::new(GROUP).client(Client::connect(url).await?);
                    workers.push(worker.register::<Mail>(Count(tally)));
                }
                start(workers).await;
            }
            Crowd::Queues { count } => {
                let worker = Worker::new(GROUP).client(crowds.client.clone());
                start([match count {
                    100 => worker.register::<Spread<100>>(Count(tally)),
                    1000 => worker.register::<Spread<1000>>(Count(tally)),
                    _ => anyhow::bail!("no job type has {count} queues"),
                }])
                .await;
                // A producer declares a queue at its first job. That is done here, so that it is not measured.
                for queue in &QUEUES[..count] {
                    let first = serde_json::to_vec(&Payload::new(0))?;
                    let never_due = NewJob::json(queue, queue, first)?.delay(1000 * DELAY);
                    crowds.client.enqueue_all([never_due]).await?[0].cancel().await?;
                }
            }
        }
        Ok(crowds)
    }

    async fn enqueue(&self, job: Payload) -> Result<()> {
        let job = match self.crowd {
            Crowd::Groups { wait, .. } | Crowd::IdleWorkers { wait, .. } => mail(job, wait),
            Crowd::Queues { count } => {
                let queue = QUEUES[job.id() * 37 % count];
                NewJob::json(queue, queue, serde_json::to_vec(&job)?)?
            }
        };
        self.client.enqueue_all([job]).await?;
        Ok(())
    }
}

impl Crowds {
    async fn gather_groups(
        &self,
        count: usize,
        slow_jobs: usize,
        wait: Wait,
        tally: &'static Tally,
    ) -> Result<()> {
        let groups: Vec<_> = (0..count).map(|n| format!("group-{n}")).collect();
        for group in &groups {
            self.client.create_group(Mail::KIND, group).await?;
        }
        let slow = (0..slow_jobs).map(|id| mail(Payload::new(id), wait).header(SLOW, "yes"));
        self.client.enqueue_all(slow).await?;

        let handler = move |mail: Mail, context: Context| async move {
            if context.header(SLOW).is_some() {
                future::pending::<()>().await;
            }
            Ok(tally.handle(mail.into()).await?)
        };
        let worker = |group| Worker::new(group).client(self.client.clone());
        start(groups.iter().map(|g| worker(g).concurrency(slow_jobs + 10).register(handler))).await;
        for group in &groups {
            while self.client.stats(Mail::KIND, group).await?.running() < slow_jobs as u64 {
                time::sleep(POLL).await;
            }
        }
        Ok(())
    }
}

fn mail(job: Payload, wait: Wait) -> NewJob {
    let job = NewJob::new(Mail(job));
    match wait {
        Wait::Plain => job,
        Wait::Priority => job.priority(Priority::High),
        Wait::Delay => job.delay(DELAY),
    }
}

/// Starts the workers, and returns once all are ready. They run until the process ends.
async fn start(workers: impl IntoIterator<Item = Worker>) {
    let spawn = |worker: Worker| {
        let health = worker.health();
        tokio::spawn(async {
            if let Err(error) = worker.run_until(future::pending::<()>()).await {
                eprintln!("a worker failed: {error}");
            }
        });
        health
    };
    let healths: Vec<_> = workers.into_iter().map(spawn).collect();
    while !healths.iter().all(Health::is_ready) {
        time::sleep(POLL).await;
    }
}
