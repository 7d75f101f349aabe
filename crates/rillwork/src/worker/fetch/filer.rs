//! Files new jobs under their tenants and keys while no slot is free, so that a small tenant's job is not still behind
//! a large one's when a slot comes free. Each admission files some too.

use std::sync::Arc;

use super::admit;
use crate::{
    error::Result,
    worker::engine::{ServedPartition, Service, WorkerState},
};

pub(super) struct Filer(pub(super) Arc<ServedPartition>);

impl Service for Filer {
    const PURPOSE: &'static str = "file new jobs";

    async fn wait(&mut self, _: &Arc<WorkerState>) {
        self.0.fetch.wake_filer.notified().await;
    }

    async fn tick(&mut self, worker: &Arc<WorkerState>) -> Result<()> {
        if self.0.can_take_jobs() {
            let _admitting = self.0.fetch.admitting.read().await;
            admit(&worker.store, &self.0, 0).await?;
        }
        Ok(())
    }
}
