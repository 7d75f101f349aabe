//! Tells the groups whose workers are gone from those whose workers only could not reach Redis.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::sleep;

use crate::{
    error::Result,
    store::{Layout, Partition, Store, on, script::script},
};

const MILLIS_BETWEEN_LOOKS: u64 = 100;
/// A silent worker is given the length of its lease to come back, within these bounds, as it does before a peer takes
/// its jobs over.
const PATIENCE_MILLIS: (u64, u64) = (1000, 5000);

/// The shards and groups in which jobs are pending and no worker is left to finish them.
pub(crate) struct Deserted<'a>(Vec<(&'a Partition, &'a str)>);

impl Deserted<'_> {
    pub(super) fn has(&self, partition: &Partition, group: &str) -> bool {
        self.0.iter().any(|(shard, name)| shard.base == partition.base && *name == group)
    }
}

impl Store {
    pub(crate) async fn deserted<'a>(&self, queue: &'a Layout) -> Result<Deserted<'a>> {
        let (mut places, mut watches) = (Vec::new(), Vec::new());
        for partition in &queue.partitions {
            for group in &queue.groups {
                places.push((partition, group.as_str()));
                watches.push(self.is_deserted(partition, group));
            }
        }
        let verdicts = try_join_all(watches).await?;
        let found = places.into_iter().zip(verdicts).filter(|(_, is_deserted)| *is_deserted);
        Ok(Deserted(found.map(|(place, _)| place).collect()))
    }

    /// Lets the groups' silent workers come back, before a change that is refused while they are alive.
    pub(crate) async fn hear_from_workers(
        &self,
        partitions: &[Partition],
        groups: &[impl AsRef<str>],
    ) -> Result<()> {
        let watches = partitions.iter().flat_map(|partition| {
            groups.iter().map(move |group| self.has_workers(partition, group.as_ref()))
        });
        try_join_all(watches.collect::<Vec<_>>()).await.map(drop)
    }

    async fn is_deserted(&self, partition: &Partition, group: &str) -> Result<bool> {
        let has_pending_jobs = self.counts(partition, group).await?.running > 0;
        Ok(has_pending_jobs && !self.has_workers(partition, group).await?)
    }

    /// Just after an outage every worker looks dead, and after a loss of data it has no record at all. So this answers
    /// once each is back or has stayed silent. It counts polls and not time, so that a further outage does not use up
    /// the wait.
    async fn has_workers(&self, partition: &Partition, group: &str) -> Result<bool> {
        let ((least, most), mut watched) = (PATIENCE_MILLIS, 0);
        loop {
            let awaits_newcomer = watched < most && self.has_newcomers(partition, group).await?;
            let workers = self.workers(partition, group).await?;
            if !awaits_newcomer
                && workers.iter().all(|it| it.is_alive || watched >= it.lease.clamp(least, most))
            {
                return Ok(workers.iter().any(|worker| worker.is_alive));
            }
            sleep(Duration::from_millis(MILLIS_BETWEEN_LOOKS)).await;
            watched += MILLIS_BETWEEN_LOOKS;
        }
    }

    async fn has_newcomers(&self, partition: &Partition, group: &str) -> Result<bool> {
        let command = on(script!("lease/newcomers"), partition).arg(group.to_owned());
        Ok(self.eval(command).await?.number::<u64>()? > 0)
    }
}
