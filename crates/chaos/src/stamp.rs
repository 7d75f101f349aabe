//! Middleware on both sides: every job is enqueued with a header, and must still have it when it runs.

use std::error::Error;

use rillwork::{Context, EnqueueMiddleware, JobResult, Next, Outgoing};

const HEADER: &str = "stamp";
const VALUE: &str = "chaos";

pub(crate) struct Stamp;

impl EnqueueMiddleware for Stamp {
    fn before(&self, job: &mut Outgoing) -> Result<(), Box<dyn Error + Send + Sync>> {
        job.set_header(HEADER, VALUE);
        Ok(())
    }
}

pub(crate) async fn check(ctx: Context, next: Next) -> JobResult {
    inspect(&ctx);
    next.run().await
}

pub(crate) fn inspect(ctx: &Context) {
    if ctx.header(HEADER) != Some(VALUE) {
        // This fails the run, as does anything that a worker prints to standard error.
        eprintln!("job {} has lost its header", ctx.id());
    }
}
