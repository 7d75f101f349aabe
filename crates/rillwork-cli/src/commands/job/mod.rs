//! The commands on one job. `job` and `cancel` are here.

pub(crate) mod result;
pub(crate) mod signal;

use std::{collections::BTreeMap, fmt, time::Duration};

use rillwork::{Cancellation, ErrorKind, JobHandle, JobState, JobStatus};
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::{
    failure::{Exit, Result},
    job_view::{JobView, RunView},
    log_view::LogView,
    output::{Cell, Json, Time},
    parse,
    scope::JobChoice,
    session::Session,
    workflow_view::{Entry, Waits},
};

const NO_RECORD_MEANS: &str = "A job that is not tracked leaves no record when it succeeds. It looks \
    the same if its dead letter was purged or dropped, if it was cancelled over a day ago, or if Redis \
    has lost it.";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobChoice,
    /// The group whose view to show [default: the queue's primary group]
    #[arg(long, short, value_parser = parse::name)]
    group: Option<String>,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    job: JobView,
    state: State,
    inferred: bool,
    states: BTreeMap<String, State>,
    worker: Option<String>,
    due_at: Option<Time>,
    ended_at: Option<Time>,
    run: Option<RunView>,
    waiting_for: Waits,
    children_left: Option<u64>,
    batch: Option<Batch>,
    reason: Option<&'static str>,
    error: Option<String>,
    progress: Option<Json>,
    output: Option<Json>,
    timeline: Vec<Entry>,
    log: Vec<LogView>,
}

/// An untracked job that Redis no longer has is inferred to be done. People see "no record" for that, while JSON keeps
/// `done`, on which scripts rely.
#[derive(Clone, Copy)]
struct State {
    state: JobState,
    is_inferred: bool,
}

impl From<&JobStatus> for State {
    fn from(status: &JobStatus) -> Self {
        Self { state: status.state(), is_inferred: status.is_inferred() }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_inferred { f.pad("no record") } else { self.state.fmt(f) }
    }
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.state)
    }
}

#[derive(Clone, Copy, Serialize)]
struct Batch {
    ended: u64,
    total: u64,
}

pub(crate) async fn show(session: &Session, args: Args) -> Result {
    let Session { client, out, .. } = session;
    let handle = args.job.handle(client).await?;
    let mut by_group = BTreeMap::new();
    for group in client.groups(handle.queue()).await? {
        let status = handle.in_group(&group).status().await?;
        by_group.insert(group, State::from(&status));
    }
    let group = match args.group {
        Some(group) => Some(group),
        None => client.primary_group(handle.queue()).await?,
    };
    let handle = in_group(&handle, group.as_deref());
    let status = known_status(&handle).await?;
    let is_done = status.state() == JobState::Done;
    let log = match handle.log().await {
        // A queue in format 1 stores no logs.
        Err(error) if error.kind() == ErrorKind::Unsupported => Vec::new(),
        log => log?,
    };
    let report = Report {
        job: JobView::new(&handle, handle.job().await?.as_ref(), group.as_deref()),
        state: State::from(&status),
        inferred: status.is_inferred(),
        states: by_group,
        worker: status.worker().map(str::to_owned),
        due_at: status.due_at().map(Time),
        ended_at: status.ended_at().map(Time),
        run: status.run().map(RunView::from),
        log: log.iter().map(LogView::from).collect(),
        waiting_for: status.waiting_for().into(),
        children_left: status.children_left(),
        batch: status.batch_progress().map(|(ended, total)| Batch { ended, total }),
        reason: status.dead_reason().map(rillwork::DeadReason::as_str),
        error: status.error().map(str::to_owned),
        progress: status.progress_json().transpose().map_or(Ok(None), shown)?,
        output: if is_done { output(&handle).await? } else { None },
        timeline: handle.timeline().await?.entries().iter().map(Entry::from).collect(),
    };
    if out.is_json() {
        return out.json(&report);
    }
    report.job.print(out, report.state_lines())?;
    if !report.timeline.is_empty() {
        out.line("")?;
        out.list(&report.timeline, "")?;
    }
    report.log.iter().try_for_each(|log| log.print(out))
}

impl Report {
    fn state_lines(&self) -> Vec<Cell> {
        let others = self.states.iter().filter(|(name, _)| Some(*name) != self.job.group.as_ref());
        let others: Vec<_> = others.map(|(group, state)| format!("{state} in {group}")).collect();
        let batch = self.batch.map(|Batch { ended, total }| format!("{ended} of {total} ended"));
        let mut lines = vec![
            Cell::text("State", self.state),
            Cell::maybe("Note", self.inferred.then_some(NO_RECORD_MEANS)),
            Cell::maybe("Other groups", (!others.is_empty()).then(|| others.join(", "))),
            Cell::maybe("Worker", self.worker.as_ref()),
            Cell::maybe("Waits for", self.waiting_for.in_words()),
            Cell::maybe("Children left", self.children_left.filter(|&count| count > 0)),
            Cell::maybe("Due", self.due_at),
            Cell::maybe("Batch", batch),
            Cell::maybe("Reason", self.reason),
            Cell::maybe("Error", self.error.as_ref()),
            Cell::maybe("Progress", self.progress.as_ref()),
            Cell::maybe("Output", self.output.as_ref()),
        ];
        lines.extend(self.run.iter().flat_map(RunView::lines));
        lines.push(Cell::maybe("Ended", self.ended_at));
        lines
    }
}

fn in_group<T>(handle: &JobHandle<T>, group: Option<&str>) -> JobHandle<T> {
    group.map_or_else(|| handle.clone(), |group| handle.in_group(group))
}

async fn known_status(handle: &JobHandle) -> Result<JobStatus> {
    let status = handle.status().await?;
    if status.state() == JobState::Unknown {
        let message = format!("Redis has neither job {} nor a record of it", handle.id());
        return Err(Exit::NotFound.because(message));
    }
    Ok(status)
}

async fn output(job: &JobHandle) -> Result<Option<Json>> {
    match job.result().timeout(Duration::from_secs(1)).json().await {
        // The job is not tracked, so its output was not kept.
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(None),
        Ok(json) if json == "null" => Ok(None),
        output => shown(output),
    }
}

/// Replaces a value that cannot be decrypted with a note, so that the rest of the job is still shown.
fn shown(json: rillwork::Result<String>) -> Result<Option<Json>> {
    let json = match json {
        Err(error) if matches!(error.kind(), ErrorKind::MissingCodec | ErrorKind::Damaged) => {
            json!(format!("({error})")).to_string()
        }
        json => json?,
    };
    Ok(Json::compact(&json))
}

pub(crate) async fn cancel(session: &Session, job: JobChoice) -> Result {
    let handle = job.handle(&session.client).await?;
    let (id, queue) = (handle.id(), handle.queue());
    known_status(&handle).await?;
    session.confirm(&format!("cancel job {id} on the queue {queue:?}"))?;
    let (outcome, sentence) = match handle.cancel().await? {
        Cancellation::Cancelled => ("cancelled", format!("Cancelled job {id}.")),
        Cancellation::Asked => {
            ("asked", format!("Job {id} is running. Its handler is told to stop, and may finish."))
        }
        _ => {
            let status = handle.status().await?;
            return Err(Exit::Refused.because(if status.is_inferred() {
                format!("too late: Redis has no record of job {id}. {NO_RECORD_MEANS}")
            } else {
                format!("too late: job {id} is already {}", status.state())
            }));
        }
    };
    session.out.outcome(&sentence, &json!({ "queue": queue, "id": id, "outcome": outcome }))
}
