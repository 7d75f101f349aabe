use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use serde::Serialize;

use crate::{
    failure::Result,
    job_view::JobView,
    output::{Cell, Millis, Row},
    pages::{self, Length},
    parse,
    scope::Scope,
    session::Session,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    scope: Scope,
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
    let Session { client, out, .. } = session;
    let held = |queue: &str, group: String| {
        let mut entries = client.xpending(queue, &group).entries();
        entries = entries.min_idle(args.min_idle.unwrap_or_default());
        if let Some(worker) = &args.worker {
            entries = entries.consumer(worker.clone());
        }
        let entries = pages::all(move |size, after| entries.clone().limit(size).after(after));
        let rows = entries.map_ok(move |entry| Held {
            job: JobView::of(&entry, Some(&group)),
            worker: entry.consumer().to_owned(),
            idle_ms: Millis(entry.idle()),
            deliveries: entry.deliveries(),
        });
        rows.boxed_local()
    };
    let rows = args.scope.items(client, |queue| queue.by_group(held)).await?;
    out.stream(rows, args.length.most(), "No such job is pending.").await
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
        self.job.cells([
            Cell::text("WORKER", &self.worker),
            Cell::number("IDLE", self.idle_ms.roughly()),
            Cell::number("DELIVERIES", self.deliveries),
            Cell::clipped("PAYLOAD", self.job.payload.as_ref()),
        ])
    }
}
