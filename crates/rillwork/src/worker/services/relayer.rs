//! Delivers follow-ups, and reports to batches, from a partition's outbox.

use std::sync::Arc;

use super::Service;
use crate::{
    error::Result,
    worker::{shared::Shared, source::Source},
};

pub(super) struct Relayer(pub(super) Arc<Source>);

impl Service for Relayer {
    const PURPOSE: &'static str = "deliver follow-ups";

    async fn wait(&mut self, _: &Arc<Shared>) {
        self.0.relay.notified().await;
    }

    async fn tick(&mut self, shared: &Arc<Shared>) -> Result<()> {
        shared.store.relay(&self.0.member().partition).await
    }
}
