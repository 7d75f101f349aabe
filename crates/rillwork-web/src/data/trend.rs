//! The per-minute history, gathered into as many buckets as a chart has bars.

use std::{
    collections::BTreeMap,
    str::FromStr,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rillwork::Minute;

/// How far back the charts go.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Range {
    pub(crate) name: &'static str,
    hours: u64,
    bucket_minutes: u64,
    /// How long a reading of every queue is shared. A longer range costs Redis more.
    pub(super) life: Duration,
}

impl Range {
    pub(crate) const ALL: [Self; 3] =
        [Self::new("1h", 1, 1, 4), Self::new("6h", 6, 5, 20), Self::new("24h", 24, 20, 60)];

    const fn new(name: &'static str, hours: u64, bucket_minutes: u64, life_secs: u64) -> Self {
        Self { name, hours, bucket_minutes, life: Duration::from_secs(life_secs) }
    }

    pub(crate) fn span(self) -> Duration {
        Duration::from_secs(self.hours * 3600)
    }
}

impl Default for Range {
    fn default() -> Self {
        Self::ALL[0]
    }
}

impl FromStr for Range {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|range| range.name == text).ok_or("use 1h, 6h or 24h")
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Bucket {
    pub(crate) minutes: u64,
    pub(crate) done: u64,
    pub(crate) failed: u64,
    pub(crate) dead: u64,
}

impl Bucket {
    fn add_counts(&mut self, other: &Self) {
        self.done = self.done.saturating_add(other.done);
        self.failed = self.failed.saturating_add(other.failed);
        self.dead = self.dead.saturating_add(other.dead);
    }

    pub(crate) fn attempts(&self) -> u64 {
        self.done.saturating_add(self.failed)
    }
}

/// Buckets by their start. They are aligned to the clock, so that a bar keeps its height.
#[derive(Debug, Default)]
pub(crate) struct Trend(pub(crate) BTreeMap<SystemTime, Bucket>);

impl Trend {
    pub(super) fn new(history: &[Minute], range: Range) -> Self {
        let (mut trend, step) = (Self::default(), range.bucket_minutes * 60);
        for minute in history {
            let secs = minute.start().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
            let start = minute.start() - Duration::from_secs(secs % step);
            let (done, failed, dead) = (minute.done(), minute.failed(), minute.dead());
            let bucket = trend.0.entry(start).or_default();
            bucket.add_counts(&Bucket { minutes: 1, done, failed, dead });
            bucket.minutes += 1;
        }
        trend
    }

    pub(crate) fn sum<'a>(trends: impl Iterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        for (start, bucket) in trends.flat_map(|trend| &trend.0) {
            let total = sum.0.entry(*start).or_default();
            total.add_counts(bucket);
            total.minutes = total.minutes.max(bucket.minutes);
        }
        sum
    }

    pub(crate) fn total(&self) -> Bucket {
        let mut total = Bucket::default();
        self.0.values().for_each(|bucket| total.add_counts(bucket));
        total
    }
}
