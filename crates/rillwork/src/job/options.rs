use std::time::Duration;

use super::{Backoff, Extensions, Tag, name, time};
use crate::error::{Error, Result};

/// The settings of a job type. `#[job(...)]` writes these, and options on a call override them.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct JobOptions {
    pub(crate) queue: Option<&'static str>,
    pub(crate) groups: &'static [&'static str],
    pub(crate) shards: u16,
    pub(crate) max_retries: u32,
    pub(crate) backoff: Backoff,
    pub(crate) timeout: Duration,
}

impl JobOptions {
    /// The defaults: a queue named after the kind, 20 retries that back off exponentially from a
    /// second to an hour, and 30 minutes for each attempt.
    pub const fn new() -> Self {
        Self {
            queue: None,
            groups: &[],
            shards: 1,
            max_retries: 20,
            backoff: Backoff::exponential(Duration::from_secs(1)),
            timeout: Duration::from_secs(30 * 60),
        }
    }

    /// Stores the jobs in this queue, which other kinds may share.
    pub const fn queue(self, queue: &'static str) -> Self {
        Self { queue: Some(queue), ..self }
    }

    /// Registers these groups ahead of their workers, so that none of them misses a job.
    pub const fn groups(self, groups: &'static [&'static str]) -> Self {
        Self { groups, ..self }
    }

    /// Spreads the queue over at least this many cluster slots, up to 256. Redis keeps the highest
    /// number that it has been given, and every producer and worker goes by that.
    pub const fn shards(self, shards: u16) -> Self {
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

/// Options given on one call, which travel with the job.
#[derive(Debug, Default)]
pub(crate) struct Overrides {
    pub(crate) max_retries: Option<u32>,
    pub(crate) backoff: Option<Backoff>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) key: Option<String>,
}

impl Overrides {
    pub(crate) fn write(&self, extensions: &mut Extensions) -> Result<()> {
        if let Some(key) = &self.key {
            name::check_key(key)?;
            extensions.push(Tag::KEY, key.as_bytes());
        }
        if let Some(max_retries) = self.max_retries {
            extensions.set_number(Tag::MAX_RETRIES, max_retries.into());
        }
        if let Some(timeout) = self.timeout {
            if timeout.is_zero() {
                return Err(Error::invalid("a timeout of zero would fail every attempt"));
            }
            extensions.set_number(Tag::TIMEOUT, time::millis(timeout));
        }
        if let Some(backoff) = self.backoff {
            let stored = backoff.to_bytes().ok_or_else(|| {
                Error::invalid(
                    "a custom backoff is code and cannot be stored; set it on the job type",
                )
            })?;
            extensions.push(Tag::BACKOFF, &stored);
        }
        Ok(())
    }
}
