mod input;
mod options;
mod spool;

use std::{
    fs::File,
    io::{self, IsTerminal},
    path::PathBuf,
    pin::pin,
    time::Duration,
};

use rillwork::{BulkError, Confirm, ErrorKind, JobHandle, JobId};
use serde::Serialize;

use self::{
    input::{Checked, Rules},
    options::JobOptions,
    spool::Spool,
};
use crate::{
    failure::{Exit, Failure, Result},
    output::{Output, counted, notice, progress},
    parse,
    session::Session,
    stop::Stop,
};

/// For the subcommands that make jobs out of JSON.
#[derive(clap::Args)]
pub(crate) struct Payloads {
    /// The jobs' kind [default: the queue's name]
    #[arg(long, value_parser = parse::name)]
    pub(crate) kind: Option<String>,
    /// The largest payload to accept, up to 64 MiB
    #[arg(long, value_name = "BYTES", default_value = "1048576", value_parser = parse::positive::<usize>)]
    pub(crate) max_payload: usize,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The queue, which is created if need be
    #[arg(value_parser = parse::name)]
    queue: String,
    /// One job's payload. Without it, a job is made of each line of the file or of stdin
    #[arg(value_name = "JSON", allow_negative_numbers = true)]
    payload: Option<String>,
    /// Read this file, where `-` is stdin
    #[arg(long, short, value_name = "PATH", conflicts_with = "payload")]
    file: Option<PathBuf>,
    /// Take an input that is one JSON array for one job's payload
    #[arg(long)]
    allow_array: bool,
    #[command(flatten)]
    pub(crate) payloads: Payloads,
    /// Wait this long for a queue that is at its cap
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    wait_for_room: Option<Duration>,
    /// Wait until this many replicas have the jobs
    #[arg(long, value_name = "COUNT", value_parser = parse::count::<u16>)]
    replicas: Option<u16>,
    /// Wait until the jobs are in the append-only file, from Redis 7.2
    #[arg(long)]
    fsync: bool,
    #[command(flatten)]
    options: JobOptions,
}

pub(crate) async fn run(session: &Session, args: Args) -> Result {
    let Session { client, out, .. } = session;
    let rules = Rules {
        max_payload: args.payloads.max_payload,
        key_field: args.options.key_field.as_deref(),
        unique_field: args.options.unique_field.as_deref(),
        allows_array: args.allow_array,
    };
    // A bad name is found before a long input is read.
    drop(args.job(Checked::default())?);
    if let Some(payload) = args.payload.as_ref().filter(|&payload| payload != "-") {
        let job = args.job(rules.argument(payload)?)?;
        let handles = args.send(session, vec![job]).await.map_err(|error| {
            // An unconfirmed job's error says by itself where the job is.
            let is_clear =
                error.maybe_stored().is_empty() || error.cause().kind() == ErrorKind::Unconfirmed;
            let doubt = if is_clear { "" } else { "; the job may be stored" };
            Exit::of(error.cause()).because(format!("{}{doubt}", error.cause()))
        })?;
        handles.iter().try_for_each(|handle| Enqueued::new(handle, None).print(out))?;
    } else {
        let spool = args.read(&rules)?;
        if spool.len() > 1 && args.options.unique.is_some() {
            return Err(Exit::Usage.because(
                "--unique would make every job but the first a duplicate; use --unique-field",
            ));
        }
        args.send_all(session, spool).await?;
    }
    if client.groups(&args.queue).await.is_ok_and(|groups| groups.is_empty()) {
        notice(&format!("No worker has served {:?} yet, so its jobs will wait.", args.queue));
    }
    Ok(())
}

impl Args {
    fn read(&self, rules: &Rules<'_>) -> Result<Spool> {
        let (file, is_chosen) = (self.file.as_ref(), self.file.is_some() || self.payload.is_some());
        match file.filter(|path| path.as_os_str() != "-") {
            Some(path) => rules.read(File::open(path).map_err(|error| {
                Exit::Usage.because(format!("cannot open {}: {error}", path.display()))
            })?),
            None if io::stdin().is_terminal() && !is_chosen => Err(Exit::Usage
                .because("give a JSON payload, or JSON Lines with --file or through a pipe")),
            None => rules.read(io::stdin().lock()),
        }
    }

    fn job(&self, job: Checked) -> Result<rillwork::NewJob> {
        self.options.job(&self.queue, self.payloads.kind.as_ref().unwrap_or(&self.queue), job)
    }

    async fn send(
        &self,
        session: &Session,
        jobs: Vec<rillwork::NewJob>,
    ) -> Result<Vec<JobHandle>, BulkError> {
        let confirm = if self.fsync { Confirm::fsync_with_replicas } else { Confirm::replicas };
        let sending = session.client.enqueue_all(jobs).confirm(confirm(self.replicas.unwrap_or(0)));
        sending.wait_for_room(self.wait_for_room.unwrap_or_default()).await
    }

    async fn send_all(&self, session: &Session, spool: Spool) -> Result {
        let (out, stop) = (&session.out, Stop::listen()?);
        let (bar, mut chunks) = (progress("Enqueueing", Some(spool.len())), spool.into_chunks()?);
        let mut duplicates = 0;
        while let Some(chunk) = chunks.next()? {
            let lines: Vec<_> = chunk.iter().map(|job| job.line).collect();
            if let Some(line) = lines.first().filter(|_| stop.is_asked()) {
                return Err(Exit::Interrupted.because(format!("interrupted; {}", cut_at(*line))));
            }
            let jobs = chunk.into_iter().map(|job| self.job(job)).collect::<Result<_>>()?;
            let mut sending = pin!(self.send(session, jobs));
            let outcome = tokio::select! {
                outcome = &mut sending => outcome,
                () = stop.clone().asked() => {
                    bar.suspend(|| notice(&stopping(&lines)));
                    sending.await
                }
            };
            if out.is_json() {
                bar.suspend(|| out.json_lines(stored(&self.queue, &outcome, &lines).into_iter()))?;
            }
            let handles = outcome.map_err(|error| stopped(&error, &lines))?;
            duplicates += handles.iter().filter(|handle| handle.is_duplicate()).count() as u64;
            bar.inc(handles.len() as u64);
        }
        bar.finish_and_clear();
        if out.is_json() {
            return Ok(());
        }
        let jobs = counted(bar.position() - duplicates, "job");
        out.line(&match duplicates {
            0 => format!("Enqueued {jobs}."),
            _ => format!("Enqueued {jobs}, besides {}.", counted(duplicates, "duplicate")),
        })
    }
}

/// A request that failed may have stored some of its jobs too, of which only the ids are known.
fn stored(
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

fn cut_at(line: u64) -> String {
    format!("the jobs before line {line} are stored, and the rest are not")
}

/// The lines under way may wait for room for hours, and a second signal ends the command without a word.
fn stopping(lines: &[u64]) -> String {
    let [first, last] = [lines.first(), lines.last()].map(|line| line.copied().unwrap_or_default());
    format!(
        "Stopping after line {last}. A second signal stops at once, and leaves it unknown which of \
         lines {first}-{last} are stored; the earlier ones are."
    )
}

/// Says what became of every line, so that the caller can go on without repeating any.
fn stopped(error: &BulkError, lines: &[u64]) -> Failure {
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
