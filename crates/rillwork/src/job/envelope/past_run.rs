//! What a replayed job remembers of the times that it died.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::history::{self, FailedAttempt};
use crate::job::{DeadReason, Extensions, Tag, payload, time};

/// The first run and the latest ones are kept.
const MAX_KEPT: usize = 8;
const MAX_BYTES: usize = 16 << 10;

/// An earlier run of a job, which ended as a dead letter and was then replayed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PastRun(Record);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Record {
    number: u32,
    failures: Vec<history::Record>,
    reason: String,
    error: String,
    died: u64,
    replayed: u64,
}

impl PastRun {
    /// Which of the job's runs it was, from 1.
    pub fn number(&self) -> u32 {
        self.0.number
    }

    /// Its failed attempts, oldest first: the first, and as many of the latest as fit 16 KiB.
    pub fn history(&self) -> Vec<FailedAttempt> {
        self.0.failures.iter().cloned().map(FailedAttempt).collect()
    }

    /// Why the group gave up.
    pub fn reason(&self) -> DeadReason {
        DeadReason::parse(&self.0.reason)
    }

    /// The dead letter's error.
    pub fn error(&self) -> &str {
        &self.0.error
    }

    /// When the group gave up.
    pub fn died_at(&self) -> SystemTime {
        time::from_unix_millis(self.0.died)
    }

    /// When the job was replayed.
    pub fn replayed_at(&self) -> SystemTime {
        time::from_unix_millis(self.0.replayed)
    }

    /// Adds a record of the run that has just died, made from the failures in these extensions. Times are in Unix
    /// milliseconds.
    pub(crate) fn note(
        extensions: &mut Extensions,
        (reason, error): (DeadReason, String),
        died: u64,
        replayed: u64,
    ) {
        let before = Self::read_all(extensions).last().map_or(0, Self::number);
        let mut record = Record {
            number: before.saturating_add(1),
            failures: FailedAttempt::read_all(extensions).into_iter().map(|it| it.0).collect(),
            reason: reason.as_str().to_owned(),
            error: history::shorten_error(error),
            died,
            replayed: replayed.max(died),
        };
        let bytes = loop {
            // Numbers and strings always serialize.
            let bytes = rmp_serde::to_vec_named(&record).unwrap_or_default();
            if bytes.len() <= MAX_BYTES || record.failures.is_empty() {
                break bytes;
            }
            record.failures.remove(usize::from(record.failures.len() > 1));
        };
        extensions.make_room(Tag::PAST_RUN, MAX_KEPT);
        extensions.push(Tag::PAST_RUN, &bytes);
    }

    pub(crate) fn read_all(extensions: &Extensions) -> Vec<Self> {
        let records = extensions.all(Tag::PAST_RUN);
        records.filter_map(|bytes| payload::decode(bytes).ok()).map(Self).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_and_the_latest_runs_and_attempts_are_kept_within_a_bound() {
        let mut extensions = Extensions::default();
        for _ in 0..20 {
            for attempt in 1..=25 {
                let endless_chain = std::iter::repeat("é".repeat(5000));
                FailedAttempt::new(attempt, 7, "worker", endless_chain).append_to(&mut extensions);
            }
            PastRun::note(&mut extensions, (DeadReason::Exhausted, "é".repeat(5000)), 8, 9);
            extensions.remove(Tag::FAILURE);
        }

        let runs = PastRun::read_all(&extensions);
        let numbers: Vec<_> = runs.iter().map(PastRun::number).collect();
        assert_eq!(numbers, [1, 14, 15, 16, 17, 18, 19, 20]);
        let attempts: Vec<_> = runs[7].history().iter().map(FailedAttempt::attempt).collect();
        assert_eq!(attempts, [1, 23, 24, 25]);
        assert!(extensions.as_bytes().len() <= MAX_KEPT * (MAX_BYTES + 3));
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use testbed::fuzz::mutate;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_run_does_not_stop_the_next_from_being_noted(seed: u64) {
            let [mut valid, mut damaged] = <[Extensions; 2]>::default();
            FailedAttempt::new(1, 7, "w", ["no".to_owned()]).append_to(&mut valid);
            PastRun::note(&mut valid, (DeadReason::Exhausted, "no".into()), 8, 9);
            damaged.push(Tag::PAST_RUN, &mutate(valid.get(Tag::PAST_RUN).unwrap(), seed));
            let before = PastRun::read_all(&damaged);
            PastRun::note(&mut damaged, (DeadReason::Crashed, "é".into()), 10, 11);
            let mut runs = PastRun::read_all(&damaged);
            let last = runs.pop().unwrap();
            assert_eq!(last.number(), before.last().map_or(0, PastRun::number).saturating_add(1));
            assert_eq!((last.reason(), runs), (DeadReason::Crashed, before));
        }
    }
}
