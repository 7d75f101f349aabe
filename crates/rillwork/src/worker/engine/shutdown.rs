//! The order in which a worker stops. Leases are renewed until the last step.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::{join, join_all};
use tokio::time::{self, Instant};
use tokio_util::sync::CancellationToken;

use super::{PARTITIONS_PER_CALL, PartitionSet, WorkerState, members, poll_until};
use crate::{
    handler::Interrupt,
    worker::{
        lease,
        run::Accepts,
        settle::{Held, verdict},
        telemetry::Phase,
        upkeep,
    },
};

/// How long to wait for stopped handlers to be dropped. One that blocks its thread cannot be, and is left behind.
const STOP_TIMEOUT: Duration = Duration::from_millis(250);
const FLUSH_TIMEOUT: Duration = Duration::from_millis(1500);
const LEAVE_RETRY: Duration = Duration::from_millis(20);

pub(crate) async fn run(worker: &Arc<WorkerState>, abandon: &CancellationToken) {
    worker.health.enter(Phase::Stopping);
    stop_reading(worker).into_iter().for_each(verdict::hand_back);
    interrupt(worker, Interrupt::WindDown);
    // The heartbeat lets a peer go on duty in this worker's place.
    worker.sets().iter().for_each(|set| set.lease.beat_now());

    // The grace period also serves to get outcomes to a server that is briefly away.
    let held =
        || worker.partitions().iter().map(|partition| partition.ledger.held()).sum::<usize>();
    let settled = time::timeout(worker.settings.shutdown_timeout, poll_until(|| held() == 0));
    join(end_reads(worker), abandon.run_until_cancelled(settled)).await;
    interrupt(worker, Interrupt::Stop);
    let _ = time::timeout(STOP_TIMEOUT, poll_until(|| worker.run.inbox.running() == 0)).await;
    for partition in worker.partitions() {
        for (receipt, attempt) in partition.ledger.unfinished() {
            let (partition, since) = (Arc::clone(&partition), Instant::now());
            verdict::hand_back(Held { attempt, partition, receipt, since });
        }
    }

    worker.leaving.cancel();
    worker.before_leaving.close();
    let leaving = async {
        worker.before_leaving.wait().await;
        let sets = worker.sets();
        join(upkeep::withdraw(worker), join_all(sets.iter().map(|set| leave(worker, set)))).await
    };
    let _ = time::timeout(FLUSH_TIMEOUT, leaving).await;
    match held() {
        0 => tracing::info!("the worker has stopped"),
        jobs => tracing::warn!(
            jobs,
            "the worker has stopped before Redis had every outcome, or `on_dead` every letter; a job with no outcome runs again after the lease"
        ),
    }
}

/// Ends reading and running at once, and records nothing.
pub(super) fn halt(worker: &WorkerState) {
    stop_reading(worker);
    worker.fetch.store.disconnect();
    interrupt(worker, Interrupt::Stop);
}

fn stop_reading(worker: &WorkerState) -> Vec<Held> {
    worker.stopping.cancel();
    let mut unstarted = worker.run.quarantine.close();
    unstarted.extend(worker.run.inbox.accept(Accepts::Nothing));
    unstarted
}

/// A read that is still blocked when the worker has left would take a job, which would then wait for a lease.
async fn end_reads(worker: &WorkerState) {
    worker.fetch.store.hang_up().await;
    // The reads that were cut off may have taken jobs, which the audit finds.
    worker.sets().iter().for_each(|set| set.lease.audit_now());
}

fn interrupt(worker: &WorkerState, interrupt: Interrupt) {
    for (_, attempt) in
        worker.partitions().iter().flat_map(|partition| partition.ledger.unfinished())
    {
        attempt.interrupt(interrupt);
    }
}

async fn leave(worker: &WorkerState, set: &PartitionSet) {
    let partitions = set.partitions();
    for partitions in partitions.chunks(PARTITIONS_PER_CALL) {
        loop {
            poll_until(|| partitions.iter().all(|partition| partition.ledger.held() == 0)).await;
            // The queue's history still lacks what has been counted since the last heartbeat.
            while partitions.iter().any(|partition| partition.meter.unsent(true).is_some())
                && lease::beat(worker, partitions).await.is_ok()
            {}
            if worker.store.leave(&members(partitions)).await.is_ok_and(|left| left) {
                break;
            }
            // Redis has deliveries that never arrived. An audit finds them and hands them back.
            set.lease.audit_now();
            time::sleep(LEAVE_RETRY).await;
        }
    }
    // Follow-ups would otherwise wait for the next worker of this queue.
    for partition in
        partitions.iter().filter(|partition| partition.scope.outbox.is_used.load(Relaxed))
    {
        if let Err(error) = worker.store.relay(partition.stored()).await {
            tracing::warn!(%error, queue = partition.queue(), "follow-ups are left for the next worker");
        }
    }
    // The last worker to go would otherwise leave its last second's jobs in memory.
    for partition in partitions.iter().filter(|partition| partition.lease.is_joined()) {
        for &lane in partition.lanes() {
            if upkeep::trim(worker, partition, lane).await.is_err() {
                return;
            }
        }
    }
}
