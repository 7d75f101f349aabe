//! Attempts at one job, through the executor that a worker uses.

use std::{
    fmt, future::poll_fn, marker::PhantomData, pin::Pin, sync::Arc, task::Poll, time::Duration,
};

use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::{
    Client, DeadReason, Error, Handler, Job, Middleware, NewJob, Result,
    handler::{Attempt, AttemptScope, Executor, Interrupt, NextState, Started},
    job::{EntryId, Envelope, JobType, Tag, payload},
    store::{Delivery, Lane, Member, Note},
};

const GROUP: &str = "test";

/// An attempt that is made when this is awaited. Made by [`Harness::run`](super::Harness::run).
#[must_use = "the handler does not run until this is awaited"]
pub struct StartRun<J> {
    client: Client,
    executor: Executor,
    middleware: Vec<Arc<dyn Middleware>>,
    job: NewJob,
    attempt: u32,
    is_cancelled: bool,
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
        let Self { client, mut executor, middleware, job, attempt, is_cancelled, .. } = self;
        let encoded = client.encode(job);
        Box::pin(async move {
            let (partition, staged) = encoded?;
            let mut job = Envelope::from_value(staged.bytes, || staged.id);
            let kind = job.kind(&partition.queue).unwrap_or_default();
            if kind != J::KIND && !JobType::of::<J>().aliases.contains(&kind) {
                return Err(Error::invalid(format!(
                    "the handler is for {:?}, and the job is {kind:?}",
                    J::KIND
                )));
            }
            job.failures = attempt.saturating_sub(1);
            // Only a tracked job's output is kept.
            job.extensions.set_number(Tag::TRACK, 1);
            executor.set_middleware(&middleware);
            let group = Arc::from(GROUP);
            let member = Member::new((*partition).clone(), &group, &group);
            Run::attempt(
                executor,
                Arc::new(AttemptScope { client, member, group }),
                job,
                is_cancelled,
            )
            .await
        })
    }
}

impl<J> fmt::Debug for StartRun<J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StartRun").field("job", &self.job).finish_non_exhaustive()
    }
}

/// What a worker would do after an attempt.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome<T> {
    /// Acknowledge the job, which had this output.
    Done(T),
    /// Retry it after this long. The text is the error's message.
    Retry(Duration, String),
    /// Run it again after this long, at no cost in attempts.
    Snoozed(Duration),
    /// Make it a dead letter. The text is the error's message.
    Dead(DeadReason, String),
}

/// An attempt that has been made.
pub struct Run<J: Job> {
    executor: Executor,
    scope: Arc<AttemptScope>,
    /// As it would be stored for the next attempt.
    job: Envelope,
    outcome: Outcome<J::Output>,
}

impl<J: Job> Run<J> {
    async fn attempt(
        executor: Executor,
        scope: Arc<AttemptScope>,
        job: Envelope,
        is_cancelled: bool,
    ) -> Result<Self> {
        let delivery = Delivery {
            entry: EntryId { millis: job.id.unix_millis(), sequence: 0 },
            count: 1,
            lane: Lane::FIRST,
        };
        let attempt = Arc::new(Attempt::new(job, Arc::clone(&scope), delivery));
        if is_cancelled {
            attempt.interrupt(Interrupt::WindDown);
        }
        let outcome =
            match poll_fn(|cx| Poll::Ready(executor.start(&attempt, Instant::now(), cx))).await {
                Started::Finished(outcome) => outcome,
                Started::Running(handler) => handler.await,
            };
        attempt.interrupt(Interrupt::Stop);
        let next = NextState::after(outcome, &attempt.job, &executor.options);
        let job = next.stamp(attempt.job_to_store(), GROUP, scope.client.store().unix_millis());
        let outcome = match next {
            NextState::Done => {
                if let Some(recorder) = scope.client.recorder() {
                    let (mut staged, ids) = (recorder.staged.lock(), attempt.follow_up_ids());
                    recorder.enqueued.lock().extend(ids.iter().filter_map(|id| staged.remove(id)));
                }
                Outcome::Done(payload::decode_output(&attempt.take_results().0)?)
            }
            NextState::HandedBack => Outcome::Snoozed(Duration::ZERO),
            NextState::Snoozed(delay) => Outcome::Snoozed(delay),
            NextState::Retrying(delay, failure) => Outcome::Retry(delay, failure.message()),
            NextState::Dead(reason, failure) => Outcome::Dead(reason, failure.message()),
        };
        Ok(Self { executor, scope, job, outcome })
    }

    /// How the attempt ended.
    pub fn outcome(&self) -> &Outcome<J::Output> {
        &self.outcome
    }

    /// Makes the next attempt at once. It finds the steps that earlier ones stored.
    pub async fn again(self) -> Result<Self> {
        Self::attempt(self.executor, self.scope, self.job, false).await
    }

    /// The last [progress](crate::Context::progress) that the job reported.
    pub fn progress<P: DeserializeOwned>(&self) -> Result<Option<P>> {
        let recorder = self.scope.client.recorder();
        let stored = recorder.and_then(|recorder| recorder.note(self.job.id, Note::Progress, None));
        stored.as_deref().map(payload::decode).transpose()
    }

    /// For how long the job last asked to [pause its queue](crate::Context::pause_queue).
    pub fn paused_queue_for(&self) -> Option<Duration> {
        self.scope.client.recorder()?.pauses.lock().get(&self.job.id).copied()
    }
}

impl<J: Job<Output: fmt::Debug>> fmt::Debug for Run<J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("outcome", &self.outcome).finish_non_exhaustive()
    }
}
