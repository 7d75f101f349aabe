//! Moving the items of a plain list into a queue.

use bytes::Bytes;

use super::{Command, FollowUp, Partition, Store, net::slot_of, on, script::script};
use crate::error::Result;

/// A list, with the keys beside it in its slot.
#[derive(Debug, Clone)]
pub(crate) struct ImportKeys {
    list: Bytes,
    staged: Bytes,
    pub(crate) rejected: String,
}

impl ImportKeys {
    pub(crate) fn new(list: &str) -> Self {
        let has_tag = list
            .split_once('{')
            .and_then(|(_, rest)| rest.find('}'))
            .is_some_and(|length| length > 0);
        let stem =
            if has_tag { format!("{list}:rillwork") } else { format!("{{{list}}}:rillwork") };
        Self {
            list: list.to_owned().into(),
            staged: format!("{stem}:importing").into(),
            rejected: format!("{stem}:rejected"),
        }
    }

    fn call(&self) -> Command {
        Command::script(script!("import"), slot_of(&self.list), 3)
            .args([&self.list, &self.staged])
            .arg(self.rejected.clone())
    }
}

impl Store {
    /// The next items, each after its id. They come again until they are finished.
    pub(crate) async fn take_items(
        &self,
        keys: &ImportKeys,
        from_left: bool,
    ) -> Result<Vec<(Bytes, Bytes)>> {
        let mut reply = self.eval(keys.call().arg(if from_left { "LPOP" } else { "RPOP" })).await?;
        reply.item()?;
        reply.rows(|mut entry| {
            let (id, mut fields) = (entry.bytes()?, entry.list()?);
            fields.item()?;
            Ok((id, fields.bytes()?))
        })
    }

    /// Enqueues the items that have a job, sets the others aside, and gives the list's length.
    pub(crate) async fn finish_items(
        &self,
        keys: &ImportKeys,
        target: &Partition,
        items: &[(Bytes, Option<FollowUp>)],
    ) -> Result<u64> {
        let Some((last, _)) = items.last() else { return Ok(0) };
        let rows = items.iter().filter_map(|(id, job)| Some([id, &job.as_ref()?.row]));
        self.eval(on(script!("relay"), target).arg(&keys.staged).args(rows.flatten())).await?;
        let rejected = items.iter().filter(|(_, job)| job.is_none()).map(|(id, _)| id);
        self.eval(keys.call().arg(last).args(rejected)).await?.number()
    }
}
