//! Moves delayed jobs, retries and suspended jobs to their streams when they fall due.

use std::sync::Arc;

use tokio::time::Instant;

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
        // The next call takes as long to arrive as this one, so the wait counts from now.
        let asked_at = Instant::now();
        let promoted = worker.store.promote(self.0.member()).await?;
        if promoted.missing > 0 {
            let (queue, jobs) = (self.0.queue(), promoted.missing);
            tracing::error!(queue, jobs, "somebody has deleted the payloads of delayed jobs");
        }
        if promoted.is_check_due {
            self.0.upkeep.next_check.set(asked_at);
        }
        self.0.upkeep.come_back(&self.0.upkeep.next_due, asked_at, promoted.next_due);
        Ok(())
    }
}
