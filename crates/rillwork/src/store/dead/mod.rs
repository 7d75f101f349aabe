//! A group's dead letters on one partition.

use bytes::Bytes;

use crate::store::{Items, Partition, Rows, Start, Store, delivery::all_bytes, on, script::script};
use crate::{
    error::Result,
    job::{DeadReason, EntryId, Envelope, JobId},
};

#[derive(Debug, Clone)]
pub(crate) struct StoredLetter {
    pub(crate) entry: EntryId,
    pub(crate) reason: DeadReason,
    pub(crate) error: String,
    pub(crate) job: Envelope,
}

impl StoredLetter {
    fn parse(mut entry: Items, partition: &Partition) -> Result<Self> {
        let (entry, fields) = (entry.entry_id()?, all_bytes(entry.list()?)?);
        let field = |wanted: &str| {
            let mut pairs = fields.chunks_exact(2);
            pairs.find(|pair| pair[0] == wanted).map(|pair| pair[1].clone()).unwrap_or_default()
        };
        let text = |name| String::from_utf8_lossy(&field(name)).into_owned();
        let id = || text("id").parse().unwrap_or_else(|_| JobId::of_entry(&partition.base, entry));
        let job = Envelope::from_value(field("job"), id);
        Ok(Self { entry, reason: DeadReason::parse(&text("reason")), error: text("error"), job })
    }
}

impl Store {
    /// Letters up to `end`. Without one, it also gives the id of the newest letter.
    pub(crate) async fn dead_page(
        &self,
        partition: &Partition,
        group: &str,
        (start, end): (Start, Option<EntryId>),
        most: usize,
    ) -> Result<(Rows<StoredLetter>, Option<EntryId>)> {
        let end = end.map_or_else(|| "+".to_owned(), |end| end.to_string());
        let command =
            on(script!("dead/page"), partition).args([group.to_owned(), start.text(), end]);
        let mut reply = self.eval(command.arg(most)).await?;
        let reached_end = reply.flag()?;
        let rows = reply.rows(|entry| StoredLetter::parse(entry, partition))?;
        Ok((Rows { rows, reached_end }, reply.list()?.entry_id().ok()))
    }

    pub(crate) async fn dead_letter(
        &self,
        partition: &Partition,
        group: &str,
        id: JobId,
    ) -> Result<Option<StoredLetter>> {
        let command = on(script!("dead/get"), partition).args([group.to_owned(), id.to_string()]);
        let mut reply = self.eval(command).await?;
        reply.item()?;
        Ok(reply.rows(|entry| StoredLetter::parse(entry, partition))?.pop())
    }

    /// Removes letters, first giving them back to the group if `replay`. Says how many were there.
    pub(crate) async fn remove_dead(
        &self,
        partition: &Partition,
        group: &str,
        letters: Vec<StoredLetter>,
        replay: bool,
    ) -> Result<u64> {
        let mut command = self.once(script!("dead/remove"), partition).arg(group.to_owned());
        for StoredLetter { entry, job, .. } in letters {
            command = command.args([entry.to_string(), job.id.to_string()]);
            command.push(if replay { job.renewed().to_bytes() } else { Bytes::new() });
        }
        self.eval(command).await?.number()
    }

    /// Drops the letters above the group's cap.
    pub(crate) async fn drop_surplus_dead(&self, partition: &Partition, group: &str) -> Result<()> {
        let command = || on(script!("dead/drop_surplus"), partition).arg(group.to_owned());
        while self.eval(command()).await?.flag()? {}
        Ok(())
    }
}
