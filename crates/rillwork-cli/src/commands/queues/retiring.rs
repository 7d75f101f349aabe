//! `queues move` and `queues delete`.

use rillwork::{Client, ErrorKind, Stats};
use serde_json::json;

use crate::{
    failure::{Exit, Result},
    output::counted,
    parse,
    session::Session,
    stop::Stop,
};

#[derive(clap::Args)]
pub(crate) struct Move {
    /// The queue to empty
    #[arg(value_parser = parse::name)]
    from: String,
    /// The queue that gets its jobs, which is created if need be
    #[arg(value_parser = parse::name)]
    to: String,
}

#[derive(clap::Args)]
pub(crate) struct Delete {
    /// The queue
    #[arg(value_parser = parse::name)]
    queue: String,
}

pub(crate) async fn move_jobs(session: &Session, Move { from, to }: Move) -> Result {
    let Session { client, out, .. } = session;
    let is_new = if client.queues().await?.contains(&to) { "" } else { "a new queue " };
    session.confirm(&format!(
        "move {} from {from:?} to {is_new}{to:?}",
        contents(client, &from).await?
    ))?;
    let moved = unless_interrupted(client.move_queue(&from, &to)).await?;
    let (jobs, schedules, left) = (moved.jobs(), moved.schedules(), moved.left());
    out.outcome(
        &format!(
            "Moved {} and {} from {from:?} to {to:?}.",
            counted(jobs, "job"),
            counted(schedules, "schedule")
        ),
        &json!({ "queue": from, "to": to, "moved": jobs, "schedules": schedules, "left": left }),
    )?;
    if left == 0 {
        return Ok(());
    }
    let upgrade = match client.queue_format(&from).await? {
        1 => ", upgrade the queue if only some groups have read them",
        _ => "",
    };
    Err(Exit::Refused.because(format!(
        "{from:?} still has {}; let its workers finish those that are running, have steps or signals, are suspended or wait for a batch, replay or \
         purge dead letters that have steps{upgrade}, and run this again",
        counted(left, "job")
    )))
}

pub(crate) async fn delete(session: &Session, Delete { queue }: Delete) -> Result {
    let Session { client, out, .. } = session;
    let contents = match contents(client, &queue).await {
        Err(error)
            if error.kind() == ErrorKind::UnknownQueue
                && client.queues().await?.contains(&queue) =>
        {
            "what is left of its keys".to_owned()
        }
        contents => contents?,
    };
    session.confirm(&format!(
        "delete the queue {queue:?} with {contents}, and any callback that waits for its batch"
    ))?;
    unless_interrupted(client.delete_queue(&queue)).await?;
    out.outcome(
        &format!("Deleted the queue {queue:?}."),
        &json!({ "queue": queue, "deleted": true }),
    )
}

/// Describes what a queue holds. Every group gets every job, so unfinished ones are counted for the group with the
/// most.
async fn contents(client: &Client, queue: &str) -> rillwork::Result<String> {
    let (mut groups, mut all) = (client.groups(queue).await?, Vec::new());
    if groups.is_empty() {
        groups.push("any".to_owned());
    }
    for group in groups {
        all.push(client.stats(queue, &group).await?);
    }
    let unfinished = all
        .iter()
        .map(|stats| stats.waiting() + stats.running() + stats.delayed() + stats.suspended())
        .max();
    Ok(format!(
        "{}, {} and {}",
        counted(unfinished.unwrap_or(0), "unfinished job"),
        counted(all.iter().map(Stats::dead).sum::<u64>(), "dead letter"),
        counted(client.schedules(queue).list().await?.len(), "schedule"),
    ))
}

async fn unless_interrupted<T>(work: impl Future<Output = rillwork::Result<T>>) -> Result<T> {
    let stop = Stop::listen()?;
    tokio::select! {
        outcome = work => Ok(outcome?),
        () = stop.asked() => Err(Exit::Interrupted.because("interrupted; the same command finishes the work")),
    }
}
