//! Cancels the children that workflows no longer want, and looks for those that have not reported.

use std::sync::Arc;

use tokio::time::Instant;

use crate::{
    error::Result,
    worker::engine::{ServedPartition, Service, WorkerState},
};

pub(super) struct Tender(pub(super) Arc<ServedPartition>);

impl Service for Tender {
    const PURPOSE: &'static str = "look after the children of workflows";

    async fn wait(&mut self, _: &Arc<WorkerState>) {
        self.0.upkeep.next_check.reached().await;
    }

    async fn tick(&mut self, worker: &Arc<WorkerState>) -> Result<()> {
        let next = worker.store.tend(self.0.stored(), false).await?.next;
        self.0.upkeep.come_back(&self.0.upkeep.next_check, Instant::now(), next);
        Ok(())
    }
}
