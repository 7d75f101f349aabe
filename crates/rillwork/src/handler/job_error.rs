use std::{error::Error as StdError, fmt, iter::repeat_with, sync::Arc, time::Duration};

use super::executor::Retry;

type Source = Box<dyn StdError + Send + Sync>;

/// What a handler returns.
pub type JobResult<T = ()> = Result<T, JobError>;

/// Why an attempt did not succeed.
///
/// `?` makes one from any error or string, and the job is then retried by its backoff. That
/// conversion is why this type cannot itself implement [`std::error::Error`].
///
/// ```
/// use rillwork::{JobError, JobResult};
/// use std::time::Duration;
///
/// fn check(status: u16) -> JobResult {
///     match status {
///         200 => Ok(()),
///         202 => Err(JobError::snooze(Duration::from_secs(5))),
///         404 => Err(JobError::permanent("no such customer")),
///         429 => Err(JobError::retry_after(Duration::from_secs(60), "rate limited")),
///         _ => Err(format!("status {status}").into()),
///     }
/// }
/// ```
#[derive(Debug)]
pub struct JobError(pub(super) Cause);

#[derive(Debug)]
pub(super) enum Cause {
    Failed(Source, Retry),
    Snoozed(Duration),
    /// The payload does not fit the job's type.
    Undecodable(String),
}

impl JobError {
    /// Makes the job a dead letter at once, since no retry would help.
    pub fn permanent(error: impl Into<Source>) -> Self {
        Self(Cause::Failed(error.into(), Retry::Never))
    }

    /// A failed attempt that is retried after `delay`, in place of the backoff.
    pub fn retry_after(delay: Duration, error: impl Into<Source>) -> Self {
        Self(Cause::Failed(error.into(), Retry::After(delay)))
    }

    /// Runs the job again after `delay`. This is no failure, and costs no attempt.
    pub fn snooze(delay: Duration) -> Self {
        Self(Cause::Snoozed(delay))
    }

    /// The same error for any number of jobs.
    pub(super) fn copies(self) -> Box<dyn Iterator<Item = Self>> {
        match self.0 {
            Cause::Failed(error, retry) => {
                let shared = Arc::<dyn StdError + Send + Sync>::from(error);
                Box::new(repeat_with(move || {
                    Self(Cause::Failed(Box::new(Arc::clone(&shared)), retry))
                }))
            }
            Cause::Snoozed(delay) => Box::new(repeat_with(move || Self::snooze(delay))),
            Cause::Undecodable(why) => {
                Box::new(repeat_with(move || Self(Cause::Undecodable(why.clone()))))
            }
        }
    }
}

impl<E: Into<Source>> From<E> for JobError {
    fn from(error: E) -> Self {
        Self(Cause::Failed(error.into(), Retry::Backoff))
    }
}

impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Cause::Failed(error, _) => error.fmt(f),
            Cause::Undecodable(why) => f.write_str(why),
            Cause::Snoozed(delay) => write!(f, "snoozed for {delay:?}"),
        }
    }
}
