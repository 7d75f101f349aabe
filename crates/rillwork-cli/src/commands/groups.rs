use std::time::SystemTime;

use rillwork::Client;
use serde::Serialize;
use serde_json::json;

use crate::{
    failure::{Exit, Result},
    output::{Cell, Row, Time, counted},
    parse,
    scope::{self, Queue, Queues, Scope},
    session::Session,
};

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
    /// List them
    List(Queues),
    /// Register one ahead of its workers, and create its queue if need be
    Create(Named),
    /// Delete one that has no workers, with its unfinished jobs and dead letters
    Delete(Named),
    /// Make one the group that uniqueness, batches and results follow
    SetPrimary(Named),
    /// Have one that is running no job run the kept ones again, in place of their retries and dead letters
    Rewind {
        #[command(flatten)]
        named: Named,
        /// Start with the jobs that became ready at this time
        #[arg(long, value_name = "TIME", value_parser = parse::time)]
        since: SystemTime,
    },
}

impl Default for Verb {
    fn default() -> Self {
        Self::List(Queues::default())
    }
}

#[derive(clap::Args)]
pub(crate) struct Named {
    /// The queue
    #[arg(value_parser = parse::name)]
    queue: String,
    /// The group
    #[arg(value_parser = parse::name)]
    group: String,
}

pub(crate) async fn run(session: &Session, verb: Verb) -> Result {
    let Session { client, out, .. } = session;
    match verb {
        Verb::List(queues) => {
            let look = async |queue: Queue| {
                let mut rows = Vec::new();
                for group in queue.groups {
                    rows.push(Group::read(client, queue.name.clone(), group).await?);
                }
                Ok(rows)
            };
            out.survey(Scope::from(queues).survey(client, look).await?, "There are no groups.")
        }
        Verb::Create(Named { queue, group }) => {
            client.create_group(&queue, &group).await?;
            out.changed(Group::read(client, queue, group).await?)
        }
        Verb::SetPrimary(Named { queue, group }) => {
            client.set_primary_group(&queue, &group).await?;
            out.changed(Group::read(client, queue, group).await?)
        }
        Verb::Delete(named) => delete(session, named).await,
        Verb::Rewind { named: Named { queue, group }, since } => {
            scope::member(&queue, &group, &client.groups(&queue).await?)?;
            let jobs = format!("the jobs kept on {queue:?} since {}", Time(since));
            session.confirm(&format!(
                "have {group:?} run {jobs} again, and drop their retries and dead letters"
            ))?;
            let first = client.rewind(&queue, &group, since).await?.map(Time);
            let sentence = first.map_or_else(
                || "No job to run again is kept; see `rillwork queues set --retention`.".into(),
                |first| format!("Rewound {group:?} on {queue:?} to {first}."),
            );
            out.outcome(&sentence, &json!({ "queue": queue, "group": group, "rewound_to": first }))
        }
    }
}

async fn delete(session: &Session, Named { queue, group }: Named) -> Result {
    let Session { client, out, .. } = session;
    scope::member(&queue, &group, &client.groups(&queue).await?)?;
    let stats = client.stats(&queue, &group).await?;
    if stats.workers() > 0 {
        let workers = counted(stats.workers(), "live worker");
        return Err(
            Exit::Refused.because(format!("{group:?} has {workers}, which must stop first"))
        );
    }
    session.confirm(&format!(
        "delete the group {group:?} on {queue:?}, with its {}, its retries and its {}",
        counted(stats.waiting() + stats.running() + stats.suspended(), "unfinished job"),
        counted(stats.dead(), "dead letter"),
    ))?;
    client.delete_group(&queue, &group).await?;
    let value = json!({ "queue": queue, "group": group, "deleted": true });
    out.outcome(&format!("Deleted the group {group:?} on {queue:?}."), &value)
}

#[derive(Serialize)]
struct Group {
    queue: String,
    #[serde(rename = "group")]
    name: String,
    primary: bool,
    paused: bool,
    workers: u64,
    waiting: u64,
}

impl Group {
    async fn read(client: &Client, queue: String, name: String) -> rillwork::Result<Self> {
        let (stats, primary) =
            tokio::try_join!(client.stats(&queue, &name), client.primary_group(&queue))?;
        Ok(Self {
            primary: primary.as_ref() == Some(&name),
            paused: stats.is_paused(),
            workers: stats.workers(),
            waiting: stats.waiting(),
            queue,
            name,
        })
    }
}

impl Row for Group {
    fn cells(&self) -> Vec<Cell> {
        vec![
            Cell::text("QUEUE", &self.queue),
            Cell::text("GROUP", &self.name),
            Cell::maybe("PRIMARY", self.primary.then_some("yes")),
            Cell::maybe("PAUSED", self.paused.then_some("yes")),
            Cell::number("WORKERS", self.workers),
            Cell::number("WAITING", self.waiting),
        ]
    }
}
