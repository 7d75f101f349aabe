use std::fmt;

use crate::{
    client::JobHandle,
    error::{Error, Result},
    job::JobId,
};

/// Why [`Client::enqueue_all`](crate::Client::enqueue_all) stopped, and which jobs it had stored by then. Jobs are named by
/// their position in the iterator, from 0, and those in neither list are surely not stored.
#[derive(Clone)]
pub struct BulkError {
    cause: Error,
    failed_at: usize,
    stored: Vec<(usize, JobId)>,
    maybe_stored: Vec<usize>,
}

impl BulkError {
    pub(in crate::client) fn new<T>(
        before: &[JobHandle<T>],
        cause: Error,
        after: impl Iterator<Item = Result<JobHandle<T>>>,
    ) -> Self {
        let failed_at = before.len();
        let mut stored: Vec<_> = before.iter().map(JobHandle::id).enumerate().collect();
        let mut maybe_stored = Vec::new();
        for (position, outcome) in (failed_at..).zip([Err(cause.clone())].into_iter().chain(after))
        {
            match outcome {
                Ok(handle) => stored.push((position, handle.id())),
                Err(error) if error.maybe_stored() => maybe_stored.push(position),
                Err(_) => {}
            }
        }
        Self { cause, failed_at, stored, maybe_stored }
    }

    /// The callback has no position, so it is in neither list.
    pub(in crate::client) fn of_callback<T>(jobs: &[JobHandle<T>], cause: Error) -> Self {
        Self { maybe_stored: Vec::new(), ..Self::new(jobs, cause, [].into_iter()) }
    }

    /// The error of the first job that failed, or of a batch's callback.
    pub fn cause(&self) -> &Error {
        &self.cause
    }

    /// The position of the first job that failed. Every job before it is stored.
    ///
    /// Where a batch's callback failed, it is 0 if that was before the jobs, and their number if after.
    pub fn failed_at(&self) -> usize {
        self.failed_at
    }

    /// The position and id of each stored job.
    pub fn stored(&self) -> &[(usize, JobId)] {
        &self.stored
    }

    /// The positions of the jobs that were sent and got no answer.
    pub fn maybe_stored(&self) -> &[usize] {
        &self.maybe_stored
    }

    fn summary(&self) -> String {
        let (at, stored, maybe) = (self.failed_at, self.stored.len(), self.maybe_stored.len());
        format!("stopped at job {at}, with {stored} stored and {maybe} more that may be")
    }
}

impl fmt::Display for BulkError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.summary(), self.cause)
    }
}

impl fmt::Debug for BulkError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.cause.kind())
    }
}

impl std::error::Error for BulkError {}

impl From<BulkError> for Error {
    fn from(error: BulkError) -> Self {
        let any_stored = !(error.stored.is_empty() && error.maybe_stored.is_empty())
            || error.cause.maybe_stored();
        let summary = error.summary();
        error.cause.context(summary).with_unknown_outcome(any_stored)
    }
}
