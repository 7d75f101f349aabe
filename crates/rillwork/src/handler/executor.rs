//! Decodes a job, and runs its handler to an outcome. A handler that finishes in its first poll
//! costs no timer and no task.

use std::{
    any::Any,
    marker::PhantomData,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{self, Poll},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::time::{self, Instant};
use tracing::Instrument;

use super::{
    Attempt, BatchHandler, Context, Handler, Interrupt, JobError, JobResult, Middleware, Next,
    UnreadableValue, batch::Collector, failure::Failure, job_error::Cause, running::RunningBatches,
    span, workflow::until_suspended,
};
use crate::{
    job::{Job, JobOptions, time::MAX_DELAY},
    store::Suspension,
};

/// How long a handler has to wind down after its lease is found lost.
const LOST_LEASE_GRACE: Duration = Duration::from_secs(1);
/// How long middleware has to deal with a timeout of the handler.
const MIDDLEWARE_GRACE: Duration = Duration::from_secs(1);

/// When a failed job is tried again.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Retry {
    Backoff,
    After(Duration),
    Never,
}

#[derive(Debug)]
pub(crate) enum Outcome {
    Done,
    Failed(Failure, Retry),
    /// To run again after this long, at no cost.
    Postponed(Duration),
    /// Cut short by the worker, at no cost.
    Interrupted,
    Undecodable(String),
    Unreadable(UnreadableValue),
    Suspended(Box<Suspension>),
}

impl Outcome {
    pub(crate) fn timed_out(timeout: Duration) -> Self {
        Self::Failed(Failure::of(&JobError(Cause::TimedOut(timeout))), Retry::Backoff)
    }
}

pub(crate) enum Started<'a> {
    Finished(Outcome),
    Running(BoxFuture<'a, Outcome>),
}

/// A type-erased handler, with its middleware and its job type's options.
pub(crate) struct Executor {
    handler: Arc<dyn Erased>,
    chain: Arc<[Arc<dyn Middleware>]>,
    pub(crate) options: JobOptions,
    /// For a batch handler, whose jobs wait for each other and so must take no slots.
    pub(crate) batch_size: Option<usize>,
    pub(crate) running_batches: Option<Arc<RunningBatches>>,
}

impl Executor {
    pub(crate) fn new<J: Job>(handler: impl Handler<J>) -> Self {
        let handler = Arc::new(Typed(handler, PhantomData));
        Self {
            handler,
            chain: Arc::default(),
            options: J::OPTIONS,
            batch_size: None,
            running_batches: None,
        }
    }

    pub(crate) fn for_kind<P, O, F>(
        options: JobOptions,
        handler: impl Fn(P, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        P: Serialize + DeserializeOwned + Send + 'static,
        O: Serialize + DeserializeOwned + Send + 'static,
        F: Future<Output = JobResult<O>> + Send,
    {
        Self { options, ..Self::new(move |job: AnyKind<P, O>, ctx| handler(job.0, ctx)) }
    }

    pub(crate) fn for_batches<J: Job>(
        handler: impl BatchHandler<J>,
        max_jobs: usize,
        max_wait: Duration,
    ) -> Self {
        let collector = Collector::new(handler, max_jobs, max_wait.min(MAX_DELAY));
        let running_batches = Some(Arc::clone(&collector.running));
        Self { batch_size: Some(max_jobs), running_batches, ..Self::new(collector) }
    }

    pub(crate) fn timeout_of(&self, attempt: &Attempt) -> Duration {
        self.options.overridden_by(&attempt.job.extensions).timeout.min(MAX_DELAY)
    }

    pub(crate) fn set_middleware(&mut self, chain: &[Arc<dyn Middleware>]) {
        self.chain = chain.into();
    }

    fn first_poll<'a>(
        &'a self,
        attempt: &'a Arc<Attempt>,
        cx: &mut task::Context<'_>,
    ) -> Started<'a> {
        if self.chain.is_empty() {
            return self.handler.start(attempt, cx);
        }
        let (handler, chain) = (Arc::clone(&self.handler), Arc::clone(&self.chain));
        let next = Next { ctx: Context(Arc::clone(attempt)), handler, chain, position: 0 };
        poll_once(Box::pin(next.run()), attempt, cx, Ok)
    }

    /// Polls the handler once.
    pub(crate) fn start<'a>(
        &'a self,
        attempt: &'a Arc<Attempt>,
        started_at: Instant,
        cx: &mut task::Context<'_>,
    ) -> Started<'a> {
        attempt.max_retries.store(self.options.max_retries, Relaxed);
        attempt.may_suspend.store(self.batch_size.is_none(), Relaxed);
        let span = span::of(attempt);
        let first_poll = || span.in_scope(|| self.first_poll(attempt, cx));
        match catch_unwind(AssertUnwindSafe(first_poll)) {
            Ok(Started::Running(handler)) => {
                let timeout = self.timeout_of(attempt);
                let watched = watch(handler, attempt, started_at, timeout).instrument(span.clone());
                // This also covers a panic while the handler is dropped.
                let guarded = AssertUnwindSafe(watched).catch_unwind();
                Started::Running(Box::pin(
                    guarded.map(move |outcome| span::end(&span, outcome.unwrap_or_else(panicked))),
                ))
            }
            Ok(Started::Finished(outcome)) => Started::Finished(span::end(&span, outcome)),
            Err(panic) => Started::Finished(span::end(&span, panicked(panic))),
        }
    }
}

