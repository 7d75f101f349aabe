//! Bounded polling, for conditions that send no signal.

use std::thread;
use std::time::{Duration, Instant};

/// The default limit on a wait. It is generous because only a failing test reaches it.
pub const DEADLINE: Duration = Duration::from_secs(30);

pub(crate) const INTERVAL: Duration = Duration::from_millis(10);

/// Polls until `condition` holds, and panics with `what` after [`DEADLINE`].
pub async fn eventually(what: &str, condition: impl AsyncFnMut() -> bool) {
    eventually_within(what, DEADLINE, condition).await;
}

/// [`eventually`] with a given limit.
pub async fn eventually_within(
    what: &str,
    limit: Duration,
    mut condition: impl AsyncFnMut() -> bool,
) {
    let polling = async {
        while !condition().await {
            tokio::time::sleep(INTERVAL).await;
        }
    };
    let outcome = tokio::time::timeout(limit, polling).await;
    assert!(outcome.is_ok(), "timed out after {limit:?} waiting for: {what}");
}

/// The blocking form of [`eventually`].
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    wait_until_within(what, DEADLINE, condition);
}

/// The blocking form of [`eventually_within`].
#[track_caller]
pub fn wait_until_within(what: &str, limit: Duration, mut condition: impl FnMut() -> bool) {
    let outcome = poll(limit, || condition().then_some(()));
    assert!(outcome.is_some(), "timed out after {limit:?} waiting for: {what}");
}

/// [`wait_until`] for a condition that yields a value.
#[track_caller]
pub(crate) fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll(DEADLINE, probe) else {
        panic!("timed out after {DEADLINE:?} waiting for: {what}");
    };
    found
}

/// The answer, if there is at least one and all are the same.
pub(crate) fn unanimous<T: PartialEq>(mut answers: impl Iterator<Item = Option<T>>) -> Option<T> {
    let first = answers.next()??;
    answers.all(|answer| answer.as_ref() == Some(&first)).then_some(first)
}

pub(crate) fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = probe();
        if found.is_some() || start.elapsed() >= limit {
            return found;
        }
        thread::sleep(INTERVAL);
    }
}
