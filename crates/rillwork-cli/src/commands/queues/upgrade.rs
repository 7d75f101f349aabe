//! `queues upgrade`.

use std::{future, time::Duration};

use serde_json::json;
use tokio::time;

use crate::{
    failure::{Exit, Result},
    output::{Millis, notice},
    parse,
    session::Session,
    stop::Stop,
};

const NEWEST_FORMAT: u32 = 2;
/// When to explain the delay. An upgrade with no older workers to wait for is usually over by then.
const EXPLAIN_AFTER: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The queue
    #[arg(value_parser = parse::name)]
    queue: String,
    /// For how long to wait for workers that know only the old format to stop
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse::duration)]
    wait: Duration,
}

pub(crate) async fn run(session: &Session, Args { queue, wait }: Args) -> Result {
    let Session { client, out, .. } = session;
    let (mut format, mut upgraded) = (client.queue_format(&queue).await?, false);
    if format < NEWEST_FORMAT {
        session.confirm(&format!(
            "move {queue:?} to format {NEWEST_FORMAT} for good, after which programs that know \
             only format {format} cannot use it"
        ))?;
        upgraded = upgrade(session, &queue, wait).await?;
        format = client.queue_format(&queue).await?;
    }
    let sentence = if upgraded {
        format!("Upgraded {queue:?} to format {format}.")
    } else {
        format!("The queue {queue:?} is in format {format} already.")
    };
    out.outcome(&sentence, &json!({ "queue": queue, "format": format, "upgraded": upgraded }))
}

async fn upgrade(session: &Session, queue: &str, wait: Duration) -> Result<bool> {
    let stop = Stop::listen()?;
    let explain = async {
        time::sleep(EXPLAIN_AFTER).await;
        let wait = Millis(wait);
        notice(&format!("Still upgrading. Older workers are given up to {wait} to stop."));
        future::pending().await
    };
    tokio::select! {
        upgraded = session.client.upgrade_queue(queue).timeout(wait) => Ok(upgraded?),
        () = stop.asked() => Err(Exit::Interrupted.because(
            "interrupted; the queue still works, and the same command finishes its upgrade",
        )),
        never = explain => never,
    }
}
