//! What is shown of a job, wherever it is listed.

use std::collections::BTreeMap;

use rillwork::{FailedAttempt, JobHandle, JobId, PastRun, Run, StoredJob};
use serde::Serialize;

use crate::{
    failure::Result,
    output::{Cell, Json, Millis, Output, Row, Time},
};

#[derive(Serialize)]
pub(crate) struct JobView {
    id: JobId,
    handle: String,
    queue: String,
    pub(crate) group: Option<String>,
    kind: Option<String>,
    priority: Option<String>,
    tenant: Option<String>,
    key: Option<String>,
    tags: Vec<String>,
    parent: Option<String>,
    headers: BTreeMap<String, String>,
    pub(crate) enqueued_at: Option<Time>,
    pub(crate) failures: Option<u32>,
    crashes: Option<u32>,
    unhandled_since: Option<Time>,
    undecodable_since: Option<Time>,
    codec_missing_since: Option<Time>,
    encryption_key_id: Option<String>,
    pub(crate) payload: Option<Json>,
    /// Why `payload` is only a note.
    payload_error: Option<String>,
    history: Vec<Attempt>,
    past_runs: Vec<PastRunView>,
}

impl JobView {
    pub(crate) fn of(job: &StoredJob, group: Option<&str>) -> Self {
        Self::new(job.handle(), Some(job), group)
    }

    /// `job` is `None` if Redis no longer has it: done and cancelled jobs go, unless their queue keeps finished jobs.
    pub(crate) fn new(handle: &JobHandle, job: Option<&StoredJob>, group: Option<&str>) -> Self {
        let headers = job.into_iter().flat_map(StoredJob::headers);
        Self {
            id: handle.id(),
            handle: handle.to_string(),
            queue: handle.queue().to_owned(),
            group: group.map(str::to_owned),
            kind: job.and_then(StoredJob::kind).map(str::to_owned),
            priority: job.map(|job| job.priority().to_string()),
            tenant: job.and_then(StoredJob::tenant).map(str::to_owned),
            key: job.and_then(StoredJob::key).map(str::to_owned),
            tags: job.into_iter().flat_map(StoredJob::tags).map(str::to_owned).collect(),
            parent: job.and_then(StoredJob::parent).map(|parent| parent.to_string()),
            headers: headers.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            enqueued_at: job.map(|job| Time(job.enqueued_at())),
            failures: job.map(StoredJob::failures),
            crashes: job.map(StoredJob::crashes),
            unhandled_since: job.and_then(StoredJob::unhandled_since).map(Time),
            undecodable_since: job.and_then(StoredJob::undecodable_since).map(Time),
            codec_missing_since: job.and_then(StoredJob::codec_missing_since).map(Time),
            encryption_key_id: job.and_then(StoredJob::encryption_key_id),
            payload_error: job.and_then(|job| Some(job.payload_size().err()?.to_string())),
            payload: job.and_then(|job| Json::compact(&job.payload_json())),
            history: job.into_iter().flat_map(StoredJob::history).map(Attempt::from).collect(),
            past_runs: job
                .into_iter()
                .flat_map(StoredJob::past_runs)
                .map(PastRunView::from)
                .collect(),
        }
    }

    /// A row of a listing, which starts with what other commands need to name the job.
    pub(crate) fn cells(&self, rest: impl IntoIterator<Item = Cell>) -> Vec<Cell> {
        let first = [
            Cell::text("QUEUE", &self.queue),
            Cell::maybe("GROUP", self.group.as_ref()),
            Cell::text("ID", self.id),
            Cell::maybe("KIND", self.kind.as_ref()),
        ];
        first.into_iter().chain(rest).collect()
    }

