use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::error::{Error, ErrorKind, Result};

/// However often trouble comes and goes, it is logged only this often.
const LOG_EVERY: Duration = Duration::from_secs(10);

/// Tells whether a worker can work. Made by [`Worker::health`](crate::Worker::health), and cheap to
/// clone and to ask.
///
/// ```
/// let health = rillwork::Worker::new("mailers").health();
/// assert_eq!(health.check().unwrap_err().to_string(), "the worker has not been run");
/// ```
#[derive(Debug, Clone)]
pub struct Health(Arc<Mutex<State>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    NotRun,
    Starting,
    Running,
    Stopping,
    Stopped,
}

#[derive(Debug)]
struct State {
    phase: Phase,
    /// By reporter, with the time at which each began.
    problems: BTreeMap<u64, (Error, Instant)>,
    reporters: u64,
    warned_at: Option<Instant>,
    owes_all_clear: bool,
}

impl Health {
    pub(crate) fn new() -> Self {
        let (phase, problems) = (Phase::NotRun, BTreeMap::new());
        let state = State { phase, problems, reporters: 0, warned_at: None, owes_all_clear: false };
        Self(Arc::new(Mutex::new(state)))
    }

    /// Whether the worker is running and Redis serves it. A worker that is merely busy is ready.
    pub fn is_ready(&self) -> bool {
        self.check().is_ok()
    }

    /// Like [`is_ready`](Self::is_ready), with an error that says why not.
    pub fn check(&self) -> Result<()> {
        let state = self.0.lock();
        let problem = state.problems.values().next().filter(|_| state.phase < Phase::Stopping);
        let why = match (problem, state.phase) {
            (Some((error, _)), _) => return Err(error.clone()),
            (None, Phase::Running) => return Ok(()),
            (None, Phase::NotRun) => "the worker has not been run",
            (None, Phase::Starting) => "the worker is starting",
            (None, Phase::Stopping) => "the worker is shutting down",
            (None, Phase::Stopped) => "the worker has stopped",
        };
        Err(Error::new(ErrorKind::Unavailable, why))
    }

    /// Phases only advance.
    pub(crate) fn enter(&self, phase: Phase) {
        let mut state = self.0.lock();
        state.phase = state.phase.max(phase);
    }

    pub(crate) fn stopped_on_drop(&self) -> impl Send + Sync + use<> {
        struct Guard(Health);
        impl Drop for Guard {
            fn drop(&mut self) {
                self.0.enter(Phase::Stopped);
            }
        }
        Guard(self.clone())
    }

    /// A problem that has lasted for this long.
    pub(crate) fn problem_older_than(&self, age: Duration) -> Option<Error> {
        let state = self.0.lock();
        state
            .problems
            .values()
            .find(|(_, since)| since.elapsed() > age)
            .map(|(error, _)| error.clone())
    }

    pub(crate) fn reporter(&self) -> Reporter {
        let mut state = self.0.lock();
        state.reporters += 1;
        Reporter { health: self.clone(), id: state.reporters, failing: false }
    }
}

/// One service's say in the worker's health.
pub(crate) struct Reporter {
    health: Health,
    id: u64,
    failing: bool,
}

impl Reporter {
    pub(crate) fn failed(&mut self, error: &Error) {
        self.failing = true;
        let mut state = self.health.0.lock();
        let since = state.problems.get(&self.id).map_or_else(Instant::now, |(_, since)| *since);
        state.problems.insert(self.id, (error.clone(), since));
        if state.warned_at.is_none_or(|at| at.elapsed() > LOG_EVERY) {
            (state.warned_at, state.owes_all_clear) = (Some(Instant::now()), true);
            drop(state);
            tracing::warn!(%error, "the worker is in trouble, and keeps trying");
        }
    }

    pub(crate) fn succeeded(&mut self) {
        if !std::mem::take(&mut self.failing) {
            return;
        }
        let mut state = self.health.0.lock();
        state.problems.remove(&self.id);
        if state.problems.is_empty() && std::mem::take(&mut state.owes_all_clear) {
            drop(state);
            tracing::info!("the worker has recovered");
        }
    }
}
