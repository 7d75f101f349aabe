//! What a client of the testing kit keeps in place of sending it to Redis.

use std::{collections::HashMap, sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;

use super::prepared::{Prepared, Role};
use crate::{
    client::{Client, NewJob, new_job::Prepare, workflow::RecordedWorkflows},
    error::Result,
    job::JobId,
    store::{Answer, Ask, Effect, FollowUp, JournalRequest, JournalWrite, Note, Partition, Staged},
};

#[derive(Default)]
pub(crate) struct Recorder {
    pub(crate) enqueued: Mutex<Vec<(Arc<Partition>, Staged)>>,
    /// Follow-ups, which count as enqueued only if their attempt completes.
    pub(crate) staged: Mutex<HashMap<JobId, (Arc<Partition>, Staged)>>,
    pub(crate) pauses: Mutex<HashMap<JobId, Duration>>,
    pub(crate) tenant_pauses: Mutex<HashMap<JobId, Duration>>,
    pub(crate) workflows: Mutex<RecordedWorkflows>,
    notes: Mutex<HashMap<(JobId, String), Bytes>>,
}

impl Recorder {
    pub(crate) fn starting_at(now: u64) -> Self {
        let this = Self::default();
        this.workflows.lock().now = now;
        this
    }

    /// Counts staged jobs as enqueued.
    pub(crate) fn post(&self, row: &FollowUp) {
        let staged = self.staged.lock();
        self.enqueued.lock().extend(row.ids.iter().filter_map(|id| staged.get(id).cloned()));
    }

    pub(crate) fn write(&self, id: JobId, write: &JournalWrite) {
        self.workflows.lock().write(id, write);
        for effect in &write.effects {
            if let Effect::Post(row) = effect {
                self.post(row);
            }
        }
    }

    pub(crate) fn answer(&self, request: &JournalRequest, group: &str) -> Answer {
        match &request.ask {
            Ask::Read { .. } => {
                Answer::Page(Box::new(self.workflows.lock().page(request.id, group)))
            }
            Ask::Write(write) => {
                self.write(request.id, write);
                Answer::Written
            }
        }
    }

    /// Writes the note if there is a value, and otherwise reads it.
    pub(crate) fn note(&self, id: JobId, note: Note<'_>, value: Option<Bytes>) -> Option<Bytes> {
        let (mut notes, key) = (self.notes.lock(), (id, format!("{note:?}")));
        match value {
            Some(value) => notes.insert(key, value).and(None),
            None => notes.get(&key).cloned(),
        }
    }
}

impl Client {
    pub(crate) fn recorder(&self) -> Option<&Recorder> {
        self.0.recorder.as_ref()
    }

    /// Encodes a job as an enqueue would, and sends it nowhere.
    pub(crate) fn encode(&self, job: NewJob) -> Result<(Arc<Partition>, Staged)> {
        let Prepared { route, staged, draft } = job.prepare(self, Role::Direct)?;
        let checked = route.job_type.check();
        draft.report(checked.as_ref().map(|()| staged.id));
        checked?;
        Ok((self.home_of(route.job_type.queue()), staged))
    }

    pub(super) fn home_of(&self, queue: &str) -> Arc<Partition> {
        Arc::new(Partition::home(self.store().prefix(), queue))
    }
}
