//! A worker process, which is this program started again. Its handler acts out each job's script.

use std::{
    fs::File,
    io, panic,
    path::PathBuf,
    process,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Result, bail};
use rillwork::{Client, Context, ErrorKind, Handler, JobError, JobResult, Worker, async_trait};
use tokio::{runtime, time::sleep};

use crate::{
    journal::Journal,
    ledger::Ending,
    workload::{LEASE, Narrow, Order, Script, Wide, fingerprint},
};

pub(crate) const COMMAND: &str = "worker";

const CONCURRENCY: usize = 64;
/// Shorter than the slowest jobs, so that a shutdown has some to stop.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(200);
const SCRIPTED: &str = "as the script says";

pub(crate) fn main(args: &[&str]) -> Result<()> {
    let &[url, group, number, dir] = args else { bail!("expected URL GROUP NUMBER DIR") };
    let dir = PathBuf::from(dir);
    let log = Mutex::new(File::create(dir.join(format!("w{number}.log")))?);
    tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_writer(log).init();
    // Anything on standard error counts against the worker.
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if panic.payload().downcast_ref() != Some(&SCRIPTED) {
            print(panic);
        }
    }));

    let actor = Arc::new(Actor { journal: Journal::open(&dir, number.parse()?)?, dir });
    runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?.block_on(async {
        let worker = Worker::new(group)
            .name(format!("w{number}"))
            .client(connect(url).await?)
            .concurrency(CONCURRENCY)
            .lease(LEASE)
            .shutdown_timeout(SHUTDOWN_TIMEOUT)
            .register::<Narrow>(Arc::clone(&actor))
            .register::<Wide>(actor);
        Ok(worker.run().await?)
    })
}

/// A worker may be started in an outage.
async fn connect(url: &str) -> rillwork::Result<Client> {
    loop {
        match Client::connect(url).await {
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                sleep(Duration::from_millis(100)).await;
            }
            outcome => return outcome,
        }
    }
}

struct Actor {
    journal: Journal,
    dir: PathBuf,
}

impl Actor {
    async fn act(&self, Order { job, script, .. }: Order, ctx: Context) -> JobResult {
        let mut run = self.journal.start(job, ctx.attempt(), fingerprint(ctx.id()));
        let (ending, result) = match script {
            Script::Slow { millis } => {
                sleep(Duration::from_millis(millis)).await;
                (Ending::Succeeded, Ok(()))
            }
            Script::Fails { times } if ctx.attempt() <= times => {
                (Ending::Failed, Err(SCRIPTED.into()))
            }
            Script::Panics { times } if ctx.attempt() <= times => {
                run.ending = Ending::Failed;
                panic::panic_any(SCRIPTED)
            }
            Script::Snoozes { millis } if self.is_first_run(job, ctx.group())? => {
                (Ending::Snoozed, Err(JobError::snooze(Duration::from_millis(millis))))
            }
            Script::FailsAlways => (Ending::Failed, Err(SCRIPTED.into())),
            Script::FailsPermanently => (Ending::Failed, Err(JobError::permanent(SCRIPTED))),
            Script::Aborts => process::abort(),
            _ => (Ending::Succeeded, Ok(())),
        };
        run.ending = ending;
        result
    }

    /// A snooze leaves no trace in the job, so a file remembers it.
    fn is_first_run(&self, job: u32, group: &str) -> io::Result<bool> {
        match File::create_new(self.dir.join(format!(".snoozed-{group}-{job}"))) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            created => created.map(|_| true),
        }
    }
}

#[async_trait]
impl Handler<Narrow> for Actor {
    async fn handle(&self, job: Narrow, ctx: Context) -> JobResult {
        self.act(job.0, ctx).await
    }
}

#[async_trait]
impl Handler<Wide> for Actor {
    async fn handle(&self, job: Wide, ctx: Context) -> JobResult {
        self.act(job.0, ctx).await
    }
}
