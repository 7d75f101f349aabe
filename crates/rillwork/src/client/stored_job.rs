use std::{sync::Arc, time::SystemTime};

use crate::{
    error::{Error, ErrorKind, Result},
    job::{Envelope, FailedAttempt, Format, Headers, Job, JobId, Priority, Tag, payload},
    store::Partition,
};

/// A job as Redis has it, whatever its type.
#[derive(Debug, Clone)]
pub struct StoredJob {
    queue: Arc<str>,
    shard: usize,
    pub(super) envelope: Envelope,
}

impl StoredJob {
    pub(crate) fn new(partition: &Partition, envelope: Envelope) -> Self {
        Self { queue: Arc::clone(&partition.queue), shard: partition.shard, envelope }
    }

    /// The job's id.
    pub fn id(&self) -> JobId {
        self.envelope.id
    }

    /// The job's kind, unless its entry could not be read.
    pub fn kind(&self) -> Option<&str> {
        self.envelope.kind(&self.queue)
    }

    /// The key that the job was enqueued with.
    pub fn key(&self) -> Option<&str> {
        self.envelope.extensions.text(Tag::KEY)
    }

    /// The job's priority.
    pub fn priority(&self) -> Priority {
        self.envelope.priority
    }

    /// The job's headers, as names and values.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        Headers::read(&self.envelope.extensions)
    }

    /// The shard that has the job, from 0.
    pub fn shard(&self) -> usize {
        self.shard
    }

    /// When the job was first enqueued.
    pub fn enqueued_at(&self) -> SystemTime {
        self.id().enqueued_at()
    }

    /// How many attempts have failed.
    pub fn failures(&self) -> u32 {
        self.envelope.failures
    }

    /// The first failed attempt and the latest ones, 25 at most, oldest first.
    pub fn history(&self) -> Vec<FailedAttempt> {
        FailedAttempt::read_all(&self.envelope.extensions)
    }

    /// The payload's MessagePack bytes. For an entry that could not be read, they are a list of its
    /// [`raw_fields`](Self::raw_fields).
    pub fn payload(&self) -> &[u8] {
        &self.envelope.payload
    }

    /// The names and values, in turn, of an entry that could not be read.
    pub fn raw_fields(&self) -> Option<Vec<Vec<u8>>> {
        let fields = || self.envelope.wrapped_fields().into_iter().map(Vec::from).collect();
        (self.envelope.format == Format::Wrapped).then(fields)
    }

    /// Decodes the payload, if the job is of this type's kind or one of its aliases.
    pub fn decode<J: Job>(&self) -> Result<J> {
        match self.kind() {
            Some(kind) if kind == J::KIND || J::ALIASES.contains(&kind) => {
                payload::decode(self.payload())
            }
            kind => {
                let message =
                    format!("the job's kind is {:?}, not {:?}", kind.unwrap_or(""), J::KIND);
                Err(Error::new(ErrorKind::Decode, message))
            }
        }
    }
}

/// Lets a type that has a `job: StoredJob` be used as that job.
macro_rules! deref_to_stored_job {
    ($owner:ty) => {
        impl std::ops::Deref for $owner {
            type Target = StoredJob;

            fn deref(&self) -> &StoredJob {
                &self.job
            }
        }
    };
}

pub(super) use deref_to_stored_job;
