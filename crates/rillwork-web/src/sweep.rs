//! Replaying and purging dead letters.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use axum::{http::StatusCode, response::Redirect};
use rillwork::{JobId, Replay};
use tokio::time::timeout;

use crate::{
    actions::chosen_job,
    data::{CauseKey, QueueGroup},
    problem::{Problem, Result},
    view::counted,
    visit::Visit,
};

pub(crate) const MOST_AT_ONCE: usize = 4;
/// After this the visitor gets an answer, and the sweep goes on.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verb {
    Replay,
    Purge,
}

impl Verb {
    pub(crate) fn page(self) -> &'static str {
        match self {
            Self::Replay => "replay",
            Self::Purge => "purge",
        }
    }

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Replay => "Replay",
            Self::Purge => "Purge",
        }
    }
}

/// Changes the letter in `id`, or else those that died by `until` and have the cause in `error`.
pub(crate) async fn run(visit: Visit, verb: Verb) -> Result<Redirect> {
    let target = visit.required_target().await?;
    let counts = match visit.parse::<JobId>("id")? {
        Some(id) => one(&visit, verb, &target, id).await.map(|count| Some((count, 0))),
        None => many(&visit, verb, &target).await,
    };
    visit.data().forget();
    let (count, skipped) = counts?.unzip();
    // A replay from a job's page leads back to it.
    let back = match visit.text("job") {
        Some(_) => visit.job_link(&chosen_job(&visit)?, &target.group),
        None => visit.link_in("dead", &target),
    };
    let skipped = skipped.filter(|&count| count > 0);
    let back = back.with("did", verb.page()).maybe("count", count).maybe("skipped", skipped);
    Ok(Redirect::to(&back.to_string()))
}

async fn one(visit: &Visit, verb: Verb, target: &QueueGroup, id: JobId) -> Result<u64> {
    let dead = visit.data().dead_letters(target);
    Ok(u64::from(match (verb, visit.text("how")) {
        (Verb::Purge, _) => dead.purge(id).await?,
        (_, None) => dead.replay(id).await?,
        (_, Some("resume")) => dead.replay_as(id, Replay::Resume).await?,
        (_, Some("restart")) => dead.replay_as(id, Replay::Restart).await?,
        _ => return Err(Problem::bad_request("`how` is not valid: use resume or restart")),
    }))
}

/// Gives how many letters it changed, and how many it skipped since they were compensated, unless it is still at work.
async fn many(visit: &Visit, verb: Verb, target: &QueueGroup) -> Result<Option<(u64, u64)>> {
    let cause = visit.parse::<CauseKey>("error")?;
    // The visitor's answer does not cover the jobs that died while the question was open.
    let Some(until) = visit.parse::<u128>("until")? else {
        return Err(Problem::bad_request("`id` or `until` is missing, so nothing has changed"));
    };
    let Ok(permit) = Arc::clone(&visit.app.sweeps).try_acquire_owned() else {
        let detail = format!("{MOST_AT_ONCE} replays or purges are under way. Try again soon.");
        return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, "Nothing has changed", detail));
    };
    let dead = visit.data().dead_letters(target);
    let is_replay = verb == Verb::Replay;
    let (target, verb) = (target.to_string(), verb.page());
    tracing::info!(place = %target, "a {verb} of dead letters has begun");
    // A task of its own, so that closing the page does not stop it half way.
    let task = tokio::spawn(async move {
        let sweep = if is_replay { dead.replay_all_as(Replay::Resume) } else { dead.purge_all() };
        let mut skipped = 0;
        let sweep = sweep.filter(|letter| {
            let is_wanted = unix_millis(letter.died_at()) <= until
                && cause.is_none_or(|cause| CauseKey::of(letter) == cause);
            let is_spared = is_replay && letter.is_compensated();
            skipped += u64::from(is_wanted && is_spared);
            is_wanted && !is_spared
        });
        let outcome = sweep.await;
        drop(permit);
        match &outcome {
            Ok(count) => {
                tracing::info!(place = %target, count, "a {verb} of dead letters has ended");
            }
            Err(error) => {
                tracing::error!(place = %target, %error, "a {verb} of dead letters failed");
            }
        }
        outcome.map(|count| (count, skipped))
    });
    match timeout(PATIENCE, task).await {
        Ok(Ok(outcome)) => Ok(Some(outcome?)),
        Ok(Err(error)) => {
            Err(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "It stopped", error.to_string()))
        }
        Err(_) => Ok(None),
    }
}

pub(crate) fn unix_millis(time: SystemTime) -> u128 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis()
}

/// What the change that led here did. A link cannot put words of its own in it.
pub(crate) fn notice(visit: &Visit) -> Option<String> {
    let (verb, done) = match visit.text("did")? {
        "replay" => ("replay", "Replayed"),
        "purge" => ("purge", "Purged"),
        _ => return None,
    };
    Some(match visit.parse("count").ok()? {
        Some(count) if visit.text("skipped").is_some() => format!(
            "{done} {}. Skipped {}: replay those one by one, to resume or restart them.",
            counted(count, "dead letter"),
            counted(visit.parse("skipped").ok()??, "compensated job"),
        ),
        None => format!("The {verb} goes on in the background."),
        Some(0) => format!("There was nothing left to {verb}."),
        Some(count) => format!("{done} {}.", counted(count, "dead letter")),
    })
}
