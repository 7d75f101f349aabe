//! Saying what became of each line.

use rillwork::{BulkError, JobHandle, JobId};
use serde::Serialize;

use crate::{
    failure::{Exit, Failure, Result},
    output::{Output, notice},
};

/// A request that failed may have stored some of its jobs too, of which only the ids are known.
pub(super) fn stored(
    queue: &str,
    outcome: &Result<Vec<JobHandle>, BulkError>,
    lines: &[u64],
) -> Vec<Enqueued> {
    let by_id = |&(position, id): &(usize, JobId)| {
        let (line, queue) = (lines.get(position).copied(), queue.to_owned());
        Enqueued { line, queue, id, handle: None, duplicate: None }
    };
    match outcome {
        Ok(jobs) => {
            jobs.iter().zip(lines).map(|(job, &line)| Enqueued::new(job, Some(line))).collect()
        }
        Err(error) => error.stored().iter().map(by_id).collect(),
    }
}

pub(super) fn cut_at(line: u64) -> String {
    format!("the jobs before line {line} are stored, and the rest are not")
}

/// The notice for a first signal. It says now what a second would leave in doubt, since that exits without printing,
/// and the lines being sent may wait hours for room in a full queue.
pub(super) fn stopping(lines: &[u64]) -> String {
    let [first, last] = [lines.first(), lines.last()].map(|line| line.copied().unwrap_or_default());
    format!(
        "Stopping after line {last}. A second signal stops at once, and leaves it unknown which of \
         lines {first}-{last} are stored; the earlier ones are."
    )
}

/// Says what became of every line, so that the caller can go on without repeating any.
pub(super) fn stopped(error: &BulkError, lines: &[u64]) -> Failure {
    let line_of = |position: usize| lines.get(position).copied().unwrap_or_default();
    let mut message = format!("{}; {}", error.cause(), cut_at(line_of(error.failed_at())));
    let stored: Vec<_> = error.stored().iter().map(|&(position, _)| position).collect();
    let later = stored.get(error.failed_at()..).unwrap_or_default();
    for (positions, fate) in [(later, "are stored"), (error.maybe_stored(), "may be stored")] {
        let runs = positions.chunk_by(|a, b| a + 1 == *b).map(|run| match *run {
            [first, .., last] => format!("{}-{}", line_of(first), line_of(last)),
            _ => run.iter().map(|&position| line_of(position).to_string()).collect(),
        });
        if !positions.is_empty() {
            let runs: Vec<_> = runs.collect();
            message = format!("{message}, except that these lines {fate}: {}", runs.join(", "));
        }
    }
    Exit::of(error.cause()).because(message)
}

#[derive(Serialize)]
pub(crate) struct Enqueued {
    line: Option<u64>,
    queue: String,
    id: JobId,
    handle: Option<String>,
    duplicate: Option<bool>,
}

impl Enqueued {
    pub(crate) fn new(job: &JobHandle, line: Option<u64>) -> Self {
        let (queue, handle) = (job.queue().to_owned(), Some(job.to_string()));
        Self { line, queue, id: job.id(), handle, duplicate: Some(job.is_duplicate()) }
    }

    pub(crate) fn print(&self, out: &Output) -> Result {
        if self.duplicate == Some(true) && !out.is_json() {
            notice("An earlier job has this unique key, and this is its handle.");
        }
        out.outcome(self.handle.as_deref().unwrap_or_default(), self)
    }
}
