mod exported;
mod input;
mod options;
mod report;
mod spool;

use std::{
    fs::File,
    io::{self, IsTerminal},
    path::PathBuf,
    pin::pin,
    time::Duration,
};

use rillwork::{BulkError, Confirm, ErrorKind, JobHandle};

pub(crate) use self::report::Enqueued;
use self::{
    input::{Checked, Rules},
    options::JobOptions,
    report::{cut_at, stopped, stopping, stored},
    spool::Spool,
};
use crate::{
    failure::{Exit, Result},
    output::{counted, notice, progress},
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
pub(crate) struct Confirming {
    /// Wait until this many replicas have the jobs
    #[arg(long, value_name = "COUNT", value_parser = parse::count::<u16>)]
    replicas: Option<u16>,
    /// Wait until the jobs are in the append-only file, from Redis 7.2
    #[arg(long)]
    fsync: bool,
}

impl Confirming {
    pub(crate) fn confirm(&self) -> Confirm {
        let confirm = if self.fsync { Confirm::fsync_with_replicas } else { Confirm::replicas };
        confirm(self.replicas.unwrap_or(0))
    }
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
    /// Read the lines of `dead export`, and keep each job's kind, tenant, key, priority, headers and exact payload
    #[arg(long, conflicts_with_all = ["payload", "allow_array", "kind", "priority", "tenant", "tenant_field", "key", "key_field", "unique_field", "tag_fields"])]
    exported: bool,
    #[command(flatten)]
    pub(crate) payloads: Payloads,
    /// Wait this long for a queue that is at its cap
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    wait_for_room: Option<Duration>,
    #[command(flatten)]
    confirming: Confirming,
    #[command(flatten)]
    options: JobOptions,
}

pub(crate) async fn run(session: &Session, args: Args) -> Result {
    let Session { client, out, .. } = session;
    let rules = Rules {
        max_payload: args.payloads.max_payload,
        tenant_field: args.options.tenant_field.as_deref(),
        key_field: args.options.key_field.as_deref(),
        tag_fields: &args.options.tag_fields,
        unique_field: args.options.unique_field.as_deref(),
        allows_array: args.allow_array,
        is_exported: args.exported,
    };
    // Builds a throwaway job, so that a bad name is reported before a long input is read.
    drop(args.job(Checked::default())?);
    if let Some(payload) = args.payload.as_ref().filter(|&payload| payload != "-") {
        let job = args.job(rules.argument(payload)?)?;
        let handles = args.send(session, vec![job]).await.map_err(|error| {
            // The message of an `Unconfirmed` error already says that the primary has the job.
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
        let sending = session.client.enqueue_all(jobs).confirm(self.confirming.confirm());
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
