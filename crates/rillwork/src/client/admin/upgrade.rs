//! The format in which a queue is stored.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    client::{Boxed, Client},
    error::Result,
    job::time::MAX_DELAY,
};

impl Client {
    /// The format in which a queue is stored: 2 for a new one, and 1 for one that the first release made, until it
    /// has been [upgraded](Self::upgrade_queue) to the end.
    pub async fn queue_format(&self, queue: &str) -> Result<u32> {
        self.store().format(&self.layout(queue, None).await?).await
    }

    /// Moves a queue to the newest format, once the returned builder is awaited, and says whether anything was left
    /// to do.
    ///
    /// Upgrade every program that uses the queue first. One that knows only format 1 refuses the queue afterwards,
    /// and there is no way back. Other workers and producers may keep running, and jobs stay as they are. If the call
    /// is cut short, the queue still works, and calling again finishes it.
    ///
    /// ```no_run
    /// # async fn example(client: rillwork::Client) -> rillwork::Result<()> {
    /// for queue in client.queues().await? {
    ///     client.upgrade_queue(&queue).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub fn upgrade_queue(&self, queue: &str) -> UpgradeQueue {
        UpgradeQueue {
            client: self.clone(),
            queue: queue.to_owned(),
            timeout: Duration::from_secs(30),
        }
    }
}

/// An upgrade that begins when this is awaited. Made by [`Client::upgrade_queue`].
#[derive(Debug, Clone)]
#[must_use = "nothing is upgraded until this is awaited"]
pub struct UpgradeQueue {
    client: Client,
    queue: String,
    timeout: Duration,
}

impl UpgradeQueue {
    /// How long to wait for workers that know only format 1 to go: 30 seconds by default. It then fails with
    /// [`InUse`](crate::ErrorKind::InUse), and names them.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(MAX_DELAY), ..self }
    }
}

impl IntoFuture for UpgradeQueue {
    type Output = Result<bool>;
    type IntoFuture = Boxed<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (deadline, mut has_worked) = (Instant::now() + self.timeout, false);
            // Another pass finds any shard that was added during this one.
            loop {
                let layout = self.client.layout(&self.queue, None).await?;
                let store = self.client.store();
                if store.format(&layout).await? == 1 {
                    store.hear_from_workers(&layout.partitions, &layout.groups).await?;
                }
                if !store.upgrade(&layout.partitions, deadline).await? {
                    return Ok(has_worked);
                }
                has_worked = true;
            }
        })
    }
}
