//! Getting jobs into Redis.
//!
//! A job is checked and encoded (`prepared`), goes to its queue's writer, which picks a shard
//! (`queue_writer`), and shares a round trip with the other jobs for that shard (`batcher`).

mod batcher;
mod bulk;
mod bulk_error;
mod call_options;
mod import;
mod middleware;
mod prepared;
mod queue_writer;
#[cfg(feature = "testing")]
mod recorder;
mod shard_picker;

use std::{fmt, time::Duration};

use tokio::time::Instant;

use self::queue_writer::SendOptions;
#[cfg(feature = "testing")]
pub(crate) use self::recorder::Recorder;
pub(super) use self::{
    batcher::{MAX_BATCH_BYTES, MAX_BATCH_JOBS},
    prepared::{Prepared, check_delay},
    queue_writer::{QueueWriters, REFRESH_AFTER, queue_full, two_keys},
};
pub use self::{
    bulk::EnqueueAll,
    bulk_error::BulkError,
    import::{Imported, ListImport},
    middleware::{EnqueueMiddleware, Outgoing},
};
pub(crate) use self::{
    call_options::{CallOptions, option_setters},
    prepared::Role,
};
use crate::{
    client::{Boxed, Client, JobHandle},
    error::Result,
    job::Job,
    store::Confirm,
};

impl Client {
    /// Stores a job, once the returned builder is awaited.
    ///
    /// Calls made at the same time share a round trip. While Redis cannot be reached the call is
    /// retried, without storing the job twice, until the client's timeout; after that,
    /// [`Error::maybe_stored`](crate::Error::maybe_stored) says what is known.
    pub fn enqueue<J: Job>(&self, job: J) -> Enqueue<J> {
        Enqueue {
            client: self.clone(),
            options: CallOptions::of(&job),
            job,
            sending: SendOptions::of(self),
        }
    }
}

/// A job that is stored when this is awaited. Made by [`Client::enqueue`].
///
/// ```no_run
/// # #[derive(serde::Serialize, serde::Deserialize, rillwork::Job)] struct Welcome;
/// # async fn example(client: rillwork::Client) -> rillwork::Result<()> {
/// let a_minute = std::time::Duration::from_secs(60);
/// client.enqueue(Welcome).delay(a_minute).unique("ada").await?;
/// # Ok(()) }
/// ```
#[must_use = "the job is not enqueued until this is awaited"]
pub struct Enqueue<J> {
    client: Client,
    job: J,
    options: CallOptions,
    sending: SendOptions,
}

impl<J: Job> Enqueue<J> {
    option_setters!();

    /// Overrides what the client waits for before it reports the job as stored.
    pub fn confirm(mut self, confirm: Confirm) -> Self {
        self.sending.confirm = confirm;
        self
    }

    /// Waits this long for the queue's backlog to fall below its [cap](Client::set_max_backlog), in
    /// place of failing at once with [`QueueFull`](crate::ErrorKind::QueueFull).
    pub fn wait_for_room(mut self, time: Duration) -> Self {
        self.sending.wait_for_room = time;
        self
    }
}

impl<J: Job> IntoFuture for Enqueue<J> {
    type Output = Result<JobHandle<J::Output>>;
    type IntoFuture = Boxed<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { client, job, mut options, sending } = self;
        let prepared = Prepared::of(&job, &mut options, &client, Role::Direct);
        Box::pin(async move {
            let Prepared { route, staged, draft } = prepared?;
            let deadline = Instant::now() + client.timeout();
            let stored = match client.writer_for(route, deadline).await {
                Ok((writer, shard)) => {
                    writer.send(&client, shard, &mut [staged].into(), sending, deadline).await
                }
                Err(error) => Err(error),
            };
            draft.into_handle(&client, stored.as_ref(), 0)
        })
    }
}

impl<J: Job> fmt::Debug for Enqueue<J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Enqueue")
            .field("kind", &J::KIND)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
