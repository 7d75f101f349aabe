//! Waiting for what a job returns.

use std::{fmt, time::Duration};

use bytes::Bytes;
use serde::de::DeserializeOwned;
use tokio::time;

use super::handle::MOST_MOVES;
use crate::{
    client::{Boxed, JobHandle},
    error::{Error, ErrorKind, Result},
    job::{DeadReason, name, time::MAX_DELAY},
    store::{Depth, Stage},
};

const LAST_LOOK: Duration = Duration::from_millis(250);

impl<T> JobHandle<T> {
    /// Waits for the job to end, once the returned builder is awaited, and gives its output.
    ///
    /// The job needs an output type, or to have been enqueued with [`track`](crate::Enqueue::track).
    /// One that has no result gives [`JobDied`](ErrorKind::JobDied),
    /// [`JobCancelled`](ErrorKind::JobCancelled), [`JobExpired`](ErrorKind::JobExpired), or after its
    /// record has gone [`UnknownJob`](ErrorKind::UnknownJob). All of a client's waiters share their
    /// connections.
    pub fn result(&self) -> AwaitResult<T> {
        AwaitResult { handle: self.clone(), timeout: None }
    }
}

/// A wait for a job's output. Made by [`JobHandle::result`].
#[must_use = "nothing is waited for until this is awaited"]
pub struct AwaitResult<T> {
    handle: JobHandle<T>,
    timeout: Option<Duration>,
}

impl<T> AwaitResult<T> {
    /// Fails with [`TimedOut`](ErrorKind::TimedOut) after this long, and leaves the job as it is.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout.min(MAX_DELAY)), ..self }
    }

    /// Waits, and gives the output as JSON text whatever its type, as
    /// [`payload_json`](crate::StoredJob::payload_json) does for a payload. A job with no output gives `null`.
    pub async fn json(self) -> Result<String> {
        let shown = self.handle.client.codecs().show_output(&self.output().await?);
        shown.map_err(|error| error.context("the job's output"))
    }

    /// Checks once more after the timeout, so that a job that has ended gives its result however short the timeout was.
    async fn last_look(&self) -> Result<Stage> {
        let look = time::timeout(LAST_LOOK, self.handle.follow(Depth::Light)).await;
        look.map_or(Ok(Stage::Waiting), |found| Ok(found?.1.stage))
    }

    async fn wait(&self) -> Result<Stage> {
        let mut job = self.handle.clone();
        for _ in 0..MOST_MOVES {
            let JobHandle { client, address, group, .. } = &job;
            match client.0.end_waiters.wait(client, address, group.as_ref()).await? {
                Some(Stage::Moved(address)) => job = job.at(*address),
                Some(stage) => return Ok(stage),
                None => return Err(job.why_unknown().await),
            }
        }
        Err(job.moved_too_often())
    }

    async fn ending(&self) -> Result<Stage> {
        let JobHandle { address, group, .. } = &self.handle;
        group.as_deref().map_or(Ok(()), name::check_group)?;
        if !address.local.is_tracked {
            return Err(Error::invalid(format!(
                "job {} keeps no result; enqueue it with `track`, or as a type that has an `output`",
                address.local.id
            )));
        }
        let Some(timeout) = self.timeout else { return self.wait().await };
        match time::timeout(timeout, self.wait()).await {
            Ok(stage) => stage,
            Err(_) => self.last_look().await,
        }
    }

    async fn output(&self) -> Result<Bytes> {
        let (kind, what) = match self.ending().await? {
            Stage::Done { output } => return Ok(output),
            Stage::Dead { reason: DeadReason::Expired, .. } => {
                (ErrorKind::JobExpired, "did not start by its deadline".to_owned())
            }
            Stage::Dead { reason, error } => {
                (ErrorKind::JobDied, format!("died ({reason}): {error}"))
            }
            Stage::Cancelled => (ErrorKind::JobCancelled, "was cancelled".to_owned()),
            Stage::Gone | Stage::NeverIssued => (
                ErrorKind::UnknownJob,
                "is unknown, or ended so long ago that its record is gone".to_owned(),
            ),
            _ => (
                ErrorKind::TimedOut,
                format!("has not ended after {:?}", self.timeout.unwrap_or_default()),
            ),
        };
        Err(Error::new(kind, format!("job {} {what}", self.handle.id())))
    }
}

impl<T: DeserializeOwned + 'static> IntoFuture for AwaitResult<T> {
    type Output = Result<T>;
    type IntoFuture = Boxed<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.handle.client.codecs().decode_output(&self.output().await?) })
    }
}

impl<T> fmt::Debug for AwaitResult<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AwaitResult")
            .field("handle", &self.handle)
            .field("timeout", &self.timeout)
            .finish()
    }
}
