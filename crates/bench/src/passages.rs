//! rillwork taking the largest jobs through each of its scripts.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use harness::{Carrier, Passage, Payload, Tally};
use rillwork::{Backoff, Cancellation, Client, Job, JobHandle, NewJob, Priority, Worker};
use tokio::time;

use crate::one_kind::{Count, GROUP, Mail, unfinished};

const MOMENT: Duration = Duration::from_millis(100);
const HOUR: Duration = Duration::from_hours(1);

pub(crate) struct Passages {
    client: Client,
    passage: Passage,
    handles: Vec<JobHandle>,
    tally: &'static Tally,
}

impl Carrier for Passages {
    async fn prepare(
        url: &str,
        passage: Passage,
        jobs: Vec<Payload>,
        tally: &'static Tally,
    ) -> Result<Self> {
        let client = Client::connect(url).await?;
        client.create_group(Mail::KIND, GROUP).await?;
        let is_kept = matches!(passage, Passage::Rewind | Passage::Trim);
        if is_kept {
            client.set_retention(Mail::KIND, HOUR).await?;
        }
        let handles = client.enqueue_all(jobs.into_iter().map(|job| mail(job, passage))).await?;
        let prepared = Self { client, passage, handles, tally };
        if is_kept {
            prepared.drain().await?;
        }
        Ok(prepared)
    }

    async fn carry(self) -> Result<()> {
        match self.passage {
            Passage::Enqueue => {
                let stored = unfinished(&self.client, Mail::KIND).await?;
                ensure!(stored == self.handles.len(), "the server shows {stored} jobs");
            }
            Passage::Admission | Passage::Retry => self.drain().await?,
            Passage::Promotion => {
                // So that all are due at once.
                time::sleep(MOMENT).await;
                self.drain().await?;
            }
            Passage::Status => {
                for handle in &self.handles {
                    let state = handle.status().await?.state();
                    ensure!(!state.has_ended(), "a job that has not run is {state}");
                    ensure!(handle.job().await?.is_some(), "a job that has not run is missing");
                }
                self.client.stats(Mail::KIND, GROUP).await?;
                self.client.delayed(Mail::KIND).list().await?;
            }
            Passage::Cancel => {
                for handle in &self.handles {
                    ensure!(handle.cancel().await? == Cancellation::Cancelled, "a job ran");
                }
                // The drain makes a worker pass over the entries of the cancelled jobs that were waiting.
                self.drain().await?;
            }
            Passage::Rewind => {
                self.client.rewind(Mail::KIND, GROUP, SystemTime::UNIX_EPOCH).await?;
                self.drain().await?;
            }
            Passage::Trim => {
                self.client.set_retention(Mail::KIND, Duration::ZERO).await?;
                tokio::spawn(self.worker().run_until(std::future::pending::<()>()));
            }
        }
        Ok(())
    }
}

impl Passages {
    /// A worker with a slot for every job, so that it asks for them all at once.
    fn worker(&self) -> Worker {
        let worker = Worker::new(GROUP).client(self.client.clone());
        worker.concurrency(self.handles.len()).register::<Mail>(Count(self.tally))
    }

    async fn drain(&self) -> Result<()> {
        Ok(self.worker().drain().await?)
    }
}

fn mail(job: Payload, passage: Passage) -> NewJob {
    let is_odd = job.id() % 2 == 1;
    let job = NewJob::new(Mail(job));
    match passage {
        Passage::Admission => job.priority(Priority::High),
        Passage::Retry => job.backoff(Backoff::fixed(MOMENT)),
        Passage::Promotion => job.delay(MOMENT),
        Passage::Enqueue | Passage::Status | Passage::Cancel if is_odd => job.delay(HOUR),
        // Its one attempt fails, so the rewind meets a dead letter for each entry.
        Passage::Rewind => job.max_retries(0),
        Passage::Enqueue | Passage::Status | Passage::Cancel | Passage::Trim => job,
    }
}
