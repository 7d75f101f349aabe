//! Delivers follow-ups, children and reports from a partition's outbox.

use std::sync::Arc;

use crate::{
    error::Result,
    worker::engine::{ServedPartition, Service, WorkerState},
};

pub(super) struct Relayer(pub(super) Arc<ServedPartition>);

impl Service for Relayer {
    const PURPOSE: &'static str = "deliver follow-ups";

    async fn wait(&mut self, _: &Arc<WorkerState>) {
        self.0.scope.outbox.has_rows.notified().await;
    }

    async fn tick(&mut self, worker: &Arc<WorkerState>) -> Result<()> {
        worker.store.relay(self.0.stored()).await
    }
}
