//! Many jobs, and one that runs when they have all ended.

use std::{fmt, sync::Arc};

use crate::{
    client::{
        Boxed, BulkError, EnqueueAll, IntoNewJob, JobHandle,
        enqueue::{Prepared, Role},
    },
    error::{Error, ErrorKind, Result},
    store::Address,
};

impl<'a, J: IntoNewJob> EnqueueAll<'a, J> {
    /// Makes the jobs a batch: `callback` is enqueued, once, when each of them is done, dead or
    /// cancelled for its queue's primary group. [`Context::batch_outcome`](crate::Context::batch_outcome) tells it which
    /// failed.
    ///
    /// ```no_run
    /// # #[derive(serde::Serialize, serde::Deserialize, rillwork::Job)] struct Thumbnail(u32);
    /// # #[derive(serde::Serialize, serde::Deserialize, rillwork::Job)] struct Publish;
    /// # async fn example(client: rillwork::Client) -> rillwork::Result<()> {
    /// let batch = client.enqueue_all((0..100).map(Thumbnail)).then(Publish).await?;
    /// println!("follow it with {}", batch.callback());
    /// # Ok(()) }
    /// ```
    ///
    /// If a job cannot be stored, those before it still run, and the callback does not. If all are stored and
    /// the error's [cause](BulkError::cause) is [maybe stored](crate::Error::maybe_stored), the callback may run.
    pub fn then<C: IntoNewJob>(self, callback: C) -> EnqueueBatch<'a, J, C> {
        EnqueueBatch { jobs: self, callback }
    }
}

/// A batch that is stored when this is awaited. Made by [`EnqueueAll::then`].
#[must_use = "the jobs are not enqueued until this is awaited"]
pub struct EnqueueBatch<'a, J, C> {
    jobs: EnqueueAll<'a, J>,
    callback: C,
}

impl<'a, J: IntoNewJob + 'a, C: IntoNewJob + 'a> IntoFuture for EnqueueBatch<'a, J, C> {
    type Output = Result<Batch<J::Output, C::Output>, BulkError>;
    type IntoFuture = Boxed<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let (client, confirm, jobs) =
            (self.jobs.client.clone(), self.jobs.sending.confirm, self.jobs);
        let callback = self.callback.prepare(&client, Role::Callback);
        Box::pin(async move {
            let before_any = |error: Error| {
                BulkError::new::<()>(&[], error.with_unknown_outcome(false), [].into_iter())
            };
            let Prepared { route, staged, draft } = callback.map_err(before_any)?;
            let stored = async {
                let home = client.partition_for(route).await.map_err(before_any)?;
                let callback = JobHandle::new(
                    &client,
                    Address { partition: Arc::clone(&home), local: draft.address },
                );
                #[cfg(feature = "testing")]
                if let Some(recorder) = client.recorder() {
                    let jobs = jobs.send_as(Role::InBatch(&[])).await?;
                    recorder.enqueued.lock().push((home, staged.clone()));
                    return Ok(Batch { jobs, callback });
                }
                let name = client.store().open_batch(&home, &staged).await.map_err(before_any)?;
                let jobs = jobs.send_as(Role::InBatch(&name)).await?;
                let sealed = client
                    .store_for(confirm)
                    .seal_batch(&home, staged.id, jobs.len(), confirm)
                    .await;
                let lost = || Error::new(ErrorKind::UnknownJob, "Redis no longer has it");
                if let Err(error) = sealed.and_then(|found| found.then_some(()).ok_or_else(lost)) {
                    let error = error.context("cannot store the batch's callback");
                    return Err(BulkError::of_callback(&jobs, error));
                }
                Ok(Batch { jobs, callback })
            };
            let stored = stored.await;
            draft.report(stored.as_ref().map(|_| staged.id).map_err(BulkError::cause));
            stored
        })
    }
}

impl<J, C> fmt::Debug for EnqueueBatch<'_, J, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EnqueueBatch").field("jobs", &self.jobs).finish_non_exhaustive()
    }
}

/// A batch that has been stored. `T` is its jobs' output, and `C` its callback's.
pub struct Batch<T = (), C = ()> {
    jobs: Vec<JobHandle<T>>,
    callback: JobHandle<C>,
}

impl<T, C> Batch<T, C> {
    /// The jobs, in the order given.
    pub fn jobs(&self) -> &[JobHandle<T>] {
        &self.jobs
    }

    /// The callback. Until the jobs have ended it is [blocked](crate::JobState::Blocked).
    pub fn callback(&self) -> &JobHandle<C> {
        &self.callback
    }
}

impl<T, C> fmt::Debug for Batch<T, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("jobs", &self.jobs.len())
            .field("callback", &self.callback)
            .finish()
    }
}
