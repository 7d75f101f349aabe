use std::{fmt, marker::PhantomData, sync::Arc};

use crate::job::{EntryId, JobId};

/// A job that has been stored. `T` is the job's output.
pub struct JobHandle<T = ()> {
    id: JobId,
    queue: Arc<str>,
    shard: usize,
    entry: Option<EntryId>,
    output: PhantomData<fn() -> T>,
}

impl<T> JobHandle<T> {
    pub(super) fn new(id: JobId, queue: Arc<str>, shard: usize, entry: Option<EntryId>) -> Self {
        Self { id, queue, shard, entry, output: PhantomData }
    }

    /// The job's id, which it keeps through retries and replays.
    pub fn id(&self) -> JobId {
        self.id
    }

    /// The job's queue.
    pub fn queue(&self) -> &str {
        &self.queue
    }

    /// The shard that has the job, from 0.
    pub fn shard(&self) -> usize {
        self.shard
    }

    /// The id of the job's stream entry, as redis-cli shows it. A delayed job has none yet.
    pub fn entry_id(&self) -> Option<String> {
        self.entry.map(|entry| entry.to_string())
    }
}

impl<T> Clone for JobHandle<T> {
    fn clone(&self) -> Self {
        Self::new(self.id, Arc::clone(&self.queue), self.shard, self.entry)
    }
}

impl<T> fmt::Debug for JobHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobHandle")
            .field("id", &self.id)
            .field("queue", &self.queue)
            .field("shard", &self.shard)
            .finish_non_exhaustive()
    }
}
