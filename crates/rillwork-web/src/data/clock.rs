//! Redis's time, which this machine's clock need not agree with.

use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use rillwork::{Client, Result};

use super::Cache;

/// A failover can bring another clock.
const TRUSTED_FOR: Duration = Duration::from_secs(5);

pub(crate) struct Clock {
    /// The last reading, and when it came.
    reading: Mutex<(SystemTime, Instant)>,
    recent: Cache<(), ()>,
}

impl Clock {
    pub(super) fn new() -> Self {
        Self { reading: Mutex::new((SystemTime::now(), Instant::now())), recent: Cache::new() }
    }

    /// Asks Redis, unless that has just been done.
    pub(super) async fn set(&self, client: &Client) -> Result<()> {
        let read = async {
            let time = client.server_time().await?;
            *self.reading.lock() = (time, Instant::now());
            Ok(())
        };
        self.recent.get((), TRUSTED_FOR, read).await.map(drop)
    }

    pub(crate) fn now(&self) -> SystemTime {
        let (time, read_at) = *self.reading.lock();
        time.checked_add(read_at.elapsed()).unwrap_or(time)
    }
}
