//! A job on its way in: its options, and its encoding.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use super::Client;
use crate::{
    error::{Error, Result},
    job::{
        Backoff, Envelope, Format, Job, JobId, JobType, Overrides, Tag, payload,
        time::{self, MAX_DELAY},
    },
    store::{Due, Staged},
};

/// Room for a header and a small payload.
const USUAL_JOB_BYTES: usize = 256;

/// The options given for one job.
#[derive(Debug, Default)]
pub(super) struct CallOptions {
    pub(super) due: Due,
    pub(super) overrides: Overrides,
}

/// The setters of [`CallOptions`], for a type that has them as `options`.
macro_rules! option_setters {
    () => {
        /// Runs the job no sooner than this long after Redis receives it.
        pub fn delay(mut self, delay: Duration) -> Self {
            self.options.due =
                if delay.is_zero() { Due::Now } else { Due::AfterMillis(time::millis(delay)) };
            self
        }

        /// Runs the job no sooner than this time, by the server's clock.
        pub fn at(mut self, time: impl Into<SystemTime>) -> Self {
            self.options.due = Due::AtUnixMillis(time::unix_millis(time.into()));
            self
        }

        /// Puts the job in the same shard as every other with this key, of 1 to 512 bytes.
        pub fn key(mut self, key: impl Into<String>) -> Self {
            self.options.overrides.key = Some(key.into());
            self
        }

        /// Overrides the job type's number of retries.
        pub fn max_retries(mut self, max_retries: u32) -> Self {
            self.options.overrides.max_retries = Some(max_retries);
            self
        }

        /// Overrides the job type's backoff, with one that is not [custom](Backoff::custom).
        pub fn backoff(mut self, backoff: Backoff) -> Self {
            self.options.overrides.backoff = Some(backoff);
            self
        }

        /// Overrides how long one attempt may run.
        pub fn timeout(mut self, timeout: Duration) -> Self {
            self.options.overrides.timeout = Some(timeout);
            self
        }
    };
}

pub(super) use option_setters;

type Encoder = Box<dyn FnOnce(Vec<u8>, usize) -> Result<Vec<u8>> + Send>;

/// A job of any kind with options of its own, for [`Client::enqueue_all`].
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
    /// The job with its type's options.
    pub fn new<J: Job>(job: J) -> Self {
        Self {
            job_type: JobType::of::<J>(),
            encoder: Box::new(move |bytes, limit| payload::append(bytes, &job, limit)),
            options: CallOptions::default(),
        }
    }

    option_setters!();
}

impl fmt::Debug for NewJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NewJob")
            .field("kind", &self.job_type.kind)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

/// What [`Client::enqueue_all`] takes: a [`Job`], or a [`NewJob`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a job",
    note = "add `#[derive(Serialize, Deserialize, Job)]` to the type, and pass jobs by value"
)]
pub trait IntoNewJob: Prepare + Send {
    /// The output of the job's handler, where the type tells it.
    type Output: 'static;
}

impl<J: Job> IntoNewJob for J {
    type Output = J::Output;
}

impl IntoNewJob for NewJob {
    type Output = ();
}

/// Not exported, which seals [`IntoNewJob`].
pub trait Prepare {
    fn prepare(self, client: &Client) -> Result<Prepared>;
}

impl<J: Job> Prepare for J {
    fn prepare(self, client: &Client) -> Result<Prepared> {
        Prepared::of(&self, &CallOptions::default(), client)
    }
}

impl Prepare for NewJob {
    fn prepare(self, client: &Client) -> Result<Prepared> {
        Prepared::new(self.job_type, &self.options, client, self.encoder)
    }
}

/// A job that is checked and encoded.
#[derive(Debug)]
pub struct Prepared {
    pub(super) job_type: &'static JobType,
    pub(super) key_hash: Option<u32>,
    pub(super) staged: Staged,
}

impl Prepared {
    pub(super) fn of<J: Job>(job: &J, options: &CallOptions, client: &Client) -> Result<Self> {
        let encode = |bytes, limit| payload::append(bytes, job, limit);
        Self::new(JobType::of::<J>(), options, client, encode)
    }

    fn new(
        job_type: &'static JobType,
        options: &CallOptions,
        client: &Client,
        encode: impl FnOnce(Vec<u8>, usize) -> Result<Vec<u8>>,
    ) -> Result<Self> {
        let now = client.store().unix_millis();
        let id = JobId::generate(now);
        let bytes = header(job_type, options, id, now)
            .and_then(|header| encode(header, client.0.max_payload))
            .map_err(|error| error.context(format_args!("cannot enqueue {:?}", job_type.kind)))?;
        let staged = Staged { id, due: options.due, bytes: bytes.into() };
        Ok(Self { job_type, key_hash: options.overrides.key.as_deref().map(hash_key), staged })
    }
}

fn header(job_type: &JobType, options: &CallOptions, id: JobId, now: u64) -> Result<Vec<u8>> {
    let delay = match options.due {
        Due::Now => 0,
        Due::AfterMillis(delay) => delay,
        Due::AtUnixMillis(time) => time.saturating_sub(now),
    };
    check_delay(Duration::from_millis(delay))?;
    let mut envelope = Envelope::new(id, Format::MessagePack, bytes::Bytes::new());
    if job_type.options.queue.is_some_and(|queue| queue != job_type.kind) {
        envelope.extensions.push(Tag::KIND, job_type.kind.as_bytes());
    }
    options.overrides.write(&mut envelope.extensions)?;
    let mut bytes = Vec::with_capacity(USUAL_JOB_BYTES);
    envelope.write_header(&mut bytes);
    Ok(bytes)
}

pub(super) fn check_delay(delay: Duration) -> Result<()> {
    if delay > MAX_DELAY {
        return Err(Error::invalid("the job would be due more than 100 years from now"));
    }
    Ok(())
}

/// FNV-1a with its halves folded. It picks a key's shard, so it is part of the stored format.
fn hash_key(key: &str) -> u32 {
    let hash = key
        .bytes()
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    hash ^ (hash >> 16)
}
