use std::fmt;

use crate::{
    client::{Client, JobHandle},
    error::{Error, Result},
    job::JobId,
    store::Address,
};

/// Why [`Client::enqueue_all`](crate::Client::enqueue_all) stopped, and which jobs it had stored by then. Jobs are named by
/// their position in the iterator, from 0, and those in neither list are surely not stored.
#[derive(Clone)]
pub struct BulkError {
    cause: Error,
    failed_at: usize,
    stored: Vec<(usize, JobId)>,
    /// The address of each stored job, and whether it is a duplicate.
    addresses: Vec<(Address, bool)>,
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
        let address = |handle: &JobHandle<T>| (handle.address.clone(), handle.is_duplicate());
        let mut addresses: Vec<_> = before.iter().map(address).collect();
        let mut maybe_stored = Vec::new();
        for (position, outcome) in (failed_at..).zip([Err(cause.clone())].into_iter().chain(after))
        {
            match outcome {
                Ok(handle) => {
                    stored.push((position, handle.id()));
                    addresses.push(address(&handle));
                }
                Err(error) if error.maybe_stored() => maybe_stored.push(position),
                Err(_) => {}
            }
        }
        Self { cause, failed_at, stored, addresses, maybe_stored }
    }

    /// Adds the outcomes to the handles, up to the first failure.
    pub(super) fn gather<T>(
        handles: &mut Vec<JobHandle<T>>,
        outcomes: Vec<Result<JobHandle<T>>>,
    ) -> Result<(), Self> {
        let mut outcomes = outcomes.into_iter();
        while let Some(outcome) = outcomes.next() {
            match outcome {
                Ok(handle) => handles.push(handle),
                Err(error) => return Err(Self::new(handles, error, outcomes)),
            }
        }
        Ok(())
    }

    /// The error of a call that has sent no job. An earlier call may have stored the first `in_doubt` jobs.
    pub(super) fn before_sending(failed_at: usize, cause: Error, in_doubt: usize) -> Self {
        let maybe_stored = (0..in_doubt).collect();
        Self { cause, failed_at, stored: Vec::new(), addresses: Vec::new(), maybe_stored }
    }

    /// The error for a batch's callback, which has no position and so is in neither list.
    pub(in crate::client) fn of_callback<T>(jobs: &[JobHandle<T>], cause: Error) -> Self {
        Self { maybe_stored: Vec::new(), ..Self::new(jobs, cause, [].into_iter()) }
    }

    /// The error of the first job that failed, or of a batch's callback.
    pub fn cause(&self) -> &Error {
        &self.cause
    }

    /// The position of the first job that failed. Every job before it is stored, unless the call
    /// [checks first](crate::EnqueueAll::checked) and got no further than that.
    ///
    /// If a batch's callback failed before the jobs were sent, this is 0. If it failed afterwards, this is the number
    /// of jobs.
    pub fn failed_at(&self) -> usize {
        self.failed_at
    }

    /// The position and id of each stored job.
    pub fn stored(&self) -> &[(usize, JobId)] {
        &self.stored
    }

    /// The position and handle of each stored job, for the client that made the call.
    #[doc(hidden)]
    pub fn handles<T>(&self, client: &Client) -> Vec<(usize, JobHandle<T>)> {
        let each = self.stored.iter().zip(&self.addresses);
        each.map(|((position, _), (address, is_duplicate))| {
            (*position, JobHandle::new(client, address.clone()).duplicate(*is_duplicate))
        })
        .collect()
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
