//! The arguments that name queues, groups and jobs.

use clap::Args;
use futures_util::{StreamExt, stream};
use rillwork::{Client, JobHandle, JobId, QueueInfo, Stats};

use crate::{
    failure::{Exit, Result},
    output::notice,
    pages::{self, Items},
    parse,
};

#[derive(Args)]
pub(crate) struct GroupChoice {
    /// The group, which may be left out if the queue has only one
    #[arg(long, short, value_parser = parse::name)]
    pub(crate) group: Option<String>,
}

impl GroupChoice {
    pub(crate) async fn on(&self, client: &Client, queue: &str) -> Result<String> {
        match (&self.group, &client.groups(queue).await?[..]) {
            (None, [group]) => Ok(group.clone()),
            (Some(group), []) => {
                notice(&format!("The queue has no group yet, so check the spelling of {group:?}."));
                Ok(group.clone())
            }
            (Some(group), known) => member(queue, group, known).map(|()| group.clone()),
            (None, []) => Err(Exit::NotFound.because(format!(
                "the queue {queue:?} has no group yet, since no worker has served it; name the \
                 one to come with --group"
            ))),
            (None, several) => Err(Exit::Usage.because(format!(
                "the queue {queue:?} has several groups; choose one with --group: {}",
                several.join(", ")
            ))),
        }
    }
}

pub(crate) fn member(queue: &str, group: &str, known: &[String]) -> Result {
    let choices = match known {
        _ if known.iter().any(|name| name == group) => return Ok(()),
        [] => "it has none yet".to_owned(),
        _ => format!("its groups are: {}", known.join(", ")),
    };
    Err(Exit::NotFound.because(format!("the queue {queue:?} has no group {group:?}; {choices}")))
}

/// One group on one queue.
#[derive(Args)]
pub(crate) struct OneGroup {
    /// The queue
    #[arg(value_parser = parse::name)]
    queue: String,
    #[command(flatten)]
    group: GroupChoice,
}

impl OneGroup {
    pub(crate) async fn resolve(&self, client: &Client) -> Result<(String, String)> {
        Ok((self.queue.clone(), self.group.on(client, &self.queue).await?))
    }
}

#[derive(Args, Default)]
pub(crate) struct Queues {
    /// Only this queue
    #[arg(value_parser = parse::name)]
    pub(crate) queue: Option<String>,
}

impl From<Queues> for Scope {
    fn from(queues: Queues) -> Self {
        Self { queues, group: None }
    }
}

/// Every queue and group, or some of them.
#[derive(Args, Default)]
pub(crate) struct Scope {
    #[command(flatten)]
    pub(crate) queues: Queues,
    /// Only this group
    #[arg(long, short, value_parser = parse::name)]
    pub(crate) group: Option<String>,
}

pub(crate) struct Queue {
    pub(crate) name: String,
    /// The groups that the command line selects.
    pub(crate) groups: Vec<String>,
    /// Has all of the queue's groups, selected or not.
    pub(crate) info: QueueInfo,
}

impl Queue {
    /// The items of one group after another.
    pub(crate) fn by_group<T: 'static>(&self, of: impl Fn(&str, String) -> Items<T>) -> Items<T> {
        let lists: Vec<_> = self.groups.iter().map(|group| of(&self.name, group.clone())).collect();
        stream::iter(lists).flat_map(pages::of_group).boxed_local()
    }

    /// The selected groups' counts. For a queue with no group yet, those that its first group would start with.
    pub(crate) async fn stats(&self, client: &Client) -> rillwork::Result<Vec<GroupStats>> {
        if self.groups == self.info.groups() {
            return self.info.stats().await;
        }
        let mut all = Vec::new();
        for group in &self.groups {
            all.push((Some(group.clone()), client.stats(&self.name, group).await?));
        }
        Ok(all)
    }
}

pub(crate) type GroupStats = (Option<String>, Stats);

/// One job.
#[derive(Args)]
pub(crate) struct JobRef {
    /// The job's handle, or its queue if its id follows
    #[arg(value_name = "HANDLE|QUEUE", value_parser = parse::name)]
    pub(crate) handle_or_queue: String,
    /// The job's id
    pub(crate) id: Option<JobId>,
}

impl JobRef {
    pub(crate) fn queue_and_id(&self, client: &Client) -> Result<(String, JobId)> {
        if let Some(id) = self.id {
            return Ok((self.handle_or_queue.clone(), id));
        }
        self.as_handle(client).map(|handle| (handle.queue().to_owned(), handle.id()))
    }

    pub(crate) async fn handle(&self, client: &Client) -> Result<JobHandle> {
        let (queue, Some(id)) = (&self.handle_or_queue, self.id) else {
            return self.as_handle(client);
        };
        client.find(queue, id).await?.ok_or_else(|| {
            Exit::NotFound.because(format!(
                "job {id} was not found on the queue {queue:?}; a finished job leaves no record \
                 unless it is tracked, and in a large backlog only its handle finds a job for sure"
            ))
        })
    }

    fn as_handle(&self, client: &Client) -> Result<JobHandle> {
        client.handle(&self.handle_or_queue).map_err(|_| {
            Exit::Usage.because(format!(
                "{:?} is not a job's handle; give a handle, or a queue and then an id. `rillwork jobs --find ID` needs only the id",
                self.handle_or_queue
            ))
        })
    }
}

/// One job, which may also be named by its unique key.
#[derive(Args)]
pub(crate) struct JobChoice {
    #[command(flatten)]
    pub(crate) job: JobRef,
    #[command(flatten)]
    pub(crate) key: UniqueKey,
}

#[derive(Args)]
pub(crate) struct UniqueKey {
    /// The job on that queue that holds this unique key
    #[arg(long, value_name = "KEY", value_parser = parse::name, allow_negative_numbers = true)]
    pub(crate) unique: Option<String>,
    /// The kind of the job that holds the key [default: the queue's name]
    #[arg(long, requires = "unique", value_parser = parse::name)]
    kind: Option<String>,
}

impl JobChoice {
    pub(crate) async fn handle(&self, client: &Client) -> Result<JobHandle> {
        let Some(key) = &self.key.unique else { return self.job.handle(client).await };
        let queue = &self.job.handle_or_queue;
        if self.job.id.is_some() || client.handle::<()>(queue).is_ok() {
            return Err(Exit::Usage.because("with --unique, give a queue and no id or handle"));
        }
        let kind = self.key.kind.as_ref().unwrap_or(queue);
        client.find_unique_in(queue, kind, key).await?.ok_or_else(|| {
            Exit::NotFound.because(format!(
                "no job of the kind {kind:?} holds the unique key {key:?}; it may have ended, and `rillwork jobs` searches those that Redis still has. Or see --kind"
            ))
        })
    }
}
