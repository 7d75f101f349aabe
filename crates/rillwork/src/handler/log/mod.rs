//! The events of an attempt on their way to Redis: now and then while it runs, and with its outcome.

#[cfg(feature = "job-log")]
pub(super) mod layer;

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Attempt, AttemptScope};
use crate::{job::AttemptLog, store::LogWrite};

/// Shared by an attempt and its span.
#[derive(Debug)]
#[cfg_attr(not(feature = "job-log"), expect(dead_code, reason = "only the layer makes one"))]
pub(crate) struct LogBuffer {
    name: String,
    scope: Arc<AttemptScope>,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    /// None once the attempt has had its outcome, though tasks that it has spawned may go on.
    log: Option<AttemptLog>,
    has_unsent: bool,
    may_be_stored: bool,
}

impl LogBuffer {
    fn write_of(&self, log: &AttemptLog) -> LogWrite {
        LogWrite { attempt: self.name.clone(), events: log.to_bytes() }
    }
}

impl Attempt {
    /// All that a running attempt has logged, if that has grown since the last call.
    pub(crate) fn log_so_far(&self) -> Option<LogWrite> {
        let buffer = self.log.get()?;
        let state = &mut *buffer.state.lock();
        let log = state.log.as_ref().filter(|_| std::mem::take(&mut state.has_unsent))?;
        state.may_be_stored = true;
        Some(buffer.write_of(log))
    }

    /// Ends the log, and gives it if it has events that `are_wanted`, or if Redis may have a part of it.
    #[inline]
    pub(crate) fn last_log(&self, are_wanted: impl FnOnce() -> bool) -> Option<LogWrite> {
        let buffer = self.log.get()?;
        let state = &mut *buffer.state.lock();
        let log = state.log.take()?;
        (state.may_be_stored || (state.has_unsent && are_wanted())).then(|| buffer.write_of(&log))
    }
}
