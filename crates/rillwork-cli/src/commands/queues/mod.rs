//! `queues`, and what it does to one queue.

mod retiring;
mod upgrade;

use std::time::Duration;

use rillwork::{Client, KeepFinished};
use serde::Serialize;

use crate::{
    failure::{Exit, Result},
    output::{Cell, Millis, Row},
    parse::{self, OrNone},
    scope::{Queue, Queues, Scope},
    session::Session,
};

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
    /// List them, with their settings
    List(Queues),
    /// Change some settings and keep the rest
    Set {
        /// The queue
        #[arg(value_parser = parse::name)]
        queue: String,
        #[command(flatten)]
        changes: Changes,
    },
    /// Move one to the newest format, for good. Upgrade every program that uses it first
    Upgrade(upgrade::Args),
    /// Move one's jobs, dead letters and schedules to another, as after a rename
    Move(retiring::Move),
    /// Delete one with all that it has
    Delete(retiring::Delete),
}

impl Default for Verb {
    fn default() -> Self {
        Self::List(Queues::default())
    }
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub(crate) struct Changes {
    /// Refuse enqueues while this many jobs are unfinished, or `none`
    #[arg(long, value_name = "COUNT", value_parser = parse::or_none(parse::positive::<u64>))]
    max_backlog: Option<OrNone<u64>>,
    /// Keep finished jobs for this long so that a group can be rewound, or `none`
    #[arg(long, value_name = "DURATION", value_parser = parse::or_none(parse::duration))]
    retention: Option<OrNone<Duration>>,
    /// Keep jobs for this long after they are done or cancelled, for `jobs` and `job` to show, or `none`
    #[arg(long, value_name = "DURATION", value_parser = parse::or_none(parse::duration))]
    keep_finished: Option<OrNone<Duration>>,
    /// Keep only this many of those for each group on each shard [at first: 100000]
    #[arg(long, value_name = "COUNT", value_parser = parse::positive::<u64>)]
    keep_at_most: Option<u64>,
    /// Spread the queue over this many shards, which can never be made fewer
    #[arg(long, value_name = "COUNT", value_parser = parse::positive::<usize>)]
    shards: Option<usize>,
}

pub(crate) async fn run(session: &Session, verb: Verb) -> Result {
    let Session { client, out, .. } = session;
    match verb {
        Verb::List(queues) => {
            let look = async |queue: Queue| Ok(vec![Settings::read(client, &queue.name).await?]);
            out.survey(Scope::from(queues).survey(client, look).await?, "There are no queues.")
        }
        Verb::Set { queue, changes } => set(session, &queue, changes).await,
        Verb::Upgrade(args) => upgrade::run(session, args).await,
        Verb::Move(args) => retiring::move_jobs(session, args).await,
        Verb::Delete(args) => retiring::delete(session, args).await,
    }
}

async fn set(session: &Session, queue: &str, changes: Changes) -> Result {
    let client = &session.client;
    // This also keeps a mistyped name from creating a queue.
    let old = Settings::read(client, queue).await?;
    let retention = changes.retention.map(|time| time.0.unwrap_or_default());
    if changes.shards.is_some_and(|shards| shards < old.shards) {
        let message = format!("{queue:?} has {} shards, and none can be removed", old.shards);
        return Err(Exit::Refused.because(message));
    }
    let shards = changes.shards.filter(|&shards| shards > old.shards);
    if let Some(shards) = shards {
        session.confirm(&format!("give {queue:?} {shards} shards for good"))?;
    }
    if let Some(time) = retention.filter(|&time| time < old.retention_ms.0) {
        session.confirm(&format!("free the finished jobs of {queue:?} after {}", Millis(time)))?;
    }
    let keeping = keeping(session, &old, &changes)?;

    if let Some(shards) = shards {
        client.raise_shards(queue, shards).await?;
    }
    if let Some(time) = retention {
        client.set_retention(queue, time).await?;
    }
    if let Some((time, most)) = keeping {
        most.into_iter().fold(client.set_keep_finished(queue, time), KeepFinished::at_most).await?;
    }
    if let Some(OrNone(jobs)) = changes.max_backlog {
        client.set_max_backlog(queue, jobs).await?;
    }
    session.out.changed(Settings::read(client, queue).await?)
}

/// For how long and how many finished jobs to keep, if that changes. It asks before lowering either, which drops jobs.
fn keeping(
    session: &Session,
    old: &Settings,
    changes: &Changes,
) -> Result<Option<(Duration, Option<u64>)>> {
    let (old_time, most) = (old.keep_finished_ms.0, changes.keep_at_most.or(old.keep_at_most));
    let time = changes.keep_finished.map_or(old_time, |time| time.0.unwrap_or_default());
    if time.is_zero() && changes.keep_at_most.is_some() {
        return Err(Exit::Usage.because("--keep-at-most needs a time for --keep-finished"));
    }
    if time < old_time || most < old.keep_at_most {
        session
            .confirm(&format!("drop the finished jobs of {:?} beyond those bounds", old.queue))?;
    }
    Ok(((time, most) != (old_time, old.keep_at_most)).then_some((time, most)))
}

#[derive(Serialize)]
struct Settings {
    queue: String,
    format: u32,
    shards: usize,
    max_backlog: Option<u64>,
    retention_ms: Millis,
    keep_finished_ms: Millis,
    keep_at_most: Option<u64>,
    groups: Vec<String>,
}

impl Settings {
    async fn read(client: &Client, queue: &str) -> rillwork::Result<Self> {
        let (format, shards, max_backlog, retention, keeping, groups) = tokio::try_join!(
            client.queue_format(queue),
            client.shards(queue),
            client.max_backlog(queue),
            client.retention(queue),
            client.keep_finished(queue),
            client.groups(queue),
        )?;
        let (queue, retention_ms) = (queue.to_owned(), Millis(retention));
        let (time, keep_at_most) = keeping.unzip();
        let keep_finished_ms = Millis(time.unwrap_or_default());
        Ok(Self {
            queue,
            format,
            shards,
            max_backlog,
            retention_ms,
            keep_finished_ms,
            keep_at_most,
            groups,
        })
    }
}

impl Row for Settings {
    fn cells(&self) -> Vec<Cell> {
        vec![
            Cell::text("QUEUE", &self.queue),
            Cell::number("FORMAT", self.format),
            Cell::number("SHARDS", self.shards),
            Cell::maybe("MAX BACKLOG", self.max_backlog).right(),
            Cell::number("RETENTION", self.retention_ms),
            Cell::maybe(
                "KEEPS FINISHED",
                self.keep_at_most.map(|most| format!("{}, {most}", self.keep_finished_ms)),
            ),
            Cell::maybe("GROUPS", (!self.groups.is_empty()).then(|| self.groups.join(", "))),
        ]
    }
}
