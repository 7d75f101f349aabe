//! The cap on a queue's backlog.

use crate::{
    client::Client,
    error::{Error, Result},
};

/// Lua's numbers hold every whole number up to this.
const LARGEST_CAP: u64 = 1 << 53;

impl Client {
    /// Caps a queue's backlog, or with `None` lifts the cap. It creates the queue if need be.
    ///
    /// The backlog is what the slowest group has not finished, plus the delayed jobs. At the cap an
    /// enqueue fails with [`QueueFull`](crate::ErrorKind::QueueFull), or
    /// [waits](crate::Enqueue::wait_for_room). Retries, replays and follow-ups are never refused. Other
    /// clients that are already enqueueing obey a queue's first cap within four seconds.
    pub async fn set_max_backlog(&self, queue: &str, jobs: impl Into<Option<u64>>) -> Result<()> {
        let cap = jobs.into().map(|jobs| jobs.min(LARGEST_CAP));
        if cap == Some(0) {
            return Err(Error::invalid(
                "a cap of zero would refuse every job; `None` lifts the cap",
            ));
        }
        let layout = self.declare(queue, None).await?;
        self.store().set_backlog_cap(&layout.home, cap).await?;
        self.0.writers.expect_cap(queue);
        Ok(())
    }

    /// The [cap](Self::set_max_backlog) on a queue's backlog.
    pub async fn max_backlog(&self, queue: &str) -> Result<Option<u64>> {
        self.store().backlog_cap(&self.layout(queue, None).await?.home).await
    }
}
