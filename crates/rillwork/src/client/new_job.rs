//! Jobs of any kind, with options of their own. Enqueues, batches and schedules all take them.

use std::fmt;

use serde::Serialize;

use super::{
    Client,
    enqueue::{CallOptions, Prepared, Role, option_setters},
};
use crate::{
    error::Result,
    job::{Codecs, Format, Job, JobKind, JobType, json, payload},
};

type Encoder = Box<dyn FnOnce(Vec<u8>, usize) -> Result<Vec<u8>> + Send>;

/// A job of any kind with options of its own, for [`Client::enqueue_all`], a follow-up or a schedule.
///
/// ```no_run
/// # #[derive(serde::Serialize, serde::Deserialize, rillwork::Job)] struct Welcome;
/// # #[derive(serde::Serialize, serde::Deserialize, rillwork::Job)] struct Reminder;
/// # async fn example(client: rillwork::Client) -> rillwork::Result<()> {
/// use rillwork::NewJob;
///
/// let a_day = std::time::Duration::from_secs(24 * 3600);
/// client.enqueue_all([NewJob::new(Welcome), NewJob::new(Reminder).delay(a_day)]).await?;
/// # Ok(()) }
/// ```
#[must_use]
pub struct NewJob {
    job_type: &'static JobType,
    encoder: Encoder,
    options: CallOptions,
}

impl NewJob {
    /// Wraps a job, which starts with its type's options.
    pub fn new<J: Job>(job: J) -> Self {
        Self {
            job_type: JobType::of::<J>(),
            options: CallOptions::of(&job),
            encoder: Box::new(move |bytes, limit| payload::append(bytes, &job, limit)),
        }
    }

    /// A job of a kind that is known only at run time, with that kind's options.
    pub fn of_kind(kind: JobKind, payload: impl Serialize + Send + 'static) -> Self {
        Self {
            job_type: kind.0,
            options: CallOptions::of_type(&kind.0.options),
            encoder: Box::new(move |bytes, limit| {
                payload::append_unchecked(bytes, &payload, limit)
            }),
        }
    }

    /// A job whose type this program does not have, as JSON text. The text is checked when the job is
    /// enqueued. The options that its type gives to an enqueue, such as a priority, are not applied.
    ///
    /// A process can use 10,000 pairs of queue and kind in this way.
    pub fn json(queue: &str, kind: &str, payload: impl Into<Vec<u8>>) -> Result<Self> {
        let payload = payload.into();
        Ok(Self {
            job_type: JobType::named(queue, kind, Format::Json)?,
            options: CallOptions::default(),
            encoder: Box::new(move |bytes, limit| json::append(bytes, &payload, limit)),
        })
    }

    /// Like [`json`](Self::json) for MessagePack, such as a [stored payload](crate::StoredJob::payload).
    /// Bytes that are not one whole value are refused at once.
    pub fn message_pack(queue: &str, kind: &str, payload: impl Into<Vec<u8>>) -> Result<Self> {
        let payload = payload.into();
        payload::check_encoded(&payload)?;
        Ok(Self {
            job_type: JobType::named(queue, kind, Format::MessagePack)?,
            options: CallOptions::default(),
            encoder: Box::new(move |bytes, limit| payload::append_encoded(&bytes, &payload, limit)),
        })
    }

    /// Like [`json`](Self::json) for a [payload that a codec has made](crate::StoredJob::coded_payload). It is stored as
    /// it is, unless the client has [codecs](crate::ClientBuilder::codec) and can read it: then it goes through those.
    #[doc(hidden)]
    pub fn coded(queue: &str, kind: &str, payload: impl Into<Vec<u8>>) -> Result<Self> {
        let payload = payload.into();
        Codecs::check_coded(&payload)?;
        Ok(Self {
            job_type: JobType::named(queue, kind, Format::Coded)?,
            options: CallOptions::default(),
            encoder: Box::new(move |bytes, limit| payload::append_encoded(&bytes, &payload, limit)),
        })
    }

    option_setters!();

    pub(crate) fn queue(&self) -> &'static str {
        self.job_type.queue()
    }

    pub(crate) fn options_mut(&mut self) -> &mut CallOptions {
        &mut self.options
    }
}

impl fmt::Debug for NewJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NewJob")
            .field("kind", &self.job_type.kind)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

/// A [`Job`] or a [`NewJob`], for the calls that take either. It is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a job",
    note = "add `#[derive(Serialize, Deserialize, Job)]` to the type, and pass jobs by value"
)]
pub trait IntoNewJob: Prepare + Send {
    /// The output of the job's handler, where the type tells it.
    type Output: 'static;

    /// Converts the job to a `NewJob`, on which options can be set.
    fn into_new_job(self) -> NewJob;
}

impl<J: Job> IntoNewJob for J {
    type Output = J::Output;

    fn into_new_job(self) -> NewJob {
        NewJob::new(self)
    }
}

impl IntoNewJob for NewJob {
    type Output = ();

    fn into_new_job(self) -> NewJob {
        self
    }
}

/// Not exported, which seals [`IntoNewJob`].
pub trait Prepare {
    fn prepare(self, client: &Client, role: Role<'_>) -> Result<Prepared>;
}

impl<J: Job> Prepare for J {
    fn prepare(self, client: &Client, role: Role<'_>) -> Result<Prepared> {
        Prepared::of(&self, &mut CallOptions::of(&self), client, role)
    }
}

impl Prepare for NewJob {
    fn prepare(mut self, client: &Client, role: Role<'_>) -> Result<Prepared> {
        Prepared::new(self.job_type, &mut self.options, client, role, self.encoder)
    }
}
