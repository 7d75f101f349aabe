//! An outcome on its way to Redis. It is counted and logged only once Redis has it, since the job may
//! turn out to be cancelled.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use super::ledger::Receipt;
use crate::{
    client::DeadLetter,
    handler::Attempt,
    job::EntryId,
    store::{Destination, Fate, Move, StoredLetter},
    worker::{engine::ServedPartition, telemetry::Event},
};

pub(super) struct Outgoing {
    pub(super) receipt: Receipt,
    pub(super) moved: Move,
    pub(super) event: Event,
    /// Left out of a handler's success, so that its payload is freed.
    pub(super) attempt: Option<Arc<Attempt>>,
    /// Why the attempt failed, if another follows.
    pub(super) error: Option<String>,
}

impl Outgoing {
    pub(super) fn report(&self, partition: &ServedPartition, fate: Fate) {
        let event = if fate == Fate::Cancelled { Event::Cancelled } else { self.event };
        partition.meter.count(event, 1);
        if let Some(attempt) = &self.attempt {
            attempt.is_outcome_refused.store(fate == Fate::NotHeld, Relaxed);
            self.log(attempt, fate);
        }
    }

    /// The letter that Redis now has of the job, if it has died.
    pub(super) fn letter(&self, partition: &ServedPartition, fate: Fate) -> Option<DeadLetter> {
        let (Fate::Moved | Fate::Compensated, Destination::Dead { reason, error }) =
            (fate, &self.moved.to)
        else {
            return None;
        };
        let client = &partition.scope.client;
        let letter = StoredLetter {
            entry: EntryId { millis: client.store().unix_millis(), sequence: 0 },
            reason: *reason,
            error: error.clone(),
            job: self.moved.job.clone(),
            is_compensated: fate == Fate::Compensated,
        };
        Some(DeadLetter::new(client, partition.stored(), letter))
    }

    fn log(&self, ended: &Attempt, fate: Fate) {
        let (id, kind, queue) = (ended.job.id, ended.kind(), ended.scope.queue());
        match (fate, &self.moved.to, &self.error) {
            (Fate::Cancelled, ..) => {
                tracing::info!(%id, kind, queue, handle = %ended.address(), "a cancelled job has stopped");
            }
            (_, Destination::Later(delay), Some(error)) => {
                let (attempt, handle) = (self.moved.job.failures, ended.address());
                tracing::warn!(%id, kind, attempt, ?error, retry_in = ?delay, %handle, "an attempt failed");
            }
            (_, Destination::Dead { reason, error }, _) => {
                let handle = ended.address();
                tracing::error!(%id, kind, queue, %reason, ?error, %handle, "giving up on a job");
            }
            _ => {}
        }
    }
}
