//! Durations counted in buckets, which can be added up over workers, queues and time.

use std::time::Duration;

/// About 50 days. Anything longer counts as this.
const MOST_MICROS: u64 = (1 << 42) - 1;
/// The offsets added to a bucket's number in the stored form, for waiting times and for running times. They start at
/// 2, since Lua would pack a table that has the key 1 as a list.
const FIRST_CODES: [u16; 2] = [2, 200];

/// How many attempts took how long. It has four buckets for each doubling, so a quantile is right to within an eighth.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Histogram {
    /// Those that are in use, in order, with their counts.
    buckets: Vec<(u8, u64)>,
}

impl Histogram {
    /// How many attempts it stands for. That is an estimate where workers were busy enough to take samples.
    pub fn count(&self) -> u64 {
        self.buckets.iter().fold(0, |sum, (_, count)| sum.saturating_add(*count))
    }

    /// The duration that this share of the attempts did not exceed, such as 0.99 for the 99th percentile. An empty
    /// histogram gives `None`.
    #[expect(clippy::cast_precision_loss, reason = "the counts are estimates long before that")]
    pub fn quantile(&self, share: f64) -> Option<Duration> {
        let (wanted, mut seen) = (share * self.count() as f64, 0.0);
        let reached = self.buckets.iter().find(|(_, count)| {
            seen += *count as f64;
            seen >= wanted
        });
        reached.or(self.buckets.last()).map(|(bucket, _)| middle_of(*bucket))
    }

    /// Adds the counts of another histogram, such as that of another queue or period.
    pub fn merge(&mut self, other: &Self) {
        other.buckets.iter().for_each(|&(bucket, count)| self.add(bucket, count));
    }

    pub(crate) fn record(&mut self, time: Duration, count: u64) {
        self.add(bucket_of(u64::try_from(time.as_micros()).unwrap_or(u64::MAX)), count);
    }

    fn add(&mut self, bucket: u8, count: u64) {
        let position = self.buckets.partition_point(|(known, _)| *known < bucket);
        match self.buckets.get_mut(position) {
            Some((known, sum)) if *known == bucket => *sum = sum.saturating_add(count),
            _ => self.buckets.insert(position, (bucket, count)),
        }
    }
}

fn bucket_of(micros: u64) -> u8 {
    let micros = micros.min(MOST_MICROS);
    let shift = micros.max(4).ilog2() - 2;
    u8::try_from(4 * u64::from(shift) + (micros >> shift)).unwrap_or(u8::MAX)
}

fn middle_of(bucket: u8) -> Duration {
    let shift = (bucket / 4).saturating_sub(1);
    let start = u64::from(bucket - 4 * shift) << shift;
    Duration::from_micros(start + (1 << shift) / 2)
}

/// For how long attempts have waited, and run.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Times {
    pub(crate) waiting: Histogram,
    pub(crate) running: Histogram,
}

impl Times {
    /// The stored form: the code of each bucket, with its count.
    pub(crate) fn codes(&self) -> impl Iterator<Item = (u16, u64)> {
        [&self.waiting, &self.running].into_iter().zip(FIRST_CODES).flat_map(
            |(histogram, first)| {
                histogram
                    .buckets
                    .iter()
                    .map(move |&(bucket, count)| (first + u16::from(bucket), count))
            },
        )
    }

    /// Ignores a code that only a later release knows.
    pub(crate) fn add_code(&mut self, code: u16, count: u64) {
        for (histogram, first) in
            [&mut self.waiting, &mut self.running].into_iter().zip(FIRST_CODES)
        {
            let bucket = code.checked_sub(first).and_then(|bucket| u8::try_from(bucket).ok());
            if let Some(bucket) =
                bucket.filter(|&bucket| bucket <= bucket_of(MOST_MICROS) && count > 0)
            {
                histogram.add(bucket, count);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn fuzz_any_stored_codes_round_trip(codes in prop::collection::vec((0..400_u16, any::<u64>()), 0..20)) {
            let (mut read, mut again) = (Times::default(), Times::default());
            for (code, count) in codes {
                read.add_code(code, count);
            }
            read.codes().for_each(|(code, count)| again.add_code(code, count));
            prop_assert_eq!(read.running.quantile(1.0).is_some(), read.running.count() > 0);
            prop_assert_eq!(again, read);
        }

        #[test]
        fn fuzz_a_quantile_of_stored_and_merged_parts_is_within_an_eighth(
            mut micros in prop::collection::vec((0..42, 0..=MOST_MICROS).prop_map(|(shift, n)| n >> shift), 1..200),
            quarters in 0..=4_u8,
        ) {
            let mut sum = Histogram::default();
            for part in micros.chunks(50) {
                let (mut sent, mut read) = (Times::default(), Times::default());
                for &each in part {
                    sent.waiting.record(Duration::from_micros(each), 1);
                    sent.running.record(Duration::from_micros(each / 3), 2);
                }
                sent.codes().for_each(|(code, count)| read.add_code(code, count));
                prop_assert_eq!(&read, &sent);
                sum.merge(&read.waiting);
            }
            micros.sort_unstable();
            let exact = Duration::from_micros(micros[(micros.len() * usize::from(quarters)).div_ceil(4).max(1) - 1]);
            prop_assert!(sum.quantile(f64::from(quarters) / 4.0).unwrap().abs_diff(exact) <= exact / 8);
        }
    }

    #[test]
    fn nothing_is_out_of_range() {
        let mut times = Times::default();
        for code in [0, 1, 166, 199, 364, u16::MAX] {
            times.add_code(code, 1);
        }
        assert_eq!((times.waiting.quantile(0.5), times.running.count()), (None, 0));
        (0..2).for_each(|_| times.running.record(Duration::MAX, u64::MAX));
        for share in [-1.0, 7.0, f64::NAN] {
            assert_eq!(times.running.quantile(share).map(|time| time.as_secs() / 86_400), Some(47));
        }
    }
}
