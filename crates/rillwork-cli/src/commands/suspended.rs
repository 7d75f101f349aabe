//! `suspended`.

use futures_util::{StreamExt, TryStreamExt};
use serde::Serialize;

use crate::{
    failure::Result,
    job_view::JobView,
    output::{Cell, Row, Time},
    pages::{self, Length},
    scope::Scope,
    session::Session,
    workflow_view::Waits,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    length: Length,
}

pub(crate) async fn run(session: &Session, Args { scope, length }: Args) -> Result {
    let Session { client, out, .. } = session;
    let of_group = |queue: &str, group: String| {
        let rows = pages::suspended(client, queue, &group).map_ok(move |job| Suspended {
            job: JobView::of(&job, Some(&group)),
            waiting_for: Waits::from(job.waiting_for()),
            due_at: job.due_at().map(Time),
        });
        rows.boxed_local()
    };
    let rows = scope.items(client, |queue| queue.by_group(of_group)).await?;
    out.stream(rows, length.most(), "No job is suspended.").await
}

#[derive(Serialize)]
struct Suspended {
    #[serde(flatten)]
    job: JobView,
    waiting_for: Waits,
    due_at: Option<Time>,
}

impl Row for Suspended {
    fn cells(&self) -> Vec<Cell> {
        self.job.cells([
            Cell::clipped("WAITS FOR", self.waiting_for.in_words()),
            Cell::maybe("UNTIL", self.due_at),
            Cell::clipped("PAYLOAD", self.job.payload.as_ref()),
        ])
    }
}
