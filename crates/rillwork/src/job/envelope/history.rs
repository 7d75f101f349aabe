//! The failed attempts that a job carries in its header.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::job::{Extensions, Tag, payload, time};

/// The first failure and the latest ones are kept.
const MAX_KEPT: usize = 25;
const MAX_CAUSES: usize = 8;
const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_CAUSE_BYTES: usize = 256;
/// Few, since an outage fails every job in the same way many times.
const MAX_TRACEBACKS: usize = 3;
const MAX_TRACEBACK_BYTES: usize = 8192;

/// One failed attempt of a job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FailedAttempt(pub(super) Record);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Record {
    attempt: u32,
    at: u64,
    worker: String,
    errors: Vec<String>,
    /// Stored in an extension of its own, so that it can be dropped while the rest is kept.
    #[serde(skip)]
    traceback: Option<String>,
}

impl FailedAttempt {
    pub(crate) fn new(
        attempt: u32,
        unix_millis: u64,
        worker: &str,
        chain: impl IntoIterator<Item = String>,
    ) -> Self {
        let limits = std::iter::once(MAX_MESSAGE_BYTES).chain([MAX_CAUSE_BYTES; MAX_CAUSES]);
        let errors = limits.zip(chain).map(|(limit, text)| shorten(text, limit)).collect();
        Self(Record {
            attempt,
            at: unix_millis,
            worker: worker.to_owned(),
            errors,
            traceback: None,
        })
    }

    pub(crate) fn with_traceback(self, traceback: Option<&str>) -> Self {
        Self(Record { traceback: traceback.map(without_middle), ..self.0 })
    }

    /// What links a traceback's record to this failure. It includes the time, since attempt numbers start anew after
    /// a workflow's wait.
    fn label(&self) -> Vec<u8> {
        [&self.0.at.to_be_bytes()[..], &self.0.attempt.to_be_bytes()].concat()
    }

    /// The attempt's number, from 1.
    pub fn attempt(&self) -> u32 {
        self.0.attempt
    }

    /// When it failed.
    pub fn failed_at(&self) -> SystemTime {
        time::from_unix_millis(self.0.at)
    }

    /// The consumer name of the worker that ran it.
    pub fn worker(&self) -> &str {
        &self.0.worker
    }

    /// The error's message, cut to 1 KiB.
    pub fn error(&self) -> &str {
        self.0.errors.first().map_or("", String::as_str)
    }

    /// The messages of the error's sources, outermost first: up to 8, each cut to 256 bytes.
    pub fn causes(&self) -> &[String] {
        self.0.errors.get(1..).unwrap_or_default()
    }

    /// The stack trace, if the handler [gave one](crate::JobError::with_traceback), as Python handlers do.
    ///
    /// A job keeps its first and its latest two until it is replayed. Over 8 KiB, the middle is cut out.
    pub fn traceback(&self) -> Option<&str> {
        self.0.traceback.as_deref()
    }

    pub(crate) fn append_to(&self, extensions: &mut Extensions) {
        extensions.make_room(Tag::FAILURE, MAX_KEPT);
        // Numbers and strings always serialize.
        extensions.push(Tag::FAILURE, &rmp_serde::to_vec_named(&self.0).unwrap_or_default());
        if let Some(traceback) = self.traceback() {
            extensions.make_room(Tag::TRACEBACK, MAX_TRACEBACKS);
            extensions.push(Tag::TRACEBACK, &[&self.label(), traceback.as_bytes()].concat());
        }
    }

    pub(crate) fn read_all(extensions: &Extensions) -> Vec<Self> {
        let read = |bytes| {
            let failure = Self(payload::decode(bytes).ok()?);
            let label = failure.label();
            let traceback = extensions.all(Tag::TRACEBACK).find_map(|it| it.strip_prefix(&*label));
            Some(failure.with_traceback(traceback.and_then(|text| str::from_utf8(text).ok())))
        };
        extensions.all(Tag::FAILURE).filter_map(read).collect()
    }
}

pub(crate) fn shorten_error(message: String) -> String {
    shorten(message, MAX_MESSAGE_BYTES)
}

fn shorten(mut text: String, limit: usize) -> String {
    const ELLIPSIS: char = '…';
    if text.len() > limit {
        let room = limit - ELLIPSIS.len_utf8();
        text.truncate((0..=room).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0));
        text.push(ELLIPSIS);
    }
    text
}

/// Shortens a long traceback but keeps both ends, since languages differ in whether the innermost call comes first or
/// last.
fn without_middle(traceback: &str) -> String {
    const GAP: &str = "\n…\n";
    if traceback.len() <= MAX_TRACEBACK_BYTES {
        return traceback.to_owned();
    }
    let half = (MAX_TRACEBACK_BYTES - GAP.len()) / 2;
    let start = (0..=half).rev().find_map(|end| traceback.get(..end));
    let end = (traceback.len() - half..traceback.len()).find_map(|start| traceback.get(start..));
    [start.unwrap_or_default(), end.unwrap_or_default()].join(GAP)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn history_keeps_the_first_and_the_latest_failures_within_a_bound() {
        let mut extensions = Extensions::default();
        extensions.push(Tag(200), b"from a later release");
        for attempt in 1..=100 {
            let endless_chain = std::iter::repeat("é".repeat(5000));
            FailedAttempt::new(attempt, 7, "worker", endless_chain).append_to(&mut extensions);
        }

        let history = FailedAttempt::read_all(&extensions);
        let attempts: Vec<_> = history.iter().map(FailedAttempt::attempt).collect();
        assert_eq!(attempts, [1].into_iter().chain(77..=100).collect::<Vec<_>>());
        assert!(history[0].error().ends_with('…') && history[0].causes().len() == MAX_CAUSES);
        assert!(extensions.as_bytes().len() < 80 * 1024);
        assert_eq!(extensions.get(Tag(200)), Some(&b"from a later release"[..]));
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use testbed::fuzz::{mutate, mutate_text};

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_failure_is_skipped_or_round_trips(seed: u64) {
            let [mut valid, mut damaged] = <[Extensions; 2]>::default();
            // Near the limit, so that it is cut at all sorts of characters.
            let traceback = mutate_text(&"é".repeat(MAX_TRACEBACK_BYTES / 2), seed);
            let chain = ["no".to_owned(), "why".to_owned()];
            let failure = FailedAttempt::new(1, 7, "w", chain).with_traceback(Some(&traceback));
            assert!(failure.traceback().unwrap().len() <= MAX_TRACEBACK_BYTES);
            failure.append_to(&mut valid);
            assert_eq!(FailedAttempt::read_all(&valid), [failure]);
            for tag in [Tag::FAILURE, Tag::TRACEBACK] {
                damaged.push(tag, &mutate(valid.get(tag).unwrap(), seed));
            }
            for failure in FailedAttempt::read_all(&damaged) {
                let mut again = Extensions::default();
                failure.append_to(&mut again);
                assert_eq!(FailedAttempt::read_all(&again), [failure]);
            }
        }
    }
}
