//! Moves delayed jobs and retries to their streams when they fall due.

use std::sync::Arc;

use crate::{
    error::Result,
    worker::engine::{ServedPartition, Service, WorkerState},
};

pub(super) struct Promoter(pub(super) Arc<ServedPartition>);

impl Service for Promoter {
    const PURPOSE: &'static str = "promote due jobs";

    async fn wait(&mut self, _: &Arc<WorkerState>) {
        self.0.upkeep.next_due.reached().await;
    }

    async fn tick(&mut self, worker: &Arc<WorkerState>) -> Result<()> {
        let promoted = worker.store.promote(self.0.member()).await?;
        if promoted.missing > 0 {
            let (queue, jobs) = (self.0.queue(), promoted.missing);
            tracing::error!(queue, jobs, "somebody has deleted the payloads of delayed jobs");
        }
        self.0.upkeep.come_back(&self.0.upkeep.next_due, promoted.next_due);
        Ok(())
    }
}
