//! Renews the lease on every job that the worker holds, and audits the ledgers against Redis.

use std::sync::Arc;

use tokio::time;

use crate::{
    error::Result,
    worker::{
        engine::{PARTITIONS_PER_CALL, PartitionSet, Service, WorkerState, members},
        telemetry::Event,
    },
};

pub(super) struct Renewer(pub(super) Arc<PartitionSet>);

impl Service for Renewer {
    const PURPOSE: &'static str = "renew its leases";

    async fn wait(&mut self, worker: &Arc<WorkerState>) {
        let _ =
            time::timeout(worker.settings.lease / 4, self.0.lease.wake_renewer.notified()).await;
    }

    async fn tick(&mut self, worker: &Arc<WorkerState>) -> Result<()> {
        for partitions in self.0.partitions().chunks(PARTITIONS_PER_CALL) {
            for partition in partitions {
                partition.ledger.begin_audit();
            }
            let pending =
                worker.store.renew(&members(partitions), worker.settings.lease / 8).await?;
            for (partition, pending) in partitions.iter().zip(pending) {
                let (jobs, has_strays) = partition.ledger.finish_audit(pending);
                if jobs > 0 {
                    partition.meter.count(Event::LeaseLost, jobs as u64);
                    let queue = partition.queue();
                    tracing::warn!(queue, jobs, "the worker has lost leases, and stops those jobs");
                }
                if has_strays {
                    partition.lease.set.wake_rescuer.notify_one();
                }
            }
        }
        Ok(())
    }
}
