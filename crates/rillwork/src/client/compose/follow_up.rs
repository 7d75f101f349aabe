//! A job that is enqueued when another completes.

use crate::{
    client::{
        Client, IntoNewJob,
        enqueue::{Prepared, Role},
    },
    error::Result,
    job::JobId,
    store::FollowUp,
};

impl Client {
    /// Encodes a job and picks its partition, so that another job's completion can enqueue it.
    pub(crate) async fn stage(&self, job: impl IntoNewJob) -> Result<(JobId, FollowUp)> {
        let Prepared { route, staged, draft } = job.prepare(self, Role::FollowUp)?;
        let target = self.partition_for(route).await;
        draft.report(target.as_ref().map(|_| staged.id));
        let target = target?;
        #[cfg(feature = "testing")]
        if let Some(recorder) = self.recorder() {
            recorder.staged.lock().insert(staged.id, (target.clone(), staged.clone()));
        }
        Ok((staged.id, FollowUp::new(&target, &staged)))
    }
}
