use std::{
    borrow::Cow,
    fmt,
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use bytes::Bytes;

use crate::{
    client::{Client, JobHandle},
    error::{Error, ErrorKind, Result},
    job::{
        Envelope, FailedAttempt, Format, Headers, Job, JobId, PastRun, Plain, Priority, Tag, Tags,
        WaitingFor, json, time,
    },
    store::{Address, Delivery, LocalAddress, Partition},
};

/// A job as Redis has it, whatever its type. Its payload is read with the client's [codecs](crate::Codec).
#[derive(Debug, Clone)]
pub struct StoredJob {
    handle: JobHandle,
    envelope: Envelope,
    /// A cache that only `payload` fills, since it returns a borrow. If every read did, a page of compressed jobs could
    /// grow many times over.
    decoded: DecodedPayload,
}

#[derive(Clone, Default)]
struct DecodedPayload(OnceLock<Bytes>);

impl fmt::Debug for DecodedPayload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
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
        Self {
            handle: JobHandle::new(client, address),
            envelope,
            decoded: DecodedPayload::default(),
        }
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

    /// The [tags](crate::Enqueue::tag) that the job was enqueued with.
    pub fn tags(&self) -> impl Iterator<Item = &str> {
        Tags::read(&self.envelope.extensions)
    }

    pub(in crate::client) fn envelope(&self) -> &Envelope {
        &self.envelope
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

    /// The first failed attempt and the latest ones, 25 at most, oldest first. Those from before a replay
    /// are in [`past_runs`](Self::past_runs).
    pub fn history(&self) -> Vec<FailedAttempt> {
        FailedAttempt::read_all(&self.envelope.extensions)
    }

    /// What came before each of its replays: the first such run and the latest ones, 8 at most, oldest first.
    pub fn past_runs(&self) -> Vec<PastRun> {
        PastRun::read_all(&self.envelope.extensions)
    }

    /// How many workers have died while holding the job since it last ran to an outcome. The count is from when the job
    /// was last stored.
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

    /// Since when workers have been putting the job back, because they lack a codec or a key for its payload, or for
    /// a step, a signal or a child's output.
    pub fn codec_missing_since(&self) -> Option<SystemTime> {
        self.envelope.extensions.number(Tag::CODEC_MISSING_SINCE).map(time::from_unix_millis)
    }

    /// The id of the key with which the payload is encrypted, whether or not the client has it.
    pub fn encryption_key_id(&self) -> Option<String> {
        self.handle.client.codecs().key_id(self.coded_payload()?)
    }

    /// The payload as it is stored, if a codec has changed it. [`NewJob::coded`](crate::NewJob::coded) takes that.
    #[doc(hidden)]
    pub fn coded_payload(&self) -> Option<&[u8]> {
        (self.envelope.format == Format::Coded).then_some(&self.envelope.payload)
    }

    /// The payload's size before any codec. It fails with [`MissingCodec`](ErrorKind::MissingCodec) or
    /// [`Damaged`](ErrorKind::Damaged) if the client's codecs cannot read the payload.
    pub fn payload_size(&self) -> Result<usize> {
        Ok(self.plain()?.bytes.len())
    }

    fn plain(&self) -> Result<Plain<'_>> {
        self.handle.client.codecs().decode(self.envelope.format, &self.envelope.payload)
    }

    fn with_plain_payload(&self) -> Result<Cow<'_, Envelope>> {
        let Plain { format, bytes, .. } = self.plain()?;
        Ok(match bytes {
            Cow::Borrowed(_) => Cow::Borrowed(&self.envelope),
            Cow::Owned(bytes) => Cow::Owned(Envelope::new(self.id(), format, bytes.into())),
        })
    }

    /// The payload as JSON text, whatever its type. Bytes, which include UUIDs, become hexadecimal text
    /// after `0x`, and so does damaged MessagePack. A payload that should be JSON and is not becomes a
    /// string, and an entry that could not be read a list of its field names and values. One that the
    /// client's codecs [cannot read](Self::payload_size) becomes a string that says why.
    pub fn payload_json(&self) -> String {
        match self.with_plain_payload() {
            Ok(job) => json::show(&job),
            Err(error) => serde_json::Value::from(format!("({error})")).to_string(),
        }
    }

    /// Whether [`payload_json`](Self::payload_json), if it is enqueued, gives the handler the same value as the
    /// payload. It is false for bytes, damaged payloads, numbers that are not finite, a null inside `Some`, a
    /// `RawValue`, and map keys that JSON cannot write or tell apart.
    pub fn payload_json_is_exact(&self) -> bool {
        self.with_plain_payload().is_ok_and(|job| json::is_exact(&job))
    }

    /// The payload's bytes: MessagePack, or JSON if it was enqueued as that. For an entry that could not
    /// be read, they are a MessagePack list of its [`raw_fields`](Self::raw_fields). If the client's codecs
    /// cannot read them, they are as the codecs stored them.
    pub fn payload(&self) -> &[u8] {
        if self.envelope.format != Format::Coded {
            return &self.envelope.payload;
        }
        self.decoded.0.get_or_init(|| {
            self.with_plain_payload().as_deref().unwrap_or(&self.envelope).payload.clone()
        })
    }

    /// The names and values, in turn, of an entry that could not be read.
    pub fn raw_fields(&self) -> Option<Vec<Vec<u8>>> {
        let fields = || self.envelope.wrapped_fields().into_iter().map(Vec::from).collect();
        (self.envelope.format == Format::Wrapped).then(fields)
    }

    /// Decodes the payload as any type, whatever the job's kind.
    pub fn payload_as<P: serde::de::DeserializeOwned>(&self) -> Result<P> {
        self.plain()?.decode()
    }

    /// Decodes the payload, if the job is of this type's kind or one of its aliases.
    pub fn decode<J: Job>(&self) -> Result<J> {
        match self.kind() {
            Some(kind) if kind == J::KIND || J::ALIASES.contains(&kind) => self.plain()?.decode(),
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
