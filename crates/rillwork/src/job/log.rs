//! What one attempt has logged, and its stored form.

use std::{collections::VecDeque, time::SystemTime};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{payload, time};
use crate::error::Result;

/// An attempt keeps about this much of its first events, and as much of its last.
const HALF_BYTES: usize = 8 * 1024;
/// What an event takes besides its texts.
const EVENT_BYTES: usize = 24;

/// The `tracing` events of one attempt. Made by [`JobHandle::log`](crate::JobHandle::log).
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AttemptLog {
    attempt: u32,
    worker: String,
    started_at: u64,
    first: Vec<LogEvent>,
    omitted: u64,
    last: VecDeque<LogEvent>,
    #[serde(skip)]
    bytes: [usize; 2],
}

/// One event in an [`AttemptLog`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LogEvent {
    pub(crate) at: u64,
    pub(crate) level: String,
    pub(crate) target: String,
    pub(crate) message: String,
}

#[cfg_attr(not(feature = "job-log"), expect(dead_code, reason = "only the layer makes logs"))]
impl AttemptLog {
    pub(crate) fn new(attempt: u32, worker: String, started_at: u64) -> Self {
        let (first, last, bytes) = Default::default();
        Self { attempt, worker, started_at, first, omitted: 0, last, bytes }
    }

    pub(crate) fn push(&mut self, event: LogEvent) {
        let size = |event: &LogEvent| EVENT_BYTES + event.target.len() + event.message.len();
        let [first_bytes, last_bytes] = &mut self.bytes;
        if *first_bytes < HALF_BYTES {
            *first_bytes += size(&event);
            return self.first.push(event);
        }
        *last_bytes += size(&event);
        self.last.push_back(event);
        while *last_bytes > HALF_BYTES
            && let Some(oldest) = self.last.pop_front()
        {
            *last_bytes -= size(&oldest);
            self.omitted += 1;
        }
    }
}

impl AttemptLog {
    pub(crate) fn to_bytes(&self) -> Bytes {
        // Numbers and strings always serialize.
        rmp_serde::to_vec(self).unwrap_or_default().into()
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        payload::decode(bytes).map_err(|error| error.context("the job's log is damaged"))
    }

    /// The attempt's number. The same number can recur after a snooze, a wait or a replay.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The consumer name of its worker.
    pub fn worker(&self) -> &str {
        &self.worker
    }

    /// When it began, by Redis's clock.
    pub fn started_at(&self) -> SystemTime {
        time::from_unix_millis(self.started_at)
    }

    /// Its events, oldest first.
    pub fn events(&self) -> impl Iterator<Item = &LogEvent> {
        self.first.iter().chain(&self.last)
    }

    /// Where events were left out, if the attempt logged too much: the position in [`events`](Self::events), and how
    /// many are missing there.
    pub fn gap(&self) -> Option<(usize, u64)> {
        (self.omitted > 0).then_some((self.first.len(), self.omitted))
    }
}

impl LogEvent {
    /// When it happened, by Redis's clock.
    pub fn at(&self) -> SystemTime {
        time::from_unix_millis(self.at)
    }

    /// `ERROR`, `WARN`, `INFO`, `DEBUG` or `TRACE`.
    pub fn level(&self) -> &str {
        &self.level
    }

    /// Its target, which is usually a module's path.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// Its message and then its other fields as `name=value`, cut to 2 KiB.
    pub fn message(&self) -> &str {
        &self.message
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
        fn a_damaged_log_is_refused_or_round_trips(seed: u64) {
            let event = LogEvent { at: 8, level: "INFO".into(), target: "a".into(), message: "é".into() };
            let (first, last) = (vec![event.clone()], VecDeque::from([event]));
            let valid =
                AttemptLog { attempt: 1, worker: "w".into(), started_at: 7, first, omitted: 3, last, bytes: [0; 2] };
            let valid = valid.to_bytes();
            assert_eq!(AttemptLog::from_bytes(&valid).unwrap().to_bytes(), valid);
            match AttemptLog::from_bytes(&mutate(&valid, seed)) {
                Ok(log) => {
                    assert!(log.events().all(|event| event.at() >= SystemTime::UNIX_EPOCH));
                    assert_eq!(AttemptLog::from_bytes(&log.to_bytes()).unwrap().to_bytes(), log.to_bytes());
                }
                Err(error) => assert!(error.to_string().contains("log is damaged"), "{error}"),
            }
        }
    }
}
