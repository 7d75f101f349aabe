use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::{Instant, SystemTime},
};

use crate::job::time;

/// The server's time, estimated from its last word and a monotonic clock.
pub(crate) struct Clock {
    origin: Instant,
    /// The server's time at `origin`, in microseconds.
    origin_micros: AtomicU64,
}

impl Clock {
    pub(in crate::store) fn new() -> Self {
        let origin_micros = time::unix_millis(SystemTime::now()).saturating_mul(1000).into();
        Self { origin: Instant::now(), origin_micros }
    }

    pub(crate) fn unix_millis(&self) -> u64 {
        self.origin_micros.load(Ordering::Relaxed).wrapping_add(self.elapsed_micros()) / 1000
    }

    pub(in crate::store) fn set(&self, unix_millis: u64) {
        let origin = unix_millis.saturating_mul(1000).wrapping_sub(self.elapsed_micros());
        self.origin_micros.store(origin, Ordering::Relaxed);
    }

    fn elapsed_micros(&self) -> u64 {
        let elapsed = self.origin.elapsed();
        elapsed.as_secs() * 1_000_000 + u64::from(elapsed.subsec_micros())
    }
}
