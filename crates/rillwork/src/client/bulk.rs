//! Enqueueing many jobs, a chunk at a time.

use std::{fmt, sync::Arc};

use futures_util::future::{join, join_all};
use tokio::time::Instant;

use super::{
    Boxed, Client, IntoNewJob, JobHandle,
    new_job::Prepared,
    outbox::{MAX_BATCH_BYTES, MAX_BATCH_JOBS},
    outlet::Outlet,
};
use crate::{
    error::{Error, Result},
    job::{JobId, JobType},
    store::{Confirm, Staged},
};

/// The first chunk is small, so that Redis starts while the next is encoded.
const FIRST_CHUNK_JOBS: usize = 128;

impl Client {
    /// Stores jobs in order, once the returned builder is awaited, and gives their handles.
    ///
    /// The iterator is read a chunk at a time, and each chunk has the client's whole timeout. The
    /// call stops at the first failure, and its error says which jobs were stored. Use
    /// [`NewJob`](crate::NewJob) to mix kinds or to give jobs options.
    pub fn enqueue_all<'a, I>(&self, jobs: I) -> EnqueueAll<'a, I::Item>
    where
        I: IntoIterator<Item: IntoNewJob, IntoIter: Send + 'a>,
    {
        EnqueueAll {
            client: self.clone(),
            jobs: Box::new(jobs.into_iter()),
            confirm: self.0.confirm,
        }
    }
}

/// Jobs that are stored when this is awaited. Made by [`Client::enqueue_all`].
#[must_use = "the jobs are not enqueued until this is awaited"]
pub struct EnqueueAll<'a, J> {
    client: Client,
    jobs: Box<dyn Iterator<Item = J> + Send + 'a>,
    confirm: Confirm,
}

impl<J: IntoNewJob> EnqueueAll<'_, J> {
    /// Overrides what the client waits for before it reports a chunk as stored.
    pub fn confirm(self, confirm: Confirm) -> Self {
        Self { confirm, ..self }
    }

    fn next_chunk(&mut self, most: usize) -> Chunk {
        let mut jobs = Vec::with_capacity(self.jobs.size_hint().0.min(most));
        let mut bytes = 0;
        while jobs.len() < most && bytes < MAX_BATCH_BYTES {
            match self.jobs.next().map(|job| job.prepare(&self.client)) {
                Some(Ok(job)) => {
                    bytes += job.staged.bytes.len();
                    jobs.push(job);
                }
                Some(Err(error)) => return Chunk { jobs, end: Some(Err(error)) },
                None => return Chunk { jobs, end: Some(Ok(())) },
            }
        }
        Chunk { jobs, end: None }
    }
}

struct Chunk {
    jobs: Vec<Prepared>,
    /// Why no job follows, if none does.
    end: Option<Result<()>>,
}

impl<'a, J: IntoNewJob + 'a> IntoFuture for EnqueueAll<'a, J> {
    type Output = Result<Vec<JobHandle<J::Output>>, BulkError>;
    type IntoFuture = Boxed<'a, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            let (client, confirm) = (self.client.clone(), self.confirm);
            let mut handles = Vec::new();
            let mut chunk = self.next_chunk(FIRST_CHUNK_JOBS);
            loop {
                let Chunk { jobs, end } = chunk;
                let encode_next = async {
                    if let Some(end) = end {
                        return Err(end);
                    }
                    // Lets the connection's task write the request first.
                    tokio::task::yield_now().await;
                    Ok(self.next_chunk(MAX_BATCH_JOBS))
                };
                let (outcomes, next) = join(send(&client, jobs, confirm), encode_next).await;
                let mut outcomes = outcomes.into_iter();
                while let Some(outcome) = outcomes.next() {
                    match outcome {
                        Ok(handle) => handles.push(handle),
                        Err(error) => return Err(BulkError::new(&handles, error, outcomes)),
                    }
                }
                chunk = match next {
                    Ok(next) => next,
                    Err(Ok(())) => return Ok(handles),
                    Err(Err(error)) => return Err(BulkError::new(&handles, error, [].into_iter())),
                };
            }
        })
    }
}

/// The jobs of a chunk that go to one place.
struct Part {
    outlet: Arc<Outlet>,
    shard: Option<usize>,
    jobs: Vec<Staged>,
}

/// Gives an outcome for each job, up to and including the first that has no place to go.
async fn send<T>(
    client: &Client,
    jobs: Vec<Prepared>,
    confirm: Confirm,
) -> Vec<Result<JobHandle<T>>> {
    let deadline = Instant::now() + client.timeout();
    let (mut parts, mut places) = (Vec::<Part>::new(), Vec::with_capacity(jobs.len()));
    let mut last: Option<(&JobType, Option<u32>, usize)> = None;
    let mut refusal = None;
    for Prepared { job_type, key_hash, staged } in jobs {
        let index = match last {
            Some((seen, hash, index)) if std::ptr::eq(seen, job_type) && hash == key_hash => index,
            _ => match part_for(client, &mut parts, job_type, key_hash, deadline).await {
                Ok(index) => index,
                Err(error) => {
                    refusal = Some(Err(error));
                    break;
                }
            },
        };
        last = Some((job_type, key_hash, index));
        places.push((staged.id, index, parts[index].jobs.len()));
        parts[index].jobs.push(staged);
    }

    let mut sends = Vec::new();
    for Part { outlet, shard, jobs } in &mut parts {
        sends.push(outlet.send(client, *shard, std::mem::take(jobs).into(), confirm, deadline));
    }
    let sent = join_all(sends).await;
    let outcomes = places.into_iter().map(|(id, index, position)| {
        let stored = sent[index].as_ref().map_err(Error::clone)?;
        let entry = stored.entries.get(position).copied().flatten();
        Ok(JobHandle::new(id, parts[index].outlet.queue.clone(), stored.shard, entry))
    });
    outcomes.chain(refusal).collect()
}

async fn part_for(
    client: &Client,
    parts: &mut Vec<Part>,
    job_type: &'static JobType,
    key_hash: Option<u32>,
    deadline: Instant,
) -> Result<usize> {
    let outlet = client.0.outlets.get(job_type)?;
    let shard = outlet.shard_for(client, key_hash, deadline).await?;
    let known =
        parts.iter().position(|part| Arc::ptr_eq(&part.outlet, &outlet) && part.shard == shard);
    Ok(known.unwrap_or_else(|| {
        parts.push(Part { outlet, shard, jobs: Vec::new() });
        parts.len() - 1
    }))
}

impl<J> fmt::Debug for EnqueueAll<'_, J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EnqueueAll").field("confirm", &self.confirm).finish_non_exhaustive()
    }
}

/// Why [`Client::enqueue_all`] stopped, and which jobs it had stored by then. Jobs are named by
/// their position in the iterator, from 0, and those in neither list are surely not stored.
#[derive(Clone)]
pub struct BulkError {
    cause: Error,
    failed_at: usize,
    stored: Vec<(usize, JobId)>,
    maybe_stored: Vec<usize>,
}

impl BulkError {
    fn new<T>(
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

    /// The error of the first job that failed.
    pub fn cause(&self) -> &Error {
        &self.cause
    }

    /// The position of the first job that failed. Every job before it is stored.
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
        let any_stored = !(error.stored.is_empty() && error.maybe_stored.is_empty());
        let summary = error.summary();
        error.cause.context(summary).with_unknown_outcome(any_stored)
    }
}
