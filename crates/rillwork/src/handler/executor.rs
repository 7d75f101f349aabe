//! Decodes a job, and runs its handler to an outcome. A handler that finishes in its first poll
//! costs no timer and no task.

use std::{
    any::Any,
    error::Error as StdError,
    marker::PhantomData,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    task::{self, Poll},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::time::{self, Instant};
use tracing::{Instrument, Span};

use super::{Attempt, Context, Handler, Interrupt, JobError, JobResult, job_error::Cause};
use crate::job::{Job, JobOptions, payload, time::MAX_DELAY};

/// How long a handler has to wind down after its lease is found lost.
const LOST_LEASE_GRACE: Duration = Duration::from_secs(1);
/// Sources may form a cycle.
const MOST_SOURCES: usize = 16;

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
    /// With the messages of the error and its sources.
    Failed(Vec<String>, Retry),
    /// To run again after this long, at no cost.
    Postponed(Duration),
    /// Cut short by the worker, at no cost.
    Interrupted,
    Undecodable(String),
}

pub(crate) enum Started<'a> {
    Finished(Outcome),
    Running(BoxFuture<'a, Outcome>),
}

/// A handler without its types.
pub(crate) struct Executor {
    handler: Box<dyn Erased>,
    pub(crate) options: JobOptions,
}

impl Executor {
    pub(crate) fn new<J: Job>(handler: impl Handler<J>) -> Self {
        Self { handler: Box::new(Typed(handler, PhantomData)), options: J::OPTIONS }
    }

    /// Polls the handler once.
    pub(crate) fn start<'a>(
        &'a self,
        attempt: &'a Arc<Attempt>,
        started_at: Instant,
        cx: &mut task::Context<'_>,
    ) -> Started<'a> {
        let span = span(attempt);
        let first_poll = || span.in_scope(|| self.handler.start(attempt, cx));
        match catch_unwind(AssertUnwindSafe(first_poll)) {
            Ok(Started::Running(handler)) => {
                let timeout =
                    self.options.overridden_by(&attempt.job.extensions).timeout.min(MAX_DELAY);
                let watched = watch(handler, attempt, started_at, timeout).instrument(span);
                // This also covers a panic while the handler is dropped.
                let guarded = AssertUnwindSafe(watched).catch_unwind();
                Started::Running(Box::pin(guarded.map(|outcome| outcome.unwrap_or_else(panicked))))
            }
            Ok(finished) => finished,
            Err(panic) => Started::Finished(panicked(panic)),
        }
    }
}

fn span(attempt: &Attempt) -> Span {
    tracing::info_span!(
        "job",
        id = %attempt.job.id,
        kind = attempt.kind(),
        queue = &*attempt.site.queue,
        attempt = attempt.number(),
    )
}

async fn watch(
    mut handler: BoxFuture<'_, Outcome>,
    attempt: &Attempt,
    started_at: Instant,
    timeout: Duration,
) -> Outcome {
    let stopped = async {
        attempt.reached(Interrupt::LeaseLost).await;
        let _ = time::timeout(LOST_LEASE_GRACE, attempt.reached(Interrupt::Stop)).await;
    };
    let outcome = tokio::select! {
        biased;
        outcome = &mut handler => outcome,
        () = stopped => Outcome::Interrupted,
        () = time::sleep_until(started_at + timeout) => {
            // For the tasks and threads that the handler has given its context.
            attempt.interrupt(Interrupt::Stop);
            Outcome::Failed(vec![format!("the attempt timed out after {timeout:?}")], Retry::Backoff)
        }
    };
    drop(handler);
    outcome
}

trait Erased: Send + Sync {
    fn start<'a>(&'a self, attempt: &'a Arc<Attempt>, cx: &mut task::Context<'_>) -> Started<'a>;
}

struct Typed<H, J>(H, PhantomData<fn(J)>);

impl<J: Job, H: Handler<J>> Erased for Typed<H, J> {
    fn start<'a>(&'a self, attempt: &'a Arc<Attempt>, cx: &mut task::Context<'_>) -> Started<'a> {
        let job = match payload::decode(&attempt.job.payload) {
            Ok(job) => job,
            Err(error) => return Started::Finished(Outcome::Undecodable(error.to_string())),
        };
        let mut handler = self.0.handle(job, Context(Arc::clone(attempt)));
        match handler.as_mut().poll(cx) {
            Poll::Ready(result) => Started::Finished(outcome_of(result, attempt)),
            Poll::Pending => {
                Started::Running(Box::pin(handler.map(|result| outcome_of(result, attempt))))
            }
        }
    }
}

fn outcome_of<T>(result: JobResult<T>, attempt: &Attempt) -> Outcome {
    let interrupted = || attempt.has_reached(Interrupt::Shutdown);
    match result {
        Ok(_) => Outcome::Done,
        Err(JobError(Cause::Snoozed(delay))) => Outcome::Postponed(delay),
        Err(JobError(Cause::Failed(_, Retry::Backoff))) if interrupted() => Outcome::Interrupted,
        Err(JobError(Cause::Failed(_, Retry::After(delay)))) if interrupted() => {
            Outcome::Postponed(delay)
        }
        Err(JobError(Cause::Failed(error, retry))) => {
            let first: &(dyn StdError + 'static) = &*error;
            let chain = std::iter::successors(Some(first), |&error| error.source());
            Outcome::Failed(chain.take(MOST_SOURCES).map(ToString::to_string).collect(), retry)
        }
    }
}

#[expect(clippy::needless_pass_by_value, reason = "takes what `catch_unwind` gives")]
fn panicked(panic: Box<dyn Any + Send>) -> Outcome {
    Outcome::Failed(
        vec![format!("the handler panicked: {}", panic_message(&*panic))],
        Retry::Backoff,
    )
}

pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("(no message)")
}
