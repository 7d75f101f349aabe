//! Lines jobs up, and runs their handlers on the caller's runtime.

mod inbox;
mod quarantine;
mod read_ahead;
mod runner;
mod watchdog;

use std::sync::Arc;

use tokio::runtime::Handle;

pub(super) use self::inbox::{Accepts, Room};
use self::{inbox::Inbox, quarantine::Quarantine};
use super::{
    engine::{ServedPartition, WorkerState, serve},
    settle::{Held, hold, verdict},
};
use crate::store::Entry;

pub(crate) struct PerWorker {
    /// The caller's runtime.
    pub(crate) runtime: Handle,
    pub(crate) inbox: Inbox,
    pub(crate) quarantine: Quarantine,
}

impl PerWorker {
    pub(crate) fn new(concurrency: usize) -> Self {
        let (inbox, quarantine) = (Inbox::new(concurrency), Quarantine::new());
        Self { runtime: Handle::current(), inbox, quarantine }
    }
}

pub(crate) fn start(worker: &Arc<WorkerState>) {
    tokio::spawn(serve(worker, watchdog::Watchdog::default()));
    tokio::spawn(serve(worker, quarantine::SuspectRunner::default()));
}

/// Takes charge of deliveries. It lines them up to run if they `may_start`, and otherwise hands them
/// back, so that they pass through admission.
pub(crate) fn receive(
    worker: &Arc<WorkerState>,
    partition: &Arc<ServedPartition>,
    entries: Vec<Entry>,
    may_start: bool,
) {
    let mut jobs = hold(partition, entries);
    if !may_start {
        return jobs.into_iter().for_each(verdict::hand_back);
    }
    let can_run = |job: &Held| {
        job.attempt.kind().is_some_and(|kind| worker.registry.executor(kind).is_some())
    };
    for suspect in jobs.extract_if(.., |job| job.attempt.is_suspect() && can_run(job)) {
        worker.run.quarantine.add(suspect);
    }
    match worker.run.inbox.push(jobs) {
        Ok(Some(ticket)) => runner::spawn(worker, ticket),
        Ok(None) => {}
        Err(refused) => refused.into_iter().for_each(verdict::hand_back),
    }
}
