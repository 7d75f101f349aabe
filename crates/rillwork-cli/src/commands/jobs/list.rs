//! `jobs list`.

use std::{cell, rc::Rc};

use futures_util::{StreamExt, TryStreamExt, stream};
use rillwork::{FoundJob, JobPage, Jobs, Reference};
use serde::Serialize;

use super::selection::Selection;
use crate::{
    failure::{Exit, Result},
    job_view::{JobView, RunView},
    output::{Cell, Row, Time, counted, progress},
    pages::{Items, Length},
    scope::Queue,
    session::Session,
};

const PAGE: usize = 250;

#[derive(clap::Args)]
#[group(id = "listing")]
pub(super) struct Args {
    #[command(flatten)]
    length: Length,
    #[command(flatten)]
    selection: Selection,
}

pub(super) async fn run(session: &Session, Args { selection, length }: Args) -> Result {
    let Session { client, out, .. } = session;
    let (reference, unreadable) = (selection.reference(client).await?, Rc::default());
    let size = length.most().saturating_add(1).min(PAGE);
    let of_queue = |queue: &Queue| {
        if matches!(&reference, Some(Reference::Handle(job)) if job.queue() != queue.name) {
            return stream::empty().boxed_local();
        }
        let jobs = selection.narrow(client.jobs(&queue.name), reference.as_ref()).limit(size);
        let found = every_job(jobs, format!("Searching {}", queue.name), Rc::clone(&unreadable));
        found.map_ok(|job| Found::from(&job)).boxed_local()
    };
    let rows = selection.scope.items(client, of_queue).await?;
    out.stream(rows, length.most(), "No job matches.").await?;
    match unreadable.get() {
        0 => Ok(()),
        count => Err(Exit::Other.because(format!(
            "could not read the payloads of {} to search them; if they are encrypted, see --key-file",
            counted(count, "job")
        ))),
    }
}

/// It adds to `unreadable` the jobs whose payloads it could not search. Each page has a bar of its own, so that none is
/// on the screen while rows are printed.
pub(super) fn every_job(
    jobs: Jobs,
    doing: String,
    unreadable: Rc<cell::Cell<u64>>,
) -> Items<FoundJob> {
    let pages = stream::try_unfold(Some(None), move |after| {
        let request = after.map(|after| page_of(jobs.clone().after(after), doing.clone()));
        let unreadable = Rc::clone(&unreadable);
        async move {
            let Some(request) = request else { return Ok(None) };
            let page = request.await?;
            unreadable.set(unreadable.get() + page.progress().unreadable());
            let next = page.next().map(Some);
            Ok::<_, rillwork::Error>(Some((stream::iter(page).map(Ok::<_, rillwork::Error>), next)))
        }
    });
    pages.try_flatten().boxed_local()
}

async fn page_of(jobs: Jobs, doing: String) -> rillwork::Result<JobPage> {
    let bar = progress(doing, Some(0));
    if !bar.is_hidden() {
        bar.set_length(jobs.estimate().await?);
    }
    jobs.on_progress(move |it| bar.set_position(it.scanned())).await
}

#[derive(Serialize)]
struct Found {
    #[serde(flatten)]
    job: JobView,
    state: String,
    worker: Option<String>,
    due_at: Option<Time>,
    ended_at: Option<Time>,
    run: Option<RunView>,
    reason: Option<&'static str>,
    error: Option<String>,
}

impl From<&FoundJob> for Found {
    fn from(found: &FoundJob) -> Self {
        let mut job = JobView::of(found, found.group());
        job.payload.take_if(|_| !found.has_payload());
        let last_failure = || found.history().pop().map(|failure| failure.error().to_owned());
        Self {
            job,
            state: found.state().to_string(),
            worker: found.worker().map(str::to_owned),
            due_at: found.due_at().map(Time),
            ended_at: found.ended_at().map(Time),
            run: found.run().map(RunView::from),
            reason: found.dead_reason().map(rillwork::DeadReason::as_str),
            error: found.error().map(str::to_owned).or_else(last_failure),
        }
    }
}

impl Row for Found {
    fn cells(&self) -> Vec<Cell> {
        self.job.cells([
            Cell::text("STATE", &self.state),
            Cell::maybe("ENQUEUED", self.job.enqueued_at),
            Cell::maybe("DUE OR ENDED", self.due_at.or(self.ended_at)),
            Cell::clipped("PAYLOAD", self.job.payload.as_ref()),
        ])
    }
}
