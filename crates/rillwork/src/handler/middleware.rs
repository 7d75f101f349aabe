//! Code around every handler.

use std::{fmt, sync::Arc};

use async_trait::async_trait;

use super::{Context, JobResult, executor::Erased};

/// Runs around every attempt of a worker. Add it with [`Worker::middleware`](crate::Worker::middleware).
/// An async function or closure that takes a [`Context`] and a [`Next`] is one.
///
/// ```
/// use rillwork::{Context, JobResult, Next};
///
/// async fn timed(ctx: Context, next: Next) -> JobResult {
///     let start = std::time::Instant::now();
///     let outcome = next.run().await;
///     println!("{} took {:?}", ctx.kind(), start.elapsed());
///     outcome
/// }
///
/// let worker = rillwork::Worker::new("mailers").middleware(timed);
/// ```
#[async_trait]
pub trait Middleware: Send + Sync + 'static {
    /// What this returns is the attempt's outcome. The job's timeout covers it too.
    async fn around(&self, ctx: Context, next: Next) -> JobResult;
}

#[async_trait]
#[diagnostic::do_not_recommend]
impl<F, Fut> Middleware for F
where
    F: Fn(Context, Next) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = JobResult> + Send,
{
    async fn around(&self, ctx: Context, next: Next) -> JobResult {
        self(ctx, next).await
    }
}

/// The rest of the middleware, and then the handler.
#[must_use = "the handler does not run unless `run` is awaited"]
pub struct Next {
    pub(super) ctx: Context,
    pub(super) handler: Arc<dyn Erased>,
    pub(super) chain: Arc<[Arc<dyn Middleware>]>,
    pub(super) position: usize,
}

impl Next {
    /// Runs them. The handler's output is kept aside, and stored if the attempt succeeds.
    pub async fn run(self) -> JobResult {
        match self.chain.get(self.position).cloned() {
            Some(middleware) => {
                middleware
                    .around(self.ctx.clone(), Self { position: self.position + 1, ..self })
                    .await
            }
            None => self.handler.run(self.ctx).await,
        }
    }
}

impl fmt::Debug for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").field("ctx", &self.ctx).finish_non_exhaustive()
    }
}
