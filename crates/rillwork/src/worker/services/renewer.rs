//! Renews the lease on every job that the worker holds, and audits the ledgers against Redis.

use std::sync::Arc;

use tokio::time;

use super::Service;
use crate::{
    error::Result,
    worker::{
        meter::Event,
        shared::Shared,
        team::{SOURCES_PER_CALL, Team, members},
    },
};

pub(super) struct Renewer(pub(super) Arc<Team>);

impl Service for Renewer {
    const PURPOSE: &'static str = "renew its leases";

    async fn wait(&mut self, shared: &Arc<Shared>) {
        let _ = time::timeout(shared.settings.lease / 4, self.0.bells.renew.notified()).await;
    }

    async fn tick(&mut self, shared: &Arc<Shared>) -> Result<()> {
        for sources in self.0.sources().chunks(SOURCES_PER_CALL) {
            for source in sources {
                source.ledger.begin_audit();
            }
            let pending = shared.store.renew(&members(sources), shared.settings.lease / 8).await?;
            for (source, pending) in sources.iter().zip(pending) {
                let (jobs, has_strays) = source.ledger.finish_audit(pending);
                if jobs > 0 {
                    source.meter.count(Event::LeaseLost, jobs as u64);
                    let queue = source.queue();
                    tracing::warn!(queue, jobs, "the worker has lost leases, and stops those jobs");
                }
                if has_strays {
                    source.bells.rescue.notify_one();
                }
            }
        }
        Ok(())
    }
}
