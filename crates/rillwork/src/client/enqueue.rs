use std::{
    fmt,
    time::{Duration, SystemTime},
};

use tokio::time::Instant;

use super::{
    Boxed, Client, JobHandle,
    new_job::{CallOptions, Prepared, option_setters},
};
use crate::{
    error::Result,
    job::{Backoff, Job, time},
    store::{Confirm, Due},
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
            job,
            options: CallOptions::default(),
            confirm: self.0.confirm,
        }
    }
}

/// A job that is stored when this is awaited. Made by [`Client::enqueue`].
#[must_use = "the job is not enqueued until this is awaited"]
pub struct Enqueue<J> {
    client: Client,
    job: J,
    options: CallOptions,
    confirm: Confirm,
}

impl<J: Job> Enqueue<J> {
    option_setters!();

    /// Overrides what the client waits for before it reports the job as stored.
    pub fn confirm(self, confirm: Confirm) -> Self {
        Self { confirm, ..self }
    }
}

impl<J: Job> IntoFuture for Enqueue<J> {
    type Output = Result<JobHandle<J::Output>>;
    type IntoFuture = Boxed<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { client, job, options, confirm } = self;
        let prepared = Prepared::of(&job, &options, &client);
        Box::pin(async move {
            let Prepared { job_type, key_hash, staged } = prepared?;
            let (id, deadline) = (staged.id, Instant::now() + client.timeout());
            let outlet = client.0.outlets.get(job_type)?;
            let shard = outlet.shard_for(&client, key_hash, deadline).await?;
            let stored = outlet.send(&client, shard, [staged].into(), confirm, deadline).await?;
            let entry = stored.entries.first().copied().flatten();
            Ok(JobHandle::new(id, outlet.queue.clone(), stored.shard, entry))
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
