use std::time::Duration;

use crate::job::time::{self, MAX_DELAY};

const DEFAULT_CAP: Duration = Duration::from_secs(3600);
/// Jitter only lengthens a wait, by up to this factor.
const JITTER: f64 = 1.25;

/// How long a failed job waits before its next attempt. No wait is longer than 100 years.
///
/// ```
/// use rillwork::Backoff;
/// use std::time::Duration;
///
/// let backoff = Backoff::exponential(Duration::from_secs(2)).cap(Duration::from_secs(60));
/// assert!(backoff.delay(3) >= Duration::from_secs(8));
/// assert!(backoff.delay(30) <= Duration::from_secs(60));
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    curve: Curve,
    cap: Duration,
}

#[derive(Debug, Clone, Copy)]
enum Curve {
    Exponential(Duration),
    Fixed(Duration),
    Custom(fn(u32) -> Duration),
}

impl Backoff {
    /// Waits `base` after the first failure and twice as long after each later one, plus up to a
    /// quarter at random. The cap is an hour, unless `base` needs more. A zero base retries at once.
    pub const fn exponential(base: Duration) -> Self {
        let doubled = base.saturating_mul(2);
        let cap = if doubled.as_secs() < DEFAULT_CAP.as_secs() { DEFAULT_CAP } else { doubled };
        Self { curve: Curve::Exponential(base), cap }
    }

    /// Waits exactly `delay` after every failure.
    pub const fn fixed(delay: Duration) -> Self {
        Self { curve: Curve::Fixed(delay), cap: MAX_DELAY }
    }

    /// Waits for what `delay` returns, given the number of the attempt that failed (from 1).
    pub const fn custom(delay: fn(u32) -> Duration) -> Self {
        Self { curve: Curve::Custom(delay), cap: MAX_DELAY }
    }

    /// Never waits longer than `cap`.
    #[must_use]
    pub const fn cap(self, cap: Duration) -> Self {
        Self { cap, ..self }
    }

    /// The wait after attempt number `attempt` (from 1) has failed.
    pub fn delay(&self, attempt: u32) -> Duration {
        self.delay_with(attempt, fastrand::f64())
    }

    fn delay_with(&self, attempt: u32, chance: f64) -> Duration {
        let cap = self.cap.min(MAX_DELAY);
        let delay = match self.curve {
            Curve::Fixed(delay) => delay,
            Curve::Custom(delay) => delay(attempt),
            Curve::Exponential(base) => {
                let doublings = attempt.saturating_sub(1).min(64);
                let grown = (0..doublings).fold(base, |delay, _| delay.saturating_mul(2));
                // Stopping short of the cap leaves room for jitter there too.
                let nominal = grown.min(cap.div_f64(JITTER).max(base.min(cap)));
                nominal + nominal.mul_f64((JITTER - 1.0) * chance)
            }
        };
        delay.min(cap)
    }

    /// The stored form, which a function does not have.
    pub(crate) fn to_bytes(self) -> Option<Vec<u8>> {
        let (curve, delay) = match self.curve {
            Curve::Exponential(base) => (0, base),
            Curve::Fixed(delay) => (1, delay),
            Curve::Custom(_) => return None,
        };
        let [delay, cap] = [delay, self.cap].map(|part| time::millis(part).to_be_bytes());
        Some([&[curve], &delay[..], &cap[..]].concat())
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let duration = |part: &[u8; 8]| Duration::from_millis(u64::from_be_bytes(*part));
        let (curve, rest) = bytes.split_first()?;
        let (delay, rest) = rest.split_first_chunk()?;
        let curve = match curve {
            0 => Curve::Exponential(duration(delay)),
            1 => Curve::Fixed(duration(delay)),
            _ => return None,
        };
        Some(Self { curve, cap: duration(rest.first_chunk()?) })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    const fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn doubles_with_bounded_jitter(base in 1..1000u64, attempt in 1..12u32, chance in 0.0..1.0) {
            let nominal = ms(base << (attempt - 1));
            let delay = Backoff::exponential(ms(base)).delay_with(attempt, chance);
            prop_assert!(nominal <= delay && delay <= nominal.mul_f64(JITTER));
        }

        #[test]
        fn never_shrinks_and_never_passes_the_cap(base: u64, cap: u64, attempt: u32, chance in 0.0..1.0) {
            let backoff = Backoff::exponential(ms(base >> (base % 64))).cap(ms(cap >> (cap % 64)));
            let next = backoff.delay_with(attempt.saturating_add(1), chance);
            prop_assert!(backoff.delay_with(attempt, chance) <= next);
            prop_assert!(next <= backoff.cap.min(MAX_DELAY));
        }

        #[test]
        fn the_stored_form_gives_the_same_delays(base: u32, cap: u32, attempt in 1..40u32, fixed: bool) {
            let curve = if fixed { Backoff::fixed } else { Backoff::exponential };
            let backoff = curve(ms(base.into())).cap(ms(cap.into()));
            let read = Backoff::from_bytes(&backoff.to_bytes().unwrap()).unwrap();
            prop_assert_eq!(read.delay_with(attempt, 0.5), backoff.delay_with(attempt, 0.5));
        }
    }

    #[test]
    fn jitter_still_spreads_retries_at_the_cap() {
        let backoff = Backoff::exponential(ms(1000));
        assert!(backoff.delay_with(50, 0.0) + ms(600_000) < backoff.delay_with(50, 0.99));
    }

    #[test]
    fn a_zero_base_never_waits_and_a_long_one_is_not_cut() {
        assert_eq!(Backoff::exponential(Duration::ZERO).delay(u32::MAX), Duration::ZERO);
        assert!(Backoff::exponential(DEFAULT_CAP * 5).delay(1) >= DEFAULT_CAP * 5);
    }
}
