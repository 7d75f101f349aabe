mod export;
mod filter;
mod sweep;

use futures_util::{StreamExt, TryStreamExt};
use indicatif::ProgressBar;
use rillwork::DeadLetter;
use serde::Serialize;
use serde_json::json;

use self::{
    filter::Filter,
    sweep::{Selection, Sweep, Way},
};
use crate::{
    failure::{Exit, Result},
    job_view::JobView,
    output::{Cell, Row, Time, counted},
    pages::Length,
    parse::{self, OrNone},
    scope::{GroupChoice, JobRef, OneGroup, Scope},
    session::Session,
};

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
    /// List them, oldest first
    List {
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        length: Length,
    },
    /// Show one, with its payload and history
    Show {
        #[command(flatten)]
        job: JobRef,
        #[command(flatten)]
        group: GroupChoice,
    },
    /// Give them back to their group, with fresh attempts
    Replay {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        way: Way,
    },
    /// Delete them for good
    Purge(Selection),
    /// Print them as JSON Lines
    Export {
        #[command(flatten)]
        target: OneGroup,
        #[command(flatten)]
        filter: Filter,
        /// Only their payloads, as `enqueue` reads them
        #[arg(long)]
        payloads: bool,
    },
    /// From now on keep only the newest ones on each shard
    Cap {
        #[command(flatten)]
        target: OneGroup,
        /// How many to keep, or `none` for all
        #[arg(value_parser = parse::or_none(parse::positive::<u64>))]
        count: OrNone<u64>,
    },
}

impl Default for Verb {
    fn default() -> Self {
        Self::List { scope: Scope::default(), filter: Filter::default(), length: Length::default() }
    }
}

pub(crate) async fn run(session: &Session, verb: Verb) -> Result {
    let Session { client, out, .. } = session;
    match verb {
        Verb::List { scope, filter, length } => {
            let letters = |queue: &str, group: String| {
                let dead = client.dead_letters(queue, &group);
                let letters = filter.clone().letters(dead, ProgressBar::hidden());
                letters.map_ok(move |letter| Letter::new(&letter, &group)).boxed_local()
            };
            let rows = scope.items(client, |queue| queue.by_group(letters)).await?;
            let such = if filter.is_empty() { "" } else { "such " };
            out.stream(rows, length.most(), &format!("There are no {such}dead letters.")).await
        }
        Verb::Show { job, group } => show(session, &job, &group).await,
        Verb::Replay { selection, way } => {
            selection.run(session, Sweep::Replay(way.chosen())).await
        }
        Verb::Purge(selection) => selection.run(session, Sweep::Purge).await,
        Verb::Export { target, filter, payloads } => {
            export::run(session, &target, filter, payloads).await
        }
        Verb::Cap { target, count: OrNone(cap) } => {
            let (queue, group) = target.resolve(client).await?;
            let kept = cap.map_or("all dead letters".into(), |cap| {
                format!("the newest {} on each shard", counted(cap, "dead letter"))
            });
            if cap.is_some() {
                session.confirm(&format!("delete all but {kept} of {group:?} on {queue:?}"))?;
            }
            client.dead_letters(&queue, &group).set_cap(cap).await?;
            let value = json!({ "queue": queue, "group": group, "cap": cap });
            out.outcome(&format!("The group {group:?} keeps {kept}."), &value)
        }
    }
}

async fn show(session: &Session, job: &JobRef, group: &GroupChoice) -> Result {
    let Session { client, out, .. } = session;
    let (queue, id) = job.queue_and_id(client)?;
    let group = group.on(client, &queue).await?;
    let Some(letter) = client.dead_letters(&queue, &group).get(id).await? else {
        return Err(Exit::NotFound.because(format!("the group {group:?} has no dead letter {id}")));
    };
    let letter = Letter::new(&letter, &group);
    if out.is_json() {
        return out.json(&letter);
    }
    let state = vec![
        Cell::text("Died", letter.died_at),
        Cell::text("Reason", letter.reason),
        Cell::text("Error", &letter.error),
        Cell::maybe(
            "Compensated",
            letter.compensated.then_some("yes, so a replay needs --resume or --restart"),
        ),
    ];
    letter.job.print(out, state)
}

#[derive(Serialize)]
struct Letter {
    #[serde(flatten)]
    job: JobView,
    died_at: Time,
    reason: &'static str,
    error: String,
    compensated: bool,
}

impl Letter {
    fn new(letter: &DeadLetter, group: &str) -> Self {
        Self {
            job: JobView::of(letter, Some(group)),
            died_at: Time(letter.died_at()),
            reason: letter.reason().as_str(),
            error: letter.error().to_owned(),
            compensated: letter.is_compensated(),
        }
    }
}

impl Row for Letter {
    fn cells(&self) -> Vec<Cell> {
        self.job.cells([
            Cell::text("DIED", self.died_at),
            Cell::text("REASON", self.reason),
            Cell::maybe("FAILURES", self.job.failures).right(),
            Cell::clipped("ERROR", Some(&self.error)),
        ])
    }
}
