use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, TryStreamExt};
use rillwork::{Client, DelayedJobs, JobId};
use serde::Serialize;
use serde_json::json;

use crate::{
    failure::{Exit, Result},
    job_view::JobView,
    output::{Cell, Row, Time},
    pages::{self, Items, Length},
    parse,
    scope::{GroupChoice, JobRef, Queue, Scope},
    session::Session,
};

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
    /// List the jobs that were enqueued for later and those that wait for a retry, soonest first
    List {
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        length: Length,
    },
    /// Make one ready now
    Run(Target),
    /// Give one another due time
    Reschedule {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        due: Due,
    },
}

impl Default for Verb {
    fn default() -> Self {
        Self::List { scope: Scope::default(), length: Length::default() }
    }
}

#[derive(clap::Args)]
pub(crate) struct Target {
    #[command(flatten)]
    job: JobRef,
    #[command(flatten)]
    group: GroupChoice,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Due {
    /// This long from now, by this machine's clock
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    delay: Option<Duration>,
    /// At this time
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    at: Option<SystemTime>,
}

pub(crate) async fn run(session: &Session, verb: Verb) -> Result {
    let Session { client, out, .. } = session;
    match verb {
        Verb::List { scope, length } => {
            let soonest_first = |Queue { name, groups, .. }: &Queue| {
                let retries =
                    |group: &String| rows(client.retries(name, group), Some(group.clone()));
                let mut lists = vec![rows(client.delayed(name), None)];
                lists.extend(groups.iter().map(retries).map(pages::of_group));
                pages::merge(lists, |row| row.due_at.0)
            };
            let rows = scope.items(client, soonest_first).await?;
            out.stream(rows, length.most(), "No job is delayed.").await
        }
        Verb::Run(target) => {
            let (queue, id) =
                target.change(client, async |jobs, id| jobs.run_now(id).await).await?;
            let value = json!({ "queue": queue, "id": id, "due_at": Time(SystemTime::now()) });
            out.outcome(&format!("Job {id} is ready."), &value)
        }
        Verb::Reschedule { target, due: Due { delay, at } } => {
            let due = Time(at.unwrap_or_else(|| SystemTime::now() + delay.unwrap_or_default()));
            let (queue, id) =
                target.change(client, async |jobs, id| jobs.reschedule(id, due.0).await).await?;
            let value = json!({ "queue": queue, "id": id, "due_at": due });
            out.outcome(&format!("Job {id} is due at {due}."), &value)
        }
    }
}

impl Target {
    /// Only a retry belongs to a group, so only then must one be chosen.
    async fn change(
        &self,
        client: &Client,
        change: impl AsyncFn(DelayedJobs, JobId) -> rillwork::Result<bool>,
    ) -> Result<(String, JobId)> {
        let (queue, id) = self.job.queue_and_id(client)?;
        let mut is_found = change(client.delayed(&queue), id).await?;
        if !is_found && !client.groups(&queue).await?.is_empty() {
            let group = self.group.on(client, &queue).await?;
            is_found = change(client.retries(&queue, &group), id).await?;
        }
        if !is_found {
            let message = format!("job {id} is not waiting for a time on the queue {queue:?}");
            return Err(Exit::NotFound.because(message));
        }
        Ok((queue, id))
    }
}

fn rows(jobs: DelayedJobs, group: Option<String>) -> Items<Later> {
    let rows = pages::delayed(jobs).map_ok(move |job| Later {
        job: JobView::of(&job, group.as_deref()),
        state: if group.is_some() { "retrying" } else { "delayed" },
        due_at: Time(job.due_at()),
    });
    rows.boxed_local()
}

#[derive(Serialize)]
struct Later {
    #[serde(flatten)]
    job: JobView,
    state: &'static str,
    due_at: Time,
}

impl Row for Later {
    fn cells(&self) -> Vec<Cell> {
        self.job.cells([
            Cell::text("DUE", self.due_at),
            Cell::text("STATE", self.state),
            Cell::maybe("FAILURES", self.job.failures).right(),
            Cell::clipped("PAYLOAD", self.job.payload.as_ref()),
        ])
    }
}
