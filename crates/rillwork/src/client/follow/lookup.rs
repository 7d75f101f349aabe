//! Fetching one job.

use std::sync::Arc;

use crate::{
    client::{Client, JobHandle, StoredJob},
    error::Result,
    job::{AttemptLog, JobId, Priority},
    store::{Address, Depth, LocalAddress, Lookup, Partition},
};

impl Client {
    /// Finds a job's handle from its queue and its id.
    ///
    /// An id does not say where a job's first entry is, so for a job that is still there this searches
    /// up to 50,000 entries from the minute after its enqueue. It can miss a job whose enqueue was held
    /// up for longer than that. Store the handle where that matters.
    pub async fn find(&self, queue: &str, id: JobId) -> Result<Option<JobHandle>> {
        self.find_by(self.layout(queue, None).await?.partitions, id, true).await
    }

    /// Looks for a job by id. `searches` also scans the streams, which is needed only for a job whose handle names its
    /// first entry.
    pub(in crate::client) async fn find_by<T>(
        &self,
        partitions: Vec<Partition>,
        id: JobId,
        searches: bool,
    ) -> Result<Option<JobHandle<T>>> {
        for partition in partitions {
            let found = if searches {
                self.store().search(&partition, id).await?
            } else {
                let job =
                    LocalAddress { id, priority: Priority::Normal, is_tracked: false, entry: None };
                self.store().fetch(&partition, None, job).await?
            };
            let local = match found {
                Lookup::Job(job, delivery) => LocalAddress::of(&job, delivery),
                Lookup::OnlyRecord => {
                    LocalAddress { id, priority: Priority::Normal, is_tracked: true, entry: None }
                }
                Lookup::Nothing => continue,
            };
            return Ok(Some(JobHandle::new(
                self,
                Address { partition: Arc::new(partition), local },
            )));
        }
        Ok(None)
    }
}

impl<T> JobHandle<T> {
    /// The job itself, while it is unfinished, a dead letter or [kept](Client::set_keep_finished): for [this handle's group](Self::in_group),
    /// or else for any, starting with the primary one.
    pub async fn job(&self) -> Result<Option<StoredJob>> {
        match self.job_here().await? {
            (None, true) => match self.follow(Depth::Light).await {
                Ok((now, _)) if now.address != self.address => Ok(now.job_here().await?.0),
                Err(error) if error.is_transient() => Err(error),
                _ => Ok(None),
            },
            (job, _) => Ok(job),
        }
    }

    /// What the job's attempts have logged in [this handle's group](Self::in_group), or else in the primary one, oldest
    /// first. Only workers with the layer `JobLog` keep that. A job that is done has a log only if it is tracked or
    /// [kept](Client::set_keep_finished).
    ///
    /// A queue in format 1 stores no logs, so there this fails as [`Unsupported`](crate::ErrorKind::Unsupported).
    pub async fn log(&self) -> Result<Vec<AttemptLog>> {
        let (job, _) = self.follow(Depth::Light).await?;
        let store = self.client.store();
        store.expect_room_for(job.queue(), "a job's log").await?;
        store.read_log(&job.address, self.group.as_deref()).await
    }

    /// Fetches the job without following moves. The flag says whether only its record is left, as after a move.
    async fn job_here(&self) -> Result<(Option<StoredJob>, bool)> {
        let Address { partition, local } = &self.address;
        Ok(match self.client.store().fetch(partition, self.group.as_deref(), *local).await? {
            Lookup::Job(job, delivery) => {
                (Some(StoredJob::new(&self.client, partition, job, delivery)), false)
            }
            Lookup::OnlyRecord => (None, true),
            Lookup::Nothing => (None, false),
        })
    }
}