async fn watch(
    handler: BoxFuture<'_, Outcome>,
    attempt: &Attempt,
    started_at: Instant,
    timeout: Duration,
) -> Outcome {
    let stopped = async {
        attempt.reached(Interrupt::LeaseLost).await;
        // Boxed, so that other attempts' futures have no room for a second timer.
        let _ = Box::pin(time::timeout(LOST_LEASE_GRACE, attempt.reached(Interrupt::Stop))).await;
    };
    let outcome = {
        let mut handler = std::pin::pin!(until_suspended(handler, attempt));
        tokio::select! {
            biased;
            outcome = &mut handler => outcome,
            () = stopped => Outcome::Interrupted,
            () = time::sleep_until(started_at + timeout) => {
                let has_middleware_to_tell = attempt.is_in_handler.load(Relaxed);
                attempt.timed_out_after.get_or_init(|| timeout);
                // This also tells any tasks and threads to which the handler has given its context.
                attempt.interrupt(Interrupt::Stop);
                if has_middleware_to_tell && let Ok(outcome) = time::timeout(MIDDLEWARE_GRACE, handler).await {
                    outcome
                } else {
                    Outcome::timed_out(timeout)
                }
            }
        }
    };
    if attempt.has_reached(Interrupt::LeaseLost) {
        attempt.until_slot_is_free().await;
    }
    outcome
}

pub(super) trait Erased: Send + Sync {
    fn start<'a>(&'a self, attempt: &'a Arc<Attempt>, cx: &mut task::Context<'_>) -> Started<'a>;

    /// Like `start`, but as a future for middleware to await, which costs one more allocation.
    fn run(&self, ctx: Context) -> BoxFuture<'_, JobResult>;
}

/// Stands in for the type of a [`JobKind`](crate::JobKind), whose name and options the worker has elsewhere.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct AnyKind<P, O>(P, #[serde(skip)] PhantomData<fn() -> O>);

impl<P, O> Job for AnyKind<P, O>
where
    P: Serialize + DeserializeOwned + Send + 'static,
    O: Serialize + DeserializeOwned + Send + 'static,
{
    type Output = O;
    const KIND: &'static str = "any";
}

struct Typed<H, J>(H, PhantomData<fn(J)>);

impl<J: Job, H: Handler<J>> Erased for Typed<H, J> {
    fn start<'a>(&'a self, attempt: &'a Arc<Attempt>, cx: &mut task::Context<'_>) -> Started<'a> {
        match attempt.decode_payload() {
            Ok(job) => {
                let handler = self.0.handle(job, Context(Arc::clone(attempt)));
                poll_once(handler, attempt, cx, |output| attempt.keep_output(&output))
            }
            Err(error) => Started::Finished(outcome_of(Err(error), attempt)),
        }
    }

    fn run(&self, ctx: Context) -> BoxFuture<'_, JobResult> {
        Box::pin(async move {
            let output = self.0.handle(ctx.0.decode_payload()?, ctx.clone()).await?;
            ctx.0.keep_output(&output)
        })
    }
}

fn poll_once<'a, T: 'a>(
    mut handler: BoxFuture<'a, JobResult<T>>,
    attempt: &'a Attempt,
    cx: &mut task::Context<'_>,
    keep: impl FnOnce(T) -> JobResult + Send + 'a,
) -> Started<'a> {
    let outcome = move |result: JobResult<T>| outcome_of(result.and_then(keep), attempt);
    match handler.as_mut().poll(cx) {
        Poll::Ready(result) => Started::Finished(outcome(result)),
        Poll::Pending => Started::Running(Box::pin(handler.map(outcome))),
    }
}

pub(crate) fn outcome_of(result: JobResult, attempt: &Attempt) -> Outcome {
    if let Some(outcome) = attempt.outcome_if_unreadable(&result) {
        return outcome;
    }
    let interrupted =
        || attempt.has_reached(Interrupt::WindDown) && attempt.timed_out_after.get().is_none();
    match result {
        Ok(()) => Outcome::Done,
        Err(JobError(Cause::Undecodable(why))) => {
            Outcome::Undecodable(attempt.misfit_to_store(why))
        }
        // The unreadable value belongs to another job of its batch, or `outcome_if_unreadable` would have found it.
        Err(JobError(Cause::Unreadable(_))) => Outcome::Interrupted,
        Err(JobError(Cause::Snoozed(delay))) => Outcome::Postponed(delay),
        Err(JobError(Cause::Failed(_, Retry::Backoff))) if interrupted() => Outcome::Interrupted,
        Err(JobError(Cause::Failed(_, Retry::After(delay)))) if interrupted() => {
            Outcome::Postponed(delay)
        }
        Err(ref error @ JobError(Cause::Failed(_, retry))) => {
            Outcome::Failed(Failure::of(error), retry)
        }
        Err(error) => Outcome::Failed(Failure::of(&error), Retry::Backoff),
    }
}

#[expect(clippy::needless_pass_by_value, reason = "takes what `catch_unwind` gives")]
fn panicked(panic: Box<dyn Any + Send>) -> Outcome {
    Outcome::Failed(Failure::of(&JobError::panicked(&*panic)), Retry::Backoff)
}

pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("(no message)")
}
