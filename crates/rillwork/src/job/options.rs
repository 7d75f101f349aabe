pub(super) mod backoff;
pub(super) mod overrides;
pub(super) mod priority;

use std::time::Duration;

use super::{Backoff, Extensions, Priority, Tag, Uniqueness};

/// The settings of a job type. `#[job(...)]` writes these, and options on a call override them.
///
/// ```
/// use rillwork::{Job, JobOptions};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Welcome;
///
/// impl Job for Welcome {
///     type Output = ();
///     const KIND: &'static str = "welcome";
///     const OPTIONS: JobOptions = JobOptions::new().queue("mail").max_retries(5);
/// }
/// ```
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct JobOptions {
    pub(crate) queue: Option<&'static str>,
    pub(crate) former_queues: &'static [&'static str],
    pub(crate) groups: &'static [&'static str],
    pub(crate) shards: usize,
    pub(crate) max_retries: u32,
    pub(crate) backoff: Backoff,
    pub(crate) timeout: Duration,
    pub(crate) priority: Priority,
    pub(crate) uniqueness: Option<Uniqueness>,
    pub(crate) debounce_at_most: Option<Duration>,
    pub(crate) expires_in: Option<Duration>,
    pub(crate) track_for: Option<Duration>,
}

impl JobOptions {
    /// The defaults: a queue named after the kind, 20 retries that back off exponentially from a
    /// second to an hour, and 30 minutes for each attempt.
    pub const fn new() -> Self {
        Self {
            queue: None,
            former_queues: &[],
            groups: &[],
            shards: 1,
            max_retries: 20,
            backoff: Backoff::exponential(Duration::from_secs(1)),
            timeout: Duration::from_secs(30 * 60),
            priority: Priority::Normal,
            uniqueness: None,
            debounce_at_most: None,
            expires_in: None,
            track_for: None,
        }
    }

    /// Stores the jobs in this queue, which other kinds may share.
    pub const fn queue(self, queue: &'static str) -> Self {
        Self { queue: Some(queue), ..self }
    }

    /// Has workers read these queues too, so that renaming the [queue](Self::queue) strands no stored job.
    pub const fn former_queues(self, former_queues: &'static [&'static str]) -> Self {
        Self { former_queues, ..self }
    }

    /// Registers these groups ahead of their workers, so that none of them misses a job.
    pub const fn groups(self, groups: &'static [&'static str]) -> Self {
        Self { groups, ..self }
    }

    /// Spreads the queue over at least this many cluster slots, up to 256. Redis keeps the highest
    /// number that it has been given, and every producer and worker goes by that.
    pub const fn shards(self, shards: usize) -> Self {
        Self { shards, ..self }
    }

    /// How many more attempts follow a failed first one.
    pub const fn max_retries(self, max_retries: u32) -> Self {
        Self { max_retries, ..self }
    }

    /// How long to wait between attempts.
    pub const fn backoff(self, backoff: Backoff) -> Self {
        Self { backoff, ..self }
    }

    /// How long one attempt may run before it is stopped and counted as failed.
    pub const fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How urgent the jobs are within their queue.
    pub const fn priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// Holds a job's [unique key](crate::Job::unique_key) for this long after its enqueue, in place
    /// of until it has ended.
    pub const fn unique_for(self, window: Duration) -> Self {
        Self { uniqueness: Some(Uniqueness::For(window)), ..self }
    }

    /// Holds a job's [unique key](crate::Job::unique_key) only until the job has started.
    pub const fn unique_until_started(self) -> Self {
        Self { uniqueness: Some(Uniqueness::UntilStarted), ..self }
    }

    /// Delays each job by this long. Meanwhile a job with the same
    /// [unique key](crate::Job::unique_key) replaces its payload and restarts the delay.
    pub const fn debounce(self, delay: Duration) -> Self {
        Self { uniqueness: Some(Uniqueness::Debounce(delay)), ..self }
    }

    /// Lets duplicates put a [debounced](Self::debounce) job off for only this long after its first enqueue.
    pub const fn debounce_at_most(self, time: Duration) -> Self {
        Self { debounce_at_most: Some(time), ..self }
    }

    /// Gives up on a job that has not started this long after it was due.
    pub const fn expires_in(self, time: Duration) -> Self {
        Self { expires_in: Some(time), ..self }
    }

    /// Keeps a record of how each job ended, with its output, for this long, or for 100 years at most.
    pub const fn track_for(self, time: Duration) -> Self {
        Self { track_for: Some(time), ..self }
    }

    /// These options with the overrides that one job carries.
    pub(crate) fn overridden_by(mut self, extensions: &Extensions) -> Self {
        if let Some(max_retries) = extensions.number(Tag::MAX_RETRIES) {
            self.max_retries = u32::try_from(max_retries).unwrap_or(u32::MAX);
        }
        if let Some(timeout) = extensions.number(Tag::TIMEOUT) {
            self.timeout = Duration::from_millis(timeout);
        }
        if let Some(backoff) = extensions.get(Tag::BACKOFF).and_then(Backoff::from_bytes) {
            self.backoff = backoff;
        }
        self
    }
}

impl Default for JobOptions {
    fn default() -> Self {
        Self::new()
    }
}
