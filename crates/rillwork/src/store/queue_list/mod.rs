//! The list of queues. In a cluster it lives on one node, whose loss must not stop queues elsewhere.

mod reach;

use std::{
    collections::BTreeSet,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{task::JoinHandle, time};

pub(crate) use self::reach::Reachable;
use crate::error::Result;
use crate::store::{
    Command, Store, keys,
    net::slot_of,
    script::{Script, script},
};

/// How long a new queue waits for the list's node, and how often that is tried afterwards.
const PATIENCE: Duration = Duration::from_secs(1);

/// The queues that are in use but not yet on the list, and the task that keeps trying.
#[derive(Default)]
pub(in crate::store) struct Unlisted {
    queues: BTreeSet<String>,
    task: Option<JoinHandle<()>>,
}

impl Store {
    pub(crate) async fn queues(&self) -> Result<Vec<String>> {
        let mut reply = self.eval(self.on_list(script!("queue_list/read"))).await?;
        reply.item()?;
        let mut queues = reply.texts()?;
        queues.sort();
        Ok(queues)
    }

    pub(in crate::store) async fn list_queue(&self, queue: &str) -> Result<()> {
        if !self.endpoint().is_cluster() {
            return self.add_to_list(queue).await;
        }
        match time::timeout(PATIENCE, self.add_to_list(queue)).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) if !error.is_transient() => return Err(error),
            _ => {}
        }
        let mut unlisted = self.unlisted.lock();
        unlisted.queues.insert(queue.to_owned());
        if unlisted.task.as_ref().is_none_or(JoinHandle::is_finished) {
            let later = list_later(self.sibling(), Arc::downgrade(&self.unlisted));
            unlisted.task = Some(tokio::spawn(later));
        }
        Ok(())
    }

    pub(in crate::store) async fn unlist_queue(&self, queue: &str) -> Result<()> {
        self.eval(self.on_list(script!("queue_list/remove")).arg(queue.to_owned())).await.map(drop)
    }

    async fn add_to_list(&self, queue: &str) -> Result<()> {
        self.eval(self.on_list(script!("queue_list/add")).arg(queue.to_owned())).await.map(drop)
    }

    fn on_list(&self, script: &'static Script) -> Command {
        let list = keys::queue_list(&self.prefix);
        Command::script(script, slot_of(&list), 1).arg(list)
    }
}

/// Keeps trying to list the queues, until the store that started it is dropped. The next process to use a queue lists
/// it too.
async fn list_later(store: Store, unlisted: Weak<Mutex<Unlisted>>) {
    while let Some(unlisted) = unlisted.upgrade() {
        let queue = {
            let mut unlisted = unlisted.lock();
            let Some(queue) = unlisted.queues.first().cloned() else {
                unlisted.task = None;
                return;
            };
            queue
        };
        match store.add_to_list(&queue).await {
            Ok(()) => drop(unlisted.lock().queues.remove(&queue)),
            Err(error) => {
                tracing::debug!(queue, %error, "the queue is not on the list of queues yet");
                time::sleep(PATIENCE).await;
            }
        }
    }
}
