//! Tenants take turns, and each has limits, a pause and counts of its own.

mod counts;
mod fairness;
mod limits;
mod refusals;

use std::ops::Range;

use rillwork::{NewJob, Tenant, TenantStats};
use testbed::eventually;

use super::rig::{Rig, tasks};
use crate::support::{GROUP, QUEUE};

fn jobs_of(tenant: &str, numbers: Range<u32>) -> impl Iterator<Item = NewJob> {
    tasks(numbers).map(move |job| job.tenant(tenant))
}

/// How many of the numbers are in each of the first thousands.
fn by_thousand<const N: usize>(numbers: &[u32]) -> [usize; N] {
    std::array::from_fn(|thousand| {
        numbers.iter().filter(|&&number| number as usize / 1000 == thousand).count()
    })
}

impl Rig {
    fn tenant(&self, name: &str) -> Tenant {
        self.client.tenant(QUEUE, GROUP, name)
    }

    async fn add_for(&self, tenant: &str, numbers: Range<u32>) {
        self.add_all(jobs_of(tenant, numbers)).await;
    }

    async fn pauses_end(&self) {
        eventually("no tenant is paused", async || {
            let tenants = self.client.tenants(QUEUE, GROUP).await.unwrap();
            !tenants.by_backlog().iter().any(TenantStats::is_paused)
        })
        .await;
    }

    /// Waiting and running.
    async fn tenant_counts_become(&self, name: &str, wanted: [u64; 2]) {
        eventually(&format!("{name} has {wanted:?}"), async || {
            let stats = self.tenant(name).stats().await.unwrap();
            [stats.waiting(), stats.running()] == wanted
        })
        .await;
    }
}
