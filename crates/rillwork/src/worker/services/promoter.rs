//! Moves delayed jobs and retries to their streams when they fall due.

use std::sync::Arc;

use tokio::time::Instant;

use super::Service;
use crate::{
    error::Result,
    worker::{shared::Shared, source::Source},
};

pub(super) struct Promoter(pub(super) Arc<Source>);

impl Service for Promoter {
    const PURPOSE: &'static str = "promote due jobs";

    async fn wait(&mut self, _: &Arc<Shared>) {
        self.0.next_due.rung().await;
    }

    async fn tick(&mut self, shared: &Arc<Shared>) -> Result<()> {
        let promoted = shared.store.promote(self.0.member()).await?;
        if promoted.missing > 0 {
            let (queue, jobs) = (self.0.queue(), promoted.missing);
            tracing::error!(queue, jobs, "somebody has deleted the payloads of delayed jobs");
        }
        if let Some(wait) = promoted.next_due {
            self.0.next_due.set(Instant::now() + wait);
        }
        Ok(())
    }
}
