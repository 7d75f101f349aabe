//! Moving over from a queue that is a plain Redis list.

use super::prepared::{Prepared, Role};
use crate::{
    client::{Client, NewJob, new_job::Prepare},
    error::{Error, Result},
    job::{Format, JobType, json},
    store::{FollowUp, ImportKeys, Partition},
};

impl Client {
    /// Prepares to move the JSON items of a list into a queue, oldest first. The list's key is given
    /// whole, and has no prefix added.
    ///
    /// ```no_run
    /// # async fn example(client: rillwork::Client) -> rillwork::Result<()> {
    /// let import = client.import_list("mail-queue", "welcome");
    /// while import.step().await?.taken() > 0 {}
    /// # Ok(()) }
    /// ```
    pub fn import_list(&self, list: &str, queue: &str) -> ListImport {
        let (keys, queue) = (ImportKeys::new(list), queue.to_owned());
        ListImport {
            client: self.clone(),
            keys,
            kind: queue.clone(),
            queue,
            kind_field: None,
            payload_field: None,
            is_rpushed: false,
        }
    }
}

/// A move of a list's items into a queue. Made by [`Client::import_list`].
///
/// Each item becomes one job, however often the importer is killed and started again. The jobs go to
/// the queue's first shard, which keeps their order, and its cap does not refuse them.
#[derive(Debug, Clone)]
#[must_use = "nothing is moved until `step` is awaited"]
pub struct ListImport {
    client: Client,
    keys: ImportKeys,
    queue: String,
    kind: String,
    kind_field: Option<String>,
    payload_field: Option<String>,
    is_rpushed: bool,
}

impl ListImport {
    /// The jobs' kind, where it is not the queue's name.
    pub fn kind(self, kind: impl Into<String>) -> Self {
        Self { kind: kind.into(), ..self }
    }

    /// Takes each job's kind from this field of its item, or from a path such as `args.0.job_class`. An item
    /// with no text there is set aside.
    pub fn kind_field(self, name: impl Into<String>) -> Self {
        Self { kind_field: Some(name.into()), ..self }
    }

    /// Takes the payload from this field of each item, or from a path such as `args.0`, in place of the whole
    /// item.
    pub fn payload_field(self, name: impl Into<String>) -> Self {
        Self { payload_field: Some(name.into()), ..self }
    }

    /// For a list that is filled by RPUSH. By default it is taken to be filled by LPUSH.
    pub fn rpush(self) -> Self {
        Self { is_rpushed: true, ..self }
    }

    /// The key of the list that gets the items which cannot become jobs.
    pub fn rejected_list(&self) -> &str {
        &self.keys.rejected
    }

    /// Moves up to 250 items, starting with any that an earlier importer left half-way.
    pub async fn step(&self) -> Result<Imported> {
        JobType::named(&self.queue, &self.kind, Format::Json)?;
        let (store, mut rejected, mut jobs) = (self.client.store(), Vec::new(), Vec::new());
        if self.client.codecs().encodes() {
            store.expect_room_for(&self.queue, "a codec").await?;
        }
        let items = store.take_items(&self.keys, self.is_rpushed).await?;
        if items.is_empty() {
            return Ok(Imported { moved: 0, rejected, remaining: 0 });
        }
        let home = self.client.declare(&self.queue, None).await?.home.clone();
        for (id, item) in items {
            let job =
                self.job_for(&item, &home).map_err(|error| rejected.push((item.into(), error)));
            jobs.push((id, job.ok()));
        }
        let remaining = store.finish_items(&self.keys, &home, &jobs).await?;
        Ok(Imported { moved: (jobs.len() - rejected.len()) as u64, rejected, remaining })
    }

    fn job_for(&self, item: &[u8], home: &Partition) -> Result<FollowUp> {
        let payload = match &self.payload_field {
            Some(path) => json::at_path(item, path)?.as_bytes(),
            None => item,
        };
        let kind = match &self.kind_field {
            Some(path) => serde_json::from_str(json::at_path(item, path)?).map_err(|_| {
                Error::invalid(format!("its field {path:?} is not text, so it is no kind"))
            })?,
            None => self.kind.clone(),
        };
        let Prepared { staged, draft, .. } =
            NewJob::json(&self.queue, &kind, payload)?.prepare(&self.client, Role::Direct)?;
        draft.report(Ok(staged.id));
        Ok(FollowUp::new(home, &staged))
    }
}

/// What one [step](ListImport::step) of an import did. Importers that run at once may both report an
/// item, though it is moved once.
#[derive(Debug, Clone)]
pub struct Imported {
    moved: u64,
    rejected: Vec<(Vec<u8>, Error)>,
    remaining: u64,
}

impl Imported {
    /// How many items it took off the list, which is 0 only if there were none.
    pub fn taken(&self) -> u64 {
        self.moved + self.rejected.len() as u64
    }

    /// How many of those became jobs.
    pub fn moved(&self) -> u64 {
        self.moved
    }

    /// The items that it [set aside](ListImport::rejected_list), each with the reason.
    pub fn rejected(&self) -> &[(Vec<u8>, Error)] {
        &self.rejected
    }

    /// How many items are still to be moved.
    pub fn remaining(&self) -> u64 {
        self.remaining
    }
}
