//! Replies as dicts and tuples, from which the Python half makes its own types.

use std::time::{Duration, SystemTime};

use pyo3::{IntoPyObjectExt, prelude::*};
use rillwork::{FailedAttempt, FoundJob, JobHandle, JobPage, JobStatus, Stats, WaitingFor};

use crate::{data::Data, errors::Raise};

/// A value, or in its place the exception that reading it raises. So a missing encryption key does not hide the rest of
/// a reply.
pub(crate) struct Readable(rillwork::Result<Option<Data>>);

impl<'py> IntoPyObject<'py> for Readable {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let object =
            self.0.map_err(|error| error.raise(py)).and_then(|it| it.into_bound_py_any(py));
        object.or_else(|error| error.into_value(py).into_bound_py_any(py))
    }
}

/// A handle's text, its job's id, and whether the enqueue was a duplicate.
#[derive(IntoPyObject)]
pub(crate) struct HandleView(String, String, bool);

impl HandleView {
    pub(crate) fn of<T>(handle: &JobHandle<T>) -> Self {
        Self(handle.to_string(), handle.id().to_string(), handle.is_duplicate())
    }
}

#[derive(IntoPyObject)]
struct FailureView {
    attempt: u32,
    failed_at: SystemTime,
    worker: String,
    error: String,
    causes: Vec<String>,
    traceback: Option<String>,
}

fn history(failures: Vec<FailedAttempt>) -> Vec<FailureView> {
    let view = |failure: &FailedAttempt| FailureView {
        attempt: failure.attempt(),
        failed_at: failure.failed_at(),
        worker: failure.worker().to_owned(),
        error: failure.error().to_owned(),
        causes: failure.causes().to_vec(),
        traceback: failure.traceback().map(str::to_owned),
    };
    failures.iter().map(view).collect()
}

#[derive(IntoPyObject)]
struct WaitView {
    kind: String,
    name: String,
    until: Option<SystemTime>,
}

impl From<&WaitingFor> for WaitView {
    fn from(wait: &WaitingFor) -> Self {
        Self { kind: wait.kind().to_string(), name: wait.name().to_owned(), until: wait.until() }
    }
}

#[derive(IntoPyObject)]
pub(crate) struct StatusView {
    state: String,
    has_ended: bool,
    is_inferred: bool,
    worker: Option<String>,
    due_at: Option<SystemTime>,
    ended_at: Option<SystemTime>,
    dead_reason: Option<&'static str>,
    error: Option<String>,
    waiting_for: Vec<WaitView>,
    history: Vec<FailureView>,
    #[pyo3(item("_progress"))]
    progress: Readable,
}

impl From<JobStatus> for StatusView {
    fn from(status: JobStatus) -> Self {
        Self {
            state: status.state().to_string(),
            has_ended: status.state().has_ended(),
            is_inferred: status.is_inferred(),
            worker: status.worker().map(str::to_owned),
            due_at: status.due_at(),
            ended_at: status.ended_at(),
            dead_reason: status.dead_reason().map(rillwork::DeadReason::as_str),
            error: status.error().map(str::to_owned),
            waiting_for: status.waiting_for().iter().map(WaitView::from).collect(),
            history: history(status.history()),
            progress: Readable(status.progress()),
        }
    }
}

#[derive(IntoPyObject)]
pub(crate) struct StatsView {
    waiting: u64,
    waiting_is_exact: bool,
    startable: u64,
    running: u64,
    delayed: u64,
    suspended: u64,
    dead: u64,
    dead_dropped: u64,
    workers: u64,
    is_paused: bool,
    oldest_waiting: Option<Duration>,
}

impl From<Stats> for StatsView {
    fn from(stats: Stats) -> Self {
        Self {
            waiting: stats.waiting(),
            waiting_is_exact: stats.waiting_is_exact(),
            startable: stats.startable(),
            running: stats.running(),
            delayed: stats.delayed(),
            suspended: stats.suspended(),
            dead: stats.dead(),
            dead_dropped: stats.dead_dropped(),
            workers: stats.workers(),
            is_paused: stats.is_paused(),
            oldest_waiting: stats.oldest_waiting(),
        }
    }
}

#[derive(IntoPyObject)]
struct FoundView {
    handle: HandleView,
    queue: String,
    group: Option<String>,
    kind: Option<String>,
    state: String,
    enqueued_at: SystemTime,
    due_at: Option<SystemTime>,
    ended_at: Option<SystemTime>,
    priority: String,
    tenant: Option<String>,
    key: Option<String>,
    tags: Vec<String>,
    dead_reason: Option<&'static str>,
    error: Option<String>,
    history: Vec<FailureView>,
    #[pyo3(item("_payload"))]
    payload: Readable,
}

impl From<&FoundJob> for FoundView {
    fn from(job: &FoundJob) -> Self {
        Self {
            handle: HandleView::of(job.handle()),
            queue: job.queue().to_owned(),
            group: job.group().map(str::to_owned),
            kind: job.kind().map(str::to_owned),
            state: job.state().to_string(),
            enqueued_at: job.enqueued_at(),
            due_at: job.due_at(),
            ended_at: job.ended_at(),
            priority: priority_name(job.priority()),
            tenant: job.tenant().map(str::to_owned),
            key: job.key().map(str::to_owned),
            tags: job.tags().map(str::to_owned).collect(),
            dead_reason: job.dead_reason().map(rillwork::DeadReason::as_str),
            error: job.error().map(str::to_owned),
            history: history(job.history()),
            payload: Readable(job.has_payload().then(|| job.payload_as()).transpose()),
        }
    }
}

pub(crate) fn priority_name(priority: rillwork::Priority) -> String {
    format!("{priority:?}").to_lowercase()
}

/// The jobs, the cursor of the next page, and how many payloads could not be searched.
#[derive(IntoPyObject)]
pub(crate) struct PageView(Vec<FoundView>, Option<String>, u64);

impl From<JobPage> for PageView {
    fn from(page: JobPage) -> Self {
        let next = page.next().map(|cursor| cursor.to_string());
        Self(page.iter().map(FoundView::from).collect(), next, page.progress().unreadable())
    }
}
