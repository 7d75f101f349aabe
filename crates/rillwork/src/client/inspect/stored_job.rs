use std::{sync::Arc, time::SystemTime};

use crate::{
    client::{Client, JobHandle},
    error::{Error, ErrorKind, Result},
    job::{
        Envelope, FailedAttempt, Format, Headers, Job, JobId, Priority, Tag, WaitingFor, json, time,
    },
    store::{Address, Delivery, LocalAddress, Partition},
};

/// A job as Redis has it, whatever its type.
#[derive(Debug, Clone)]
pub struct StoredJob {
    handle: JobHandle,
    envelope: Envelope,
}

impl StoredJob {
    pub(crate) fn new(
        client: &Client,
        partition: &Partition,
        envelope: Envelope,
        delivery: Option<Delivery>,
    ) -> Self {
        let address = Address {
            partition: Arc::new(partition.clone()),
            local: LocalAddress::of(&envelope, delivery),
        };
        Self { handle: JobHandle::new(client, address), envelope }
    }

    /// The job's handle.
    pub fn handle(&self) -> &JobHandle {
        &self.handle
    }

    /// The job's id.
    pub fn id(&self) -> JobId {
        self.envelope.id
    }

    /// The job's kind, unless its entry could not be read.
    pub fn kind(&self) -> Option<&str> {
        self.envelope.kind(self.handle.queue())
    }

    /// The key that the job was enqueued with.
    pub fn key(&self) -> Option<&str> {
        self.envelope.extensions.text(Tag::KEY)
    }

    /// The tenant that the job was enqueued for.
    pub fn tenant(&self) -> Option<&str> {
        self.envelope.tenant()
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
        self.handle.shard()
    }

    /// When the job was first enqueued.
    pub fn enqueued_at(&self) -> SystemTime {
        self.envelope.enqueued_at()
    }

    /// The workflow that has started this job, as a child or as a compensation.
    pub fn parent(&self) -> Option<JobHandle> {
        self.handle.parent_in(&self.envelope)
    }

    pub(in crate::client) fn waiting_for(&self) -> Vec<WaitingFor> {
        WaitingFor::read_all(&self.envelope.extensions)
    }

    /// How many attempts have failed.
    pub fn failures(&self) -> u32 {
        self.envelope.failures
    }

    /// The first failed attempt and the latest ones, 25 at most, oldest first.
    pub fn history(&self) -> Vec<FailedAttempt> {
        FailedAttempt::read_all(&self.envelope.extensions)
    }

    /// How many of its workers had died while holding it when it was last stored, since it last ran to
    /// an outcome.
    pub fn crashes(&self) -> u32 {
        self.envelope.crashes.into()
    }

    /// Since when workers have been putting the job back, because they do not handle its kind.
    pub fn unhandled_since(&self) -> Option<SystemTime> {
        self.envelope.extensions.number(Tag::UNHANDLED_SINCE).map(time::from_unix_millis)
    }

    /// Since when workers have been putting the job back, because its payload does not fit their type.
    /// They do so only with an [`undecodable_timeout`](crate::Worker::undecodable_timeout).
    pub fn undecodable_since(&self) -> Option<SystemTime> {
        self.envelope.extensions.number(Tag::UNDECODABLE_SINCE).map(time::from_unix_millis)
    }

    /// The payload as JSON text, whatever its type. Bytes, which include UUIDs, become hexadecimal text
    /// after `0x`, and so does damaged MessagePack. A payload that should be JSON and is not becomes a
    /// string, and an entry that could not be read a list of its field names and values.
    pub fn payload_json(&self) -> String {
        json::show(&self.envelope)
    }

    /// Whether [`payload_json`](Self::payload_json), if it is enqueued, gives the handler the same value as
    /// the payload. It does not for bytes, damaged payloads, numbers that are not finite, a null inside
    /// `Some`, a `RawValue`, and map keys that JSON cannot write or tell apart.
    pub fn payload_json_is_exact(&self) -> bool {
        json::is_exact(&self.envelope)
    }

    /// The payload's bytes: MessagePack, or JSON if it was enqueued as that. For an entry that could not
    /// be read, they are a MessagePack list of its [`raw_fields`](Self::raw_fields).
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
            Some(kind) if kind == J::KIND || J::ALIASES.contains(&kind) => self.envelope.decode(),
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

pub(in crate::client) use deref_to_stored_job;
