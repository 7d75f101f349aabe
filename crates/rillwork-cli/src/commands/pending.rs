use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use serde::Serialize;

use crate::{
    failure::Result,
    job_view::JobView,
    output::{Cell, Millis, Row},
    pages::{self, Length},
    parse,
    scope::OneGroup,
    session::Session,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    target: OneGroup,
    /// Only the jobs that this worker holds
    #[arg(long, value_name = "NAME", value_parser = parse::name)]
    worker: Option<String>,
    /// Only jobs whose worker has been silent about them for this long
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    min_idle: Option<Duration>,
    #[command(flatten)]
    length: Length,
}

pub(crate) async fn run(session: &Session, args: Args) -> Result {
    let (queue, group) = args.target.resolve(&session.client).await?;
    let mut entries = session.client.xpending(&queue, &group).entries();
    entries = entries.min_idle(args.min_idle.unwrap_or_default());
    if let Some(worker) = args.worker {
        entries = entries.consumer(worker);
    }
    let entries = pages::all(move |size, after| entries.clone().limit(size).after(after));
    let rows = entries.map_ok(move |entry| Held {
        job: JobView::of(&entry, Some(&group)),
        worker: entry.consumer().to_owned(),
        idle_ms: Millis(entry.idle()),
        deliveries: entry.deliveries(),
    });
    session.out.stream(rows.boxed_local(), args.length.most(), "No such job is pending.").await
}

#[derive(Serialize)]
struct Held {
    #[serde(flatten)]
    job: JobView,
    worker: String,
    idle_ms: Millis,
    deliveries: u32,
}

impl Row for Held {
    fn cells(&self) -> Vec<Cell> {
        vec![
            Cell::text("ID", self.job.id),
            Cell::maybe("KIND", self.job.kind.as_ref()),
            Cell::text("WORKER", &self.worker),
            Cell::number("IDLE", self.idle_ms.roughly()),
            Cell::number("DELIVERIES", self.deliveries),
            Cell::clipped("PAYLOAD", self.job.payload.as_ref()),
        ]
    }
}