    /// Prints all of it for people, with `state` near the top.
    pub(crate) fn print(&self, out: &Output, state: Vec<Cell>) -> Result {
        let mut lines = vec![
            Cell::text("Id", self.id),
            Cell::text("Handle", &self.handle),
            Cell::text("Queue", &self.queue),
            Cell::maybe("Group", self.group.as_ref()),
            Cell::maybe("Kind", self.kind.as_ref()),
        ];
        lines.extend(state);
        lines.extend([
            Cell::maybe("Enqueued", self.enqueued_at),
            Cell::maybe("Priority", self.priority.as_ref()),
            Cell::maybe("Tenant", self.tenant.as_ref()),
            Cell::maybe("Key", self.key.as_ref()),
            Cell::maybe("Parent", self.parent.as_ref()),
            Cell::maybe("Failures", self.failures.filter(|&count| count > 0)),
            Cell::maybe("Crashes", self.crashes.filter(|&count| count > 0)),
            Cell::maybe("Unhandled since", self.unhandled_since),
            Cell::maybe("Undecodable since", self.undecodable_since),
            Cell::maybe("Codec missing since", self.codec_missing_since),
            Cell::maybe("Encrypted with", self.encryption_key_id.as_ref()),
        ]);
        let header = |(name, value)| Cell::text("Header", format!("{name}={value}"));
        lines.extend(self.tags.iter().map(|tag| Cell::text("Tag", tag)));
        lines.extend(self.headers.iter().map(header));
        lines.extend(self.past_runs.iter().map(PastRunView::line));
        lines.push(Cell::maybe("Payload", self.payload.as_ref()));
        out.details(&lines)?;
        if self.history.is_empty() {
            return Ok(());
        }
        out.line("")?;
        out.list(&self.history, "")?;
        let latest = self.history.last().and_then(|attempt| attempt.traceback.as_deref());
        latest
            .iter()
            .flat_map(|text| [""].into_iter().chain(text.lines()))
            .try_for_each(|line| out.line(line))
    }
}

/// An earlier run of the job, which ended as a dead letter and was then replayed.
#[derive(Serialize)]
struct PastRunView {
    died_at: Time,
    reason: &'static str,
    error: String,
    replayed_at: Time,
    history: Vec<Attempt>,
}

impl From<PastRun> for PastRunView {
    fn from(run: PastRun) -> Self {
        Self {
            died_at: Time(run.died_at()),
            reason: run.reason().as_str(),
            error: run.error().to_owned(),
            replayed_at: Time(run.replayed_at()),
            history: run.history().into_iter().map(Attempt::from).collect(),
        }
    }
}

impl PastRunView {
    fn line(&self) -> Cell {
        let Self { replayed_at, reason, error, .. } = self;
        Cell::text("Replayed", format!("{replayed_at}, after it had died ({reason}): {error}"))
    }
}

#[derive(Serialize)]
pub(crate) struct RunView {
    started_at: Time,
    took_ms: Millis,
    worker: String,
}

impl From<&Run> for RunView {
    fn from(run: &Run) -> Self {
        let (started_at, took_ms) = (Time(run.started_at()), Millis(run.duration()));
        Self { started_at, took_ms, worker: run.worker().to_owned() }
    }
}

impl RunView {
    pub(crate) fn lines(&self) -> [Cell; 3] {
        [
            Cell::text("Started", self.started_at),
            Cell::text("Took", self.took_ms),
            Cell::text("Ran on", &self.worker),
        ]
    }
}

#[derive(Serialize)]
struct Attempt {
    #[serde(rename = "attempt")]
    number: u32,
    failed_at: Time,
    worker: String,
    error: String,
    causes: Vec<String>,
    traceback: Option<String>,
}

impl From<FailedAttempt> for Attempt {
    fn from(failure: FailedAttempt) -> Self {
        Self {
            number: failure.attempt(),
            failed_at: Time(failure.failed_at()),
            worker: failure.worker().to_owned(),
            error: failure.error().to_owned(),
            causes: failure.causes().to_vec(),
            traceback: failure.traceback().map(str::to_owned),
        }
    }
}

impl Row for Attempt {
    fn cells(&self) -> Vec<Cell> {
        let chain: Vec<_> = [&self.error].into_iter().chain(&self.causes).cloned().collect();
        vec![
            Cell::number("ATTEMPT", self.number),
            Cell::text("FAILED", self.failed_at),
            Cell::text("WORKER", &self.worker),
            Cell::text("ERROR", chain.join(": ")),
        ]
    }
}
