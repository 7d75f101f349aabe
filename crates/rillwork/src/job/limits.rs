mod rates;
mod stored;
mod tenant;

use std::time::Duration;

pub use self::tenant::TenantLimits;
use self::{
    rates::{Names, Rates},
    stored::{Reader, Writer},
};
use super::time::MAX_DELAY;
use crate::error::{Error, Result};

const OWN_RATES: Names = Names { prefix: "", what: "rate", method: "rate" };
const KEY_RATES: Names = Names { prefix: "key_", what: "per-key rate", method: "per_key_rate" };
const TENANT_RATES: Names =
    Names { prefix: "tenant_", what: "per-tenant rate", method: "per_tenant_rate" };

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
/// A queue with several shards takes only the limits for each key and each tenant.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    rates: Rates,
    burst: Option<u32>,
    concurrency: Option<u32>,
    key_rate: Option<(u32, Duration)>,
    key_concurrency: Option<u32>,
    lift_after: Option<Duration>,
    tenant_rates: Rates,
    tenant_concurrency: Option<u32>,
}

impl Limits {
    /// No limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts `count` attempts in each `period`, evenly spaced. Retries count too.
    pub fn rate(self, count: u32, period: Duration) -> Self {
        Self { rates: self.rates.with_first((count, period)), ..self }
    }

    /// Adds a quota to the [`rate`](Self::rate): at most `count` starts in any `period`.
    ///
    /// The quota does not space starts: jobs start at the rate until it is used up. There can be quotas for three
    /// periods.
    pub fn also_rate(self, count: u32, period: Duration) -> Self {
        Self { rates: self.rates.with_further((count, period)), ..self }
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

    /// Like [`rate`](Self::rate), for the jobs of each tenant that has no [rate of its own](TenantLimits::rate).
    /// Jobs with no tenant are not limited.
    pub fn per_tenant_rate(self, count: u32, period: Duration) -> Self {
        Self { tenant_rates: self.tenant_rates.with_first((count, period)), ..self }
    }

    /// Like [`also_rate`](Self::also_rate), beside the [rate for each tenant](Self::per_tenant_rate).
    pub fn also_per_tenant_rate(self, count: u32, period: Duration) -> Self {
        Self { tenant_rates: self.tenant_rates.with_further((count, period)), ..self }
    }

    /// Runs at most this many jobs of each tenant at once, unless it has a
    /// [number of its own](TenantLimits::concurrency). One that waits for a retry does not count.
    pub fn per_tenant_concurrency(self, jobs: u32) -> Self {
        Self { tenant_concurrency: Some(jobs), ..self }
    }

    /// Serves [priorities](crate::Priority) in order, not by weight. Jobs that have waited for
    /// `lift_after` go first whatever their priority, so that none waits for ever.
    pub fn strict_priority(self, lift_after: Duration) -> Self {
        Self { lift_after: Some(lift_after.min(MAX_DELAY)), ..self }
    }

    /// The count and the period given to [`rate`](Self::rate).
    pub fn get_rate(&self) -> Option<(u32, Duration)> {
        self.rates.first
    }

    /// The counts and the periods given to [`also_rate`](Self::also_rate).
    pub fn get_also_rates(&self) -> Vec<(u32, Duration)> {
        self.rates.further()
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

    /// The count and the period given to [`per_tenant_rate`](Self::per_tenant_rate).
    pub fn get_per_tenant_rate(&self) -> Option<(u32, Duration)> {
        self.tenant_rates.first
    }

    /// The counts and the periods given to [`also_per_tenant_rate`](Self::also_per_tenant_rate).
    pub fn get_also_per_tenant_rates(&self) -> Vec<(u32, Duration)> {
        self.tenant_rates.further()
    }

    /// The number given to [`per_tenant_concurrency`](Self::per_tenant_concurrency).
    pub fn get_per_tenant_concurrency(&self) -> Option<u32> {
        self.tenant_concurrency
    }

    /// The age given to [`strict_priority`](Self::strict_priority).
    pub fn get_strict_priority(&self) -> Option<Duration> {
        self.lift_after
    }

    /// The name of a limit among these that format 1 cannot keep, if there is any.
    pub(crate) fn new_in_format_2(&self) -> Option<&'static str> {
        if self.tenant_rates.first.is_some() || self.tenant_concurrency.is_some() {
            return Some("a limit for each tenant");
        }
        (!self.rates.further().is_empty()).then_some("`also_rate`")
    }

    /// Checks the limits, and gives their stored form.
    pub(crate) fn to_text(self) -> Result<String> {
        if self.burst.is_some() && self.rates.first.is_none() {
            return Err(Error::invalid("a burst needs a rate"));
        }
        let mut text = Writer::default();
        self.rates.write(&mut text, &OWN_RATES)?;
        text.number("burst", "burst", self.burst)?;
        text.number("concurrency", "concurrency", self.concurrency)?;
        Rates::only(self.key_rate).write(&mut text, &KEY_RATES)?;
        text.number("key_concurrency", "concurrency for each key", self.key_concurrency)?;
        text.time("lift_after", "age at which a job is lifted", self.lift_after)?;
        self.tenant_rates.write(&mut text, &TENANT_RATES)?;
        text.number("tenant_concurrency", "concurrency for each tenant", self.tenant_concurrency)?;
        Ok(text.finish())
    }

    pub(crate) fn from_text(text: &str) -> Self {
        let text = Reader::new(text);
        Self {
            rates: Rates::read(&text, &OWN_RATES),
            burst: text.count("burst"),
            concurrency: text.count("concurrency"),
            key_rate: Rates::read(&text, &KEY_RATES).first,
            key_concurrency: text.count("key_concurrency"),
            lift_after: text.time("lift_after"),
            tenant_rates: Rates::read(&text, &TENANT_RATES),
            tenant_concurrency: text.count("tenant_concurrency"),
        }
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use testbed::fuzz::mutate_text;

    use super::*;

    fn check(valid: &str, seed: u64, rewrite: fn(&str) -> Result<String>) {
        assert_eq!(rewrite(valid).unwrap(), valid);
        match rewrite(&mutate_text(valid, seed)) {
            Ok(text) => assert_eq!(rewrite(&text).unwrap(), text),
            Err(error) => assert_ne!(error.to_string(), ""),
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_groups_limits_round_trip(seed: u64) {
            let valid = "rate=9 period=1000 rate2=50 period2=60000 burst=3 concurrency=4 key_rate=1 key_period=5 \
                         key_concurrency=1 lift_after=70 tenant_rate=2 tenant_period=10 tenant_concurrency=6";
            check(valid, seed, |text| Limits::from_text(text).to_text());
        }

        #[test]
        fn a_tenants_limits_round_trip(seed: u64) {
            let valid = "rate=9 period=1 rate2=8 period2=2 rate3=7 period3=3 rate4=6 period4=4 concurrency=5 weight=2";
            check(valid, seed, |text| TenantLimits::from_text(text).to_text());
        }
    }
}
