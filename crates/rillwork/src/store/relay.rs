//! Carries rows from a partition's outbox to their targets: follow-ups, and reports to batches.

use bytes::{BufMut, Bytes};
use futures_util::future::join_all;

use super::{Command, Partition, Staged, Store, net::slot_of, on, script::script};
use crate::error::Result;

/// A job that is enqueued when another completes.
#[derive(Debug, Clone)]
pub(crate) struct FollowUp {
    pub(super) target: Bytes,
    pub(super) row: Bytes,
}

impl FollowUp {
    pub(crate) fn new(target: &Partition, job: &Staged) -> Self {
        let mut row = job.due.to_plan().to_vec();
        row.put_slice(&job.bytes);
        Self { target: target.base.clone(), row: row.into() }
    }

    /// What it counts for in a batch of outcomes, where each costs a few commands however small.
    pub(crate) fn weight(&self) -> usize {
        self.row.len().max(1024)
    }
}

impl Store {
    /// Empties the outbox. A target that fails holds up no other.
    pub(crate) async fn relay(&self, source: &Partition) -> Result<()> {
        let mut reply = self.eval(on(script!("outbox"), source)).await?;
        reply.item()?;
        let mut relays = Vec::new();
        for target in reply.list()? {
            relays.push(self.relay_to(source, target.bytes()?));
        }
        join_all(relays).await.into_iter().collect()
    }

    async fn relay_to(&self, source: &Partition, target: Bytes) -> Result<()> {
        let mut arrived = None::<Bytes>;
        loop {
            let command = on(script!("outbox"), source).arg(&target).args(arrived.take());
            let mut reply = self.eval(command).await?;
            reply.item()?;
            let rows = reply.rows(|mut entry| {
                let (id, mut fields) = (entry.bytes()?, entry.list()?);
                fields.item()?;
                Ok([id, fields.bytes()?])
            })?;
            let Some([last, _]) = rows.last() else { return Ok(()) };
            arrived = Some(last.clone());
            let command = Command::script(script!("relay"), slot_of(&target), 1);
            self.eval(command.args([&target, &source.base]).args(rows.into_iter().flatten()))
                .await?;
        }
    }
}
