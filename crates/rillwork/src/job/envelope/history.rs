//! The failed attempts that a job carries in its header.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::job::{Extensions, Tag, payload, time};

/// The first failure and the latest ones are kept.
const MAX_KEPT: usize = 25;
const MAX_CAUSES: usize = 8;
const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_CAUSE_BYTES: usize = 256;

/// One failed attempt of a job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FailedAttempt(pub(super) Record);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Record {
    attempt: u32,
    at: u64,
    worker: String,
    errors: Vec<String>,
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
        Self(Record { attempt, at: unix_millis, worker: worker.to_owned(), errors })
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

    pub(crate) fn append_to(&self, extensions: &mut Extensions) {
        extensions.make_room(Tag::FAILURE, MAX_KEPT);
        // Numbers and strings always serialize.
        extensions.push(Tag::FAILURE, &rmp_serde::to_vec_named(&self.0).unwrap_or_default());
    }

    pub(crate) fn read_all(extensions: &Extensions) -> Vec<Self> {
        extensions
            .all(Tag::FAILURE)
            .filter_map(|bytes| payload::decode(bytes).ok())
            .map(Self)
            .collect()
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
