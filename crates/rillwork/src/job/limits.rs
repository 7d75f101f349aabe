use std::{collections::HashMap, fmt::Write, time::Duration};

use super::time::{self, MAX_DELAY};
use crate::error::{Error, Result};

/// Limits on one group's work on one queue, which hold across all its workers.
///
/// ```
/// use rillwork::Limits;
/// use std::time::Duration;
///
/// let limits = Limits::new().rate(100, Duration::from_secs(1)).per_key_concurrency(1);
/// assert_eq!(limits.get_per_key_concurrency(), Some(1));
/// ```
///
/// A queue with several shards takes only the limits for each key.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    rate: Option<(u32, Duration)>,
    burst: Option<u32>,
    concurrency: Option<u32>,
    key_rate: Option<(u32, Duration)>,
    key_concurrency: Option<u32>,
    lift_after: Option<Duration>,
}

impl Limits {
    /// No limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts `count` attempts in each `period`, evenly spaced. Retries count too.
    pub fn rate(self, count: u32, period: Duration) -> Self {
        Self { rate: Some((count, period)), ..self }
    }

    /// Lets this many attempts start at once after a lull, before the [rate](Self::rate) applies.
    pub fn burst(self, count: u32) -> Self {
        Self { burst: Some(count), ..self }
    }

    /// Runs at most this many jobs at once.
    pub fn concurrency(self, jobs: u32) -> Self {
        Self { concurrency: Some(jobs), ..self }
    }

    /// Like [`rate`](Self::rate), for the jobs of each key. Jobs with no key are not limited.
    pub fn per_key_rate(self, count: u32, period: Duration) -> Self {
        Self { key_rate: Some((count, period)), ..self }
    }

    /// Lets this many jobs of each key be under way, which includes waiting for a retry. With 1, a
    /// key's jobs of one priority finish in the order in which they became ready.
    pub fn per_key_concurrency(self, jobs: u32) -> Self {
        Self { key_concurrency: Some(jobs), ..self }
    }

    /// Serves [priorities](crate::Priority) in order, not by weight. Jobs that have waited for
    /// `lift_after` go first whatever their priority, so that none waits for ever.
    pub fn strict_priority(self, lift_after: Duration) -> Self {
        Self { lift_after: Some(lift_after.min(MAX_DELAY)), ..self }
    }

    /// The count and the period given to [`rate`](Self::rate).
    pub fn get_rate(&self) -> Option<(u32, Duration)> {
        self.rate
    }

    /// The count given to [`burst`](Self::burst).
    pub fn get_burst(&self) -> Option<u32> {
        self.burst
    }

    /// The number given to [`concurrency`](Self::concurrency).
    pub fn get_concurrency(&self) -> Option<u32> {
        self.concurrency
    }

    /// The count and the period given to [`per_key_rate`](Self::per_key_rate).
    pub fn get_per_key_rate(&self) -> Option<(u32, Duration)> {
        self.key_rate
    }

    /// The number given to [`per_key_concurrency`](Self::per_key_concurrency).
    pub fn get_per_key_concurrency(&self) -> Option<u32> {
        self.key_concurrency
    }

    /// The age given to [`strict_priority`](Self::strict_priority).
    pub fn get_strict_priority(&self) -> Option<Duration> {
        self.lift_after
    }

    /// The stored form, for limits that make sense.
    pub(crate) fn to_text(self) -> Result<String> {
        if self.burst.is_some() && self.rate.is_none() {
            return Err(Error::invalid("a burst needs a rate"));
        }
        let count = |rate: Option<(u32, Duration)>| rate.map(|(count, _)| u64::from(count));
        let period = |rate: Option<(u32, Duration)>| {
            rate.map(|(_, period)| time::millis(period.min(MAX_DELAY)))
        };
        let fields = [
            ("rate", "rate", count(self.rate)),
            ("period", "rate's period", period(self.rate)),
            ("burst", "burst", self.burst.map(u64::from)),
            ("concurrency", "concurrency", self.concurrency.map(u64::from)),
            ("key_rate", "rate for each key", count(self.key_rate)),
            ("key_period", "period of the rate for each key", period(self.key_rate)),
            ("key_concurrency", "concurrency for each key", self.key_concurrency.map(u64::from)),
            ("lift_after", "age at which a job is lifted", self.lift_after.map(time::millis)),
        ];
        let mut text = String::new();
        for (name, what, value) in fields {
            match value {
                Some(0) => return Err(Error::invalid(format!("the {what} must be above zero"))),
                // Writing to a string cannot fail.
                Some(value) => drop(write!(text, " {name}={value}")),
                None => {}
            }
        }
        Ok(text.trim_start().to_owned())
    }

    pub(crate) fn from_text(text: &str) -> Self {
        let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
        let values: HashMap<_, u64> =
            pairs.filter_map(|(name, value)| Some((name, value.parse().ok()?))).collect();
        let count = |name| values.get(name).and_then(|&value| u32::try_from(value).ok());
        let time = |name| values.get(name).copied().map(Duration::from_millis);
        Self {
            rate: count("rate").zip(time("period")),
            burst: count("burst"),
            concurrency: count("concurrency"),
            key_rate: count("key_rate").zip(time("key_period")),
            key_concurrency: count("key_concurrency"),
            lift_after: time("lift_after"),
        }
    }
}
