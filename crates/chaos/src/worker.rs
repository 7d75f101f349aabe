//! A worker process, which is this program started again. Its handler acts out each job's script.

use std::{
    fs::File,
    io, panic,
    path::PathBuf,
    process,
    sync::{Arc, Mutex},
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Result, bail};
use rillwork::{
    BatchFailure, Client, Context, ErrorKind, Handler, Job, JobError, JobResult, NewJob, Priority,
    Schedule, Worker, async_trait,
};
use tokio::{runtime, time::sleep};

use crate::{
    journal::{Journal, OpenRun},
    kinds::{Queue, TICK_INTERVAL, Tick, with_kind},
    ledger::{Ending, Topic},
    stamp::{self, Stamp},
    time::{Micros, micros, now},
    workload::{GROUPS, LEASE, Order, Part, Role, Script, TICK_JOB, fingerprint, priority_code},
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
        let mut worker = Worker::new(group)
            .name(format!("w{number}"))
            .client(connect(url).await?)
            .concurrency(CONCURRENCY)
            .lease(LEASE)
            .shutdown_timeout(SHUTDOWN_TIMEOUT)
            .middleware(stamp::check)
            .schedule(Schedule::every("pulse", TICK_INTERVAL, Tick))
            .register::<Tick>(Arc::clone(&actor));
        for queue in Queue::ALL {
            worker = with_kind!(queue, Kind => worker.register::<Kind>(Arc::clone(&actor)));
            if let Some(limits) = queue.limits() {
                worker = worker.limits(queue.name(), limits);
            }
        }
        Ok(worker.run().await?)
    })
}

/// A worker may be started in an outage.
async fn connect(url: &str) -> rillwork::Result<Client> {
    loop {
        match Client::builder().url(url).middleware(Stamp).connect().await {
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
    async fn act(&self, Order { job, script, role, .. }: Order, ctx: Context) -> JobResult<Micros> {
        let mut run = self.journal.start(job, ctx.attempt(), fingerprint(ctx.id()));
        if ctx.priority() != Priority::Normal {
            run.note(Topic::Priority, priority_code(ctx.priority()));
        }
        // An outage must not cost an attempt that the script does not have.
        while let Err(error) = play(job, role, &run, &ctx).await {
            if ctx.is_cancelled() {
                return Err(error);
            }
            sleep(Duration::from_millis(100)).await;
        }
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
        result.map(|()| run.start)
    }

    /// A snooze leaves no trace in the job, so a file remembers it.
    fn is_first_run(&self, job: u32, group: &str) -> io::Result<bool> {
        match File::create_new(self.dir.join(format!(".snoozed-{group}-{job}"))) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            created => created.map(|_| true),
        }
    }
}

async fn play(job: u32, role: Role, run: &OpenRun<'_>, ctx: &Context) -> JobResult {
    match role {
        Role::Parent { target } => {
            let group = GROUPS.iter().position(|&group| group == ctx.group()).ok_or("no group")?;
            let part = Part { role: Role::Child { group }, ..Part::new(Script::Plain, target) };
            let order = Order::new(job + 1 + u32::try_from(group)?, part);
            let id = ctx.follow_up(with_kind!(target, Kind => NewJob::new(Kind(order)))).await?;
            run.note(Topic::Staged, fingerprint(id));
        }
        Role::Stepped => {
            let work = async {
                let value = now();
                run.note(Topic::StepMade, value);
                Ok(value)
            };
            run.note(Topic::StepGave, ctx.step("only", work).await?);
            ctx.progress(ctx.attempt()).await?;
        }
        Role::Callback { .. } => {
            let Some(batch) = ctx.batch_outcome() else { return Ok(()) };
            let dead = batch.failed_jobs().iter().filter(|(_, how)| *how == BatchFailure::Dead);
            dead.for_each(|(id, _)| run.note(Topic::BatchDead, fingerprint(id)));
            run.note(Topic::BatchTotal, batch.total());
        }
        _ => {}
    }
    Ok(())
}

#[async_trait]
impl Handler<Tick> for Actor {
    async fn handle(&self, _: Tick, ctx: Context) -> JobResult {
        let mut run = self.journal.start(TICK_JOB, ctx.attempt(), fingerprint(ctx.id()));
        run.note(Topic::Tick, micros(ctx.enqueued_at().duration_since(UNIX_EPOCH)?));
        run.ending = Ending::Succeeded;
        Ok(())
    }
}

/// What a kind of job returns, given the time at which its run began.
trait Output {
    fn of(start: Micros) -> Self;
}

impl Output for () {
    fn of(_: Micros) {}
}

impl Output for Micros {
    fn of(start: Micros) -> Self {
        start
    }
}

#[async_trait]
impl<J: Job<Output: Output> + Into<Order>> Handler<J> for Actor {
    async fn handle(&self, job: J, ctx: Context) -> JobResult<J::Output> {
        self.act(job.into(), ctx).await.map(Output::of)
    }
}
