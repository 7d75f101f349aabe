//! Waiting for what a job returns.

use std::{fmt, time::Duration};

use serde::de::DeserializeOwned;
use tokio::time::{self, Instant};

use crate::{
    client::{Boxed, JobHandle},
    error::{Error, ErrorKind, Result},
    job::{DeadReason, name, payload, time::MAX_DELAY},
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

    /// However short the timeout was, a job that has ended gives its result.
    async fn last_look(&self) -> Result<Option<Stage>> {
        let JobHandle { client, address, group, .. } = &self.handle;
        let (group_on_shard, jobs) =
            ((&*address.partition, group.as_deref()), [(address.local, Depth::Light)]);
        let Ok(standings) =
            time::timeout(LAST_LOOK, client.store().standings(group_on_shard, &jobs)).await
        else {
            return Ok(Some(Stage::Waiting));
        };
        Ok(standings?.and_then(|mut all| all.pop()).map(|standing| standing.stage))
    }

    async fn ending(&self) -> Result<Stage> {
        let JobHandle { client, address, group, .. } = &self.handle;
        group.as_deref().map_or(Ok(()), name::check_group)?;
        if !address.local.is_tracked {
            return Err(Error::invalid(format!(
                "job {} keeps no result; give its type an `output`, or enqueue it with `track`",
                address.local.id
            )));
        }
        let end = Instant::now() + self.timeout.unwrap_or(MAX_DELAY);
        let waiting = client.0.end_waiters.wait(client, address, group.as_ref());
        let stage = match time::timeout_at(end, waiting).await {
            Ok(stage) => stage?,
            Err(_) => self.last_look().await?,
        };
        match stage {
            Some(stage) => Ok(stage),
            None => Err(self.handle.why_unknown().await),
        }
    }
}

impl<T: DeserializeOwned + 'static> IntoFuture for AwaitResult<T> {
    type Output = Result<T>;
    type IntoFuture = Boxed<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (kind, what) = match self.ending().await? {
                Stage::Done { output } => return payload::decode_output(&output),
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
        })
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
