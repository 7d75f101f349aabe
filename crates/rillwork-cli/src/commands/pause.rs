//! `pause` and `resume`.

use std::time::Duration;

use serde_json::json;

use crate::{failure::Result, output::Millis, parse, scope::OneGroup, session::Session};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    target: OneGroup,
    /// Resume by itself after this long, unless a longer pause is under way
    #[arg(long = "for", value_name = "DURATION", value_parser = parse::interval)]
    duration: Option<Duration>,
}

pub(crate) async fn pause(session: &Session, args: Args) -> Result {
    let (queue, group) = args.target.resolve(&session.client).await?;
    session.client.pause(&queue, &group).duration(args.duration.unwrap_or(Duration::MAX)).await?;
    let end = args.duration.map_or("until it is resumed".into(), |duration| {
        format!("for at least {}", Millis(duration))
    });
    session.out.outcome(
        &format!("Paused {group:?} on {queue:?} {end}. Running jobs finish."),
        &json!({ "queue": queue, "group": group, "paused": true }),
    )
}

pub(crate) async fn resume(session: &Session, target: OneGroup) -> Result {
    let (queue, group) = target.resolve(&session.client).await?;
    session.client.resume(&queue, &group).await?;
    session.out.outcome(
        &format!("Resumed {group:?} on {queue:?}."),
        &json!({ "queue": queue, "group": group, "paused": false }),
    )
}
