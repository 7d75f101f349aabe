//! Batches of jobs with a callback.

use bytes::Bytes;

use crate::store::{Confirm, Partition, Staged, Store, script::script};
use crate::{error::Result, job::JobId};

impl Store {
    /// Stores a batch's callback. Gives the address that each of the batch's jobs carries, so that it can report its
    /// end.
    pub(crate) async fn open_batch(&self, home: &Partition, callback: &Staged) -> Result<Bytes> {
        let command = self.once(script!("compose/batch"), home).arg(callback.id).arg("open");
        let plan = Bytes::copy_from_slice(&callback.due.to_plan());
        self.eval(command.arg(&callback.bytes).arg(plan)).await?;
        Ok(home.return_address(callback.id))
    }

    /// Fixes how many jobs the batch waits for. Says whether the batch was still there.
    pub(crate) async fn seal_batch(
        &self,
        home: &Partition,
        id: JobId,
        jobs: usize,
        confirm: Confirm,
    ) -> Result<bool> {
        let command = self.once(script!("compose/batch"), home).arg(id).arg("seal");
        self.call_confirmed(&command.arg(jobs), home.slot, confirm).await?.list()?.flag()
    }
}
