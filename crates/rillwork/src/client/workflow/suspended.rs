//! Listing the jobs that wait in their handlers.

use std::time::SystemTime;

use crate::{
    client::{Client, List, StoredJob, inspect::deref_to_stored_job},
    job::{WaitingFor, time},
    store::{NEVER, Waitlist},
};

impl Client {
    /// Lists a group's suspended jobs: those that a time will wake, soonest first, and then the others, oldest first.
    pub fn suspended(&self, queue: &str, group: &str) -> List<SuspendedJob> {
        let (client, queue, group) = (self.clone(), queue.to_owned(), group.to_owned());
        List::new(Box::new(move |window| {
            Box::pin(async move {
                let (list, item) =
                    (Waitlist::Suspended { group: &group }, |job, due| SuspendedJob { job, due });
                client.waitlist_page((&queue, Some(&group)), list, window, item).await
            })
        }))
    }
}

/// A job whose handler waits. It is also a [`StoredJob`].
#[derive(Debug, Clone)]
pub struct SuspendedJob {
    job: StoredJob,
    due: u64,
}

impl SuspendedJob {
    /// What it waits for: the first ten, if it has more waits.
    pub fn waiting_for(&self) -> Vec<WaitingFor> {
        self.job.waiting_for()
    }

    /// When it becomes ready at the latest, if any of its waits has a time.
    pub fn due_at(&self) -> Option<SystemTime> {
        (self.due < NEVER).then(|| time::from_unix_millis(self.due))
    }
}

deref_to_stored_job!(SuspendedJob);
