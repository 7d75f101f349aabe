//! The options that a call can give one job.

use std::time::{Duration, SystemTime};

use crate::{
    job::{Job, JobOptions, Overrides, Priority, Uniqueness, time},
    store::Due,
};

#[derive(Debug, Default)]
pub(crate) struct CallOptions {
    due: Option<Due>,
    has_priority: bool,
    pub(crate) overrides: Overrides,
}

impl CallOptions {
    pub(crate) fn of<J: Job>(job: &J) -> Self {
        Self { due: None, has_priority: false, overrides: Overrides::of(job) }
    }

    pub(crate) fn of_type(options: &JobOptions) -> Self {
        Self { due: None, has_priority: false, overrides: Overrides::of_type(options) }
    }

    pub(crate) fn delay(&mut self, delay: Duration) {
        self.due =
            Some(if delay.is_zero() { Due::Now } else { Due::AfterMillis(time::millis(delay)) });
    }

    pub(crate) fn at(&mut self, time: SystemTime) {
        self.due = Some(Due::AtUnixMillis(time::unix_millis(time)));
    }

    pub(crate) fn priority(&mut self, priority: Priority) {
        (self.has_priority, self.overrides.priority) = (true, priority);
    }

    /// Overrides these options with any that `later` sets. `later` has the options that many jobs share.
    pub(crate) fn overlay(&mut self, later: &Self) {
        self.due = later.due.or(self.due);
        if later.has_priority {
            self.priority(later.overrides.priority);
        }
        self.overrides.overlay(&later.overrides);
    }

    pub(crate) fn due(&self) -> Due {
        match (self.due, self.overrides.uniqueness) {
            // A debounced job always goes through the delayed set, where it may have an earlier job to replace.
            (Some(Due::Now), Some(Uniqueness::Debounce(_))) => Due::AfterMillis(0),
            (None, Some(Uniqueness::Debounce(delay))) => Due::AfterMillis(time::millis(delay)),
            (due, _) => due.unwrap_or_default(),
        }
    }
}

/// The setters of [`CallOptions`], for a type that has them as `options`. Any attributes go on the setters of
/// uniqueness, so that a child's builders can hide them: a child cannot be unique.
macro_rules! option_setters {
    ($(#[$uniqueness:meta])*) => {
        /// Runs the job no sooner than this long after Redis receives it.
        pub fn delay(mut self, delay: std::time::Duration) -> Self {
            self.options.delay(delay);
            self
        }

        /// Runs the job no sooner than this time, by the server's clock.
        pub fn at(mut self, time: impl Into<std::time::SystemTime>) -> Self {
            self.options.at(time.into());
            self
        }

        /// Overrides the job type's priority.
        pub fn priority(mut self, priority: crate::job::Priority) -> Self {
            self.options.priority(priority);
            self
        }

        /// Gives the job a key of 1 to 512 bytes, for [limits](crate::Limits) on each key. Jobs with
        /// one key go to one shard.
        pub fn key(mut self, key: impl Into<String>) -> Self {
            self.options.overrides.key = Some(key.into());
            self
        }

        /// Sets the job's tenant, which is whom it is for: 1 to 512 bytes with no space around them.
        /// [Tenants](crate::Client::tenant) take turns, and a key lies within its tenant. Jobs with one tenant go to
        /// one shard, whatever their keys.
        pub fn tenant(mut self, tenant: impl Into<String>) -> Self {
            self.options.overrides.tenant = Some(tenant.into());
            self
        }

        /// Adds a tag of 1 to 512 bytes to those of the job's type, by which it can be [found](crate::Client::jobs)
        /// and erased. A job can have 16. Space around a tag is dropped.
        pub fn tag(mut self, tag: impl Into<String>) -> Self {
            self.options.overrides.tags.0.push(tag.into());
            self
        }

        /// Gives the job a unique key, of 1 to 512 bytes.
        ///
        /// The enqueue stores nothing while an earlier job of this kind with this key has not ended for the primary
        /// group. The handle is then the earlier job's, and [says so](crate::JobHandle::is_duplicate).
        $(#[$uniqueness])*
        pub fn unique(mut self, key: impl Into<String>) -> Self {
            self.options.overrides.unique_key = Some(key.into());
            self
        }

        /// Holds the [unique key](Self::unique) for this long from now, whether or not the job has
        /// ended by then. A duplicate does not extend the time.
        $(#[$uniqueness])*
        pub fn unique_for(mut self, window: std::time::Duration) -> Self {
            self.options.overrides.set_uniqueness(crate::job::Uniqueness::For(window));
            self
        }

        /// Holds the [unique key](Self::unique) only until a worker has the job. So when an enqueue is dropped as a
        /// duplicate, the earlier job's run has yet to start.
        $(#[$uniqueness])*
        pub fn unique_until_started(mut self) -> Self {
            self.options.overrides.set_uniqueness(crate::job::Uniqueness::UntilStarted);
            self
        }

        /// Delays the job by this long. If one with its [unique key](Self::unique) is still delayed,
        /// that job keeps its id, and takes this one's payload and delay, and the options that it sets.
        $(#[$uniqueness])*
        pub fn debounce(mut self, delay: std::time::Duration) -> Self {
            self.options.overrides.set_uniqueness(crate::job::Uniqueness::Debounce(delay));
            self
        }

        /// Limits how long duplicates can put off a [debounced](Self::debounce) job, counted from its first enqueue.
        /// The job then runs even if they keep coming.
        $(#[$uniqueness])*
        pub fn debounce_at_most(mut self, time: std::time::Duration) -> Self {
            self.options.overrides.debounce_at_most = Some(time);
            self
        }

        /// Makes the job an `expired` dead letter if it has not started this long after it was due.
        pub fn expires_in(mut self, time: std::time::Duration) -> Self {
            self.options.overrides.expiry = Some(crate::job::Expiry::AfterDue(time));
            self
        }

        /// Makes the job an `expired` dead letter if it has not started by this time.
        pub fn expires_at(mut self, time: impl Into<std::time::SystemTime>) -> Self {
            let deadline = crate::job::time::unix_millis(time.into());
            self.options.overrides.expiry = Some(crate::job::Expiry::AtUnixMillis(deadline));
            self
        }

        /// Keeps a record of how the job ended for a day, so that its
        /// [result](crate::JobHandle::result) can be awaited. A job with an output always has one.
        pub fn track(mut self) -> Self {
            self.options.overrides.track_for.get_or_insert(crate::job::USUAL_TRACKING);
            self
        }

        /// Like [`track`](Self::track), for this long after the job's end, or for 100 years at most.
        pub fn track_for(mut self, time: std::time::Duration) -> Self {
            self.options.overrides.track_for = Some(time);
            self
        }

        /// Sets a header, which handlers and middleware can read. A name has 1 to 128 bytes of
        /// letters, digits and `_ - . : /`, and all headers together have up to 16 KiB.
        pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
            self.options.overrides.headers.set(name.into(), value.into());
            self
        }

        /// Overrides the job type's number of retries.
        pub fn max_retries(mut self, max_retries: u32) -> Self {
            self.options.overrides.max_retries = Some(max_retries);
            self
        }

        /// Overrides the job type's backoff, with one that is not [custom](crate::Backoff::custom).
        pub fn backoff(mut self, backoff: crate::job::Backoff) -> Self {
            self.options.overrides.backoff = Some(backoff);
            self
        }

        /// Overrides how long one attempt may run.
        pub fn timeout(mut self, timeout: std::time::Duration) -> Self {
            self.options.overrides.timeout = Some(timeout);
            self
        }
    };
}

pub(crate) use option_setters;
