//! The attempt with which a job has ended.

use std::time::{Duration, SystemTime};

use bytes::{Buf, BufMut, Bytes};

use super::time;

/// When a [kept](crate::Client::set_keep_finished) job's last attempt ran, for how long and where. For a workflow
/// that is its last stretch, after its last wait.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Run {
    started_at: u64,
    took: Duration,
    worker: String,
}

impl Run {
    pub(crate) fn to_bytes(started_at: u64, took: Duration, worker: &str) -> Bytes {
        let mut bytes = Vec::with_capacity(14 + worker.len());
        bytes.put_uint(started_at, 6);
        bytes.put_u64(u64::try_from(took.as_micros()).unwrap_or(u64::MAX));
        bytes.put_slice(worker.as_bytes());
        bytes.into()
    }

    pub(crate) fn from_bytes(mut bytes: Bytes) -> Option<Self> {
        let (started_at, micros) = (bytes.try_get_uint(6).ok()?, bytes.try_get_u64().ok()?);
        let worker = String::from_utf8_lossy(&bytes).into_owned();
        Some(Self { started_at, took: Duration::from_micros(micros), worker })
    }

    /// When the attempt began, by Redis's clock.
    pub fn started_at(&self) -> SystemTime {
        time::from_unix_millis(self.started_at)
    }

    /// How long it took.
    pub fn duration(&self) -> Duration {
        self.took
    }

    /// The consumer name of its worker.
    pub fn worker(&self) -> &str {
        &self.worker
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
        fn a_damaged_run_is_ignored_or_round_trips(seed: u64) {
            let bytes = mutate(&Run::to_bytes(7, Duration::from_micros(9), "wé"), seed);
            if let Some(run) = Run::from_bytes(bytes.into()) {
                let again = Run::to_bytes(run.started_at, run.took, &run.worker);
                assert_eq!(Run::from_bytes(again), Some(run));
            }
        }
    }
}
