//! When a connection's silence has lasted too long. It is kept here and not by each caller, because
//! callers with short timeouts of their own would each give up before noticing.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Command;

#[derive(Default)]
pub(super) struct Silence(Mutex<State>);

#[derive(Default)]
struct State {
    /// When the first request since the last reply runs out of patience.
    overdue_at: Option<Instant>,
    /// For how long the requests in flight may block those behind them.
    blocked_for: Duration,
}

/// A request in flight.
pub(super) struct Expected<'a> {
    silence: &'a Silence,
    blocks_for: Duration,
    pub(super) overdue_at: Instant,
    answered: bool,
}

impl Silence {
    pub(super) fn expect(&self, command: &Command, now: Instant) -> Expected<'_> {
        let mut state = self.0.lock();
        let overdue_at = now + state.blocked_for + command.patience();
        state.overdue_at.get_or_insert(overdue_at);
        state.blocked_for += command.blocks_for;
        Expected { silence: self, blocks_for: command.blocks_for, overdue_at, answered: false }
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.0.lock().overdue_at.is_some_and(|at| at < Instant::now())
    }
}

impl Expected<'_> {
    pub(super) fn answered(mut self) {
        self.answered = true;
    }
}

impl Drop for Expected<'_> {
    fn drop(&mut self) {
        let mut state = self.silence.0.lock();
        state.blocked_for -= self.blocks_for;
        if self.answered {
            state.overdue_at = None;
        }
    }
}
