//! Single attempts at one job.

use std::{fmt, marker::PhantomData, pin::Pin, sync::Arc, time::Duration};

use serde::de::DeserializeOwned;

use super::{
    Outcome,
    attempt::{Stored, recorder},
};
use crate::{
    BatchFailure, BatchOutcome, Client, Error, Handler, Job, JobId, Middleware, NewJob, Result,
    handler::Executor, store::Note,
};

/// An attempt that is made when this is awaited. Made by [`Harness::run`](super::Harness::run).
#[must_use = "the handler does not run until this is awaited"]
pub struct StartRun<J> {
    client: Client,
    executor: Executor,
    middleware: Vec<Arc<dyn Middleware>>,
    job: NewJob,
    attempt: u32,
    is_cancelled: bool,
    batch: Option<(u64, Vec<(JobId, BatchFailure)>)>,
    job_type: PhantomData<fn() -> J>,
}

impl<J: Job> StartRun<J> {
    pub(super) fn new(client: &Client, handler: impl Handler<J>, job: NewJob) -> Self {
        let (client, executor) = (client.clone(), Executor::new(handler));
        Self {
            client,
            executor,
            middleware: Vec::new(),
            job,
            attempt: 1,
            is_cancelled: false,
            batch: None,
            job_type: PhantomData,
        }
    }

    /// Makes it the attempt with this number, from 1.
    pub fn attempt(self, number: u32) -> Self {
        Self { attempt: number, ..self }
    }

    /// Tells the handler from the start that it should [end](crate::Context::is_cancelled), as at a
    /// shutdown.
    pub fn cancelled(self) -> Self {
        Self { is_cancelled: true, ..self }
    }

    /// Makes the job the callback of a batch of `total` jobs, of which these have failed: see
    /// [`Context::batch_outcome`](crate::Context::batch_outcome).
    pub fn batch_outcome(
        self,
        total: u64,
        failed: impl IntoIterator<Item = (JobId, BatchFailure)>,
    ) -> Self {
        Self { batch: Some((total, failed.into_iter().collect())), ..self }
    }

    /// Runs `middleware` around the handler, inside any that was added before.
    pub fn middleware(mut self, middleware: impl Middleware) -> Self {
        self.middleware.push(Arc::new(middleware));
        self
    }
}

impl<J: Job> IntoFuture for StartRun<J> {
    type Output = Result<Run<J>>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { client, mut executor, middleware, job, attempt, is_cancelled, batch, .. } = self;
        let stored = Stored::under_test::<J>(&client, job);
        Box::pin(async move {
            let mut stored = stored?;
            stored.job.failures = attempt.saturating_sub(1);
            if let Some((total, failed)) = batch {
                if failed.len() as u64 > total {
                    return Err(Error::invalid(format!(
                        "a batch of {total} jobs cannot have {} failures",
                        failed.len()
                    )));
                }
                BatchOutcome::write(total, &failed, &mut stored.job.extensions);
            }
            executor.set_middleware(&middleware);
            Run::attempt(executor, stored, is_cancelled).await
        })
    }
}

impl<J> fmt::Debug for StartRun<J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StartRun").field("job", &self.job).finish_non_exhaustive()
    }
}

/// An attempt that has been made.
pub struct Run<J: Job> {
    executor: Executor,
    stored: Stored,
    outcome: Outcome<J::Output>,
}

impl<J: Job> Run<J> {
    async fn attempt(executor: Executor, mut stored: Stored, is_cancelled: bool) -> Result<Self> {
        let outcome = stored.attempt(&executor, is_cancelled).await?.outcome()?;
        Ok(Self { executor, stored, outcome })
    }

    /// How the attempt ended.
    pub fn outcome(&self) -> &Outcome<J::Output> {
        &self.outcome
    }

    /// Makes the next attempt at once. It finds the steps that earlier ones stored. For a suspended job, the
    /// harness's clock first moves on to the end of its soonest wait.
    pub async fn again(self) -> Result<Self> {
        if let Outcome::Suspended(waits) = &self.outcome {
            let now = &mut recorder(&self.stored.scope.client)?.workflows.lock().now;
            *now = waits.iter().filter_map(|wait| wait.until).min().unwrap_or(0).max(*now);
        }
        Self::attempt(self.executor, self.stored, false).await
    }

    /// The last [progress](crate::Context::progress) that the job reported.
    pub fn progress<P: DeserializeOwned>(&self) -> Result<Option<P>> {
        let client = &self.stored.scope.client;
        let stored = recorder(client)?.note(self.stored.job.id, Note::Progress, None);
        stored.map(|stored| client.codecs().decode_value(&stored)?.decode()).transpose()
    }

    /// For how long the job last asked to [pause its queue](crate::Context::pause_queue).
    pub fn paused_queue_for(&self) -> Option<Duration> {
        self.stored.scope.client.recorder()?.pauses.lock().get(&self.stored.job.id).copied()
    }

    /// For how long the job last asked to [pause its tenant](crate::Context::pause_tenant).
    pub fn paused_tenant_for(&self) -> Option<Duration> {
        self.stored.scope.client.recorder()?.tenant_pauses.lock().get(&self.stored.job.id).copied()
    }
}

impl<J: Job<Output: fmt::Debug>> fmt::Debug for Run<J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("outcome", &self.outcome).finish_non_exhaustive()
    }
}
