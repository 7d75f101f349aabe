use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{self, Instant},
};

/// The earliest time at which a service has been told to look at something.
#[derive(Default)]
pub(crate) struct Alarm {
    at: Mutex<Option<Instant>>,
    changed: Notify,
}

impl Alarm {
    pub(crate) fn set(&self, time: Instant) {
        let mut at = self.at.lock();
        if at.is_none_or(|at| time < at) {
            *at = Some(time);
            self.changed.notify_one();
        }
    }

    /// Waits for the time, and clears it.
    pub(super) async fn reached(&self) {
        loop {
            let changed = self.changed.notified();
            let at = {
                let mut at = self.at.lock();
                if at.take_if(|at| *at <= Instant::now()).is_some() {
                    return;
                }
                *at
            };
            match at {
                None => changed.await,
                Some(at) => drop(time::timeout_at(at, changed).await),
            }
        }
    }
}
