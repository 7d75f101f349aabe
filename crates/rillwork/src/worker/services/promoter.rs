//! Moves delayed jobs and retries to their streams when they fall due.

use std::sync::Arc;

use tokio::time::{self, Instant};

use super::Service;
use crate::{
    error::Result,
    worker::{shared::Shared, source::Source},
};

pub(super) struct Promoter(pub(super) Arc<Source>);

impl Service for Promoter {
    const PURPOSE: &'static str = "promote due jobs";

    async fn wait(&mut self, _: &Arc<Shared>) {
        loop {
            let changed = self.0.due_changed.notified();
            match self.0.next_due() {
                None => changed.await,
                Some(due) if due <= Instant::now() => return,
                Some(due) => drop(time::timeout_at(due, changed).await),
            }
        }
    }

    async fn tick(&mut self, shared: &Arc<Shared>) -> Result<()> {
        self.0.clear_due();
        let promoted = shared.store.promote(self.0.seat()).await?;
        if promoted.missing > 0 {
            let (queue, jobs) = (self.0.queue(), promoted.missing);
            tracing::error!(queue, jobs, "somebody has deleted the payloads of delayed jobs");
        }
        if let Some(wait) = promoted.next_due {
            self.0.expect_due(Instant::now() + wait);
        }
        Ok(())
    }
}
