use std::{fmt, time::Duration};

use tokio::time::Instant;

use super::{
    Boxed, Client, IntoNewJob, JobHandle,
    call_options::{CallOptions, option_setters},
    outlet::Sending,
    prepared::{Prepared, Role},
};
use crate::{
    error::Result,
    job::{Job, JobId},
    store::{Confirm, FollowUp},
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
            sending: Sending::of(self),
        }
    }

    /// Encodes a job and picks its partition, so that another job's completion can enqueue it.
    pub(crate) async fn stage(&self, job: impl IntoNewJob) -> Result<(JobId, FollowUp)> {
        let Prepared { route, staged, ticket } = job.prepare(self, Role::FollowUp)?;
        let target = self.partition_for(route).await;
        ticket.close(target.as_ref().map(|_| staged.id));
        let target = target?;
        #[cfg(feature = "testing")]
        if let Some(recorder) = self.recorder() {
            recorder.staged.lock().insert(staged.id, (target.clone(), staged.clone()));
        }
        Ok((staged.id, FollowUp::new(&target, &staged)))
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
    sending: Sending,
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
            let Prepared { route, staged, ticket } = prepared?;
            let deadline = Instant::now() + client.timeout();
            let stored = match client.outlet_for(route, deadline).await {
                Ok((outlet, shard)) => {
                    outlet.send(&client, shard, &mut [staged].into(), sending, deadline).await
                }
                Err(error) => Err(error),
            };
            ticket.redeem(&client, stored.as_ref(), 0)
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
