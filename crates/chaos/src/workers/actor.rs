//! Acts out each job's script, as a handler, as a batch handler or for a pulled job.

use std::{
    fs::File,
    io, panic,
    path::PathBuf,
    process,
    time::{Duration, UNIX_EPOCH},
};

use rillwork::{
    BatchFailure, BatchHandler, Context, Handler, Job, JobError, JobResult, NewJob, Priority,
    async_trait,
};
use tokio::time::sleep;

use crate::{
    kinds::{self, CRON_NAME, Tick, with_kind},
    ledger::{Ending, Topic},
    stamp,
    time::{Micros, micros, now},
    workers::{
        effects::Effects,
        journal::{Journal, OpenRun},
    },
    workload::{GROUPS, Order, Part, Role, Script, TICK_JOB, fingerprint, priority_code},
};

pub(crate) const SCRIPTED: &str = "as the script says";

pub(crate) struct Actor {
    pub(crate) journal: Journal,
    pub(crate) effects: Effects,
    pub(crate) dir: PathBuf,
}

impl Actor {
    pub(crate) async fn take_pulled(&self, job: rillwork::Pulled<kinds::Pulled>) {
        let (order, ctx) = (&job.0, job.context());
        stamp::inspect(ctx);
        let mut run = self.begin(order, ctx);
        let outcome = self.act(order, ctx, &mut run).await;
        // The run must end before Redis has its outcome, as a handler's does.
        let run = run.end();
        // Errors are ignored here: an outcome that Redis has not taken in time is still being sent.
        if let Err(error) = outcome {
            let _ = job.nack(error).await;
        } else if job.ack().await.is_ok() {
            run.note(Topic::Acked, 0);
        }
    }

    fn begin(&self, order: &Order, ctx: &Context) -> OpenRun<'_> {
        let run = self.journal.start(order.job, ctx.attempt(), fingerprint(ctx.id()));
        if ctx.priority() != Priority::Normal {
            run.note(Topic::Priority, priority_code(ctx.priority()));
        }
        run
    }

    async fn act(&self, order: &Order, ctx: &Context, run: &mut OpenRun<'_>) -> JobResult {
        let &Order { job, script, role, .. } = order;
        // Retries within this run, since an outage must not cost an attempt that the script does not have.
        while let Err(error) = play(job, role, run, ctx, &self.effects).await {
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
        result
    }

    /// Whether this is the job's first run in the group. Neither a snooze nor a replay leaves a trace in the job, so a
    /// file remembers the run.
    pub(super) fn is_first_run(&self, job: u32, group: &str) -> io::Result<bool> {
        match File::create_new(self.dir.join(format!(".ran-{group}-{job}"))) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            created => created.map(|_| true),
        }
    }
}

async fn play(
    job: u32,
    role: Role,
    run: &OpenRun<'_>,
    ctx: &Context,
    effects: &Effects,
) -> JobResult {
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
        Role::Transacted { .. } => effects.apply(job, ctx).await?,
        _ => {}
    }
    Ok(())
}

#[async_trait]
impl Handler<Tick> for Actor {
    async fn handle(&self, _: Tick, ctx: Context) -> JobResult {
        let mut run = self.journal.start(TICK_JOB, ctx.attempt(), fingerprint(ctx.id()));
        let is_cron = ctx.header("schedule") == Some(CRON_NAME);
        let topic = if is_cron { Topic::CronTick } else { Topic::Tick };
        run.note(topic, micros(ctx.enqueued_at().duration_since(UNIX_EPOCH)?));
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
        let order = job.into();
        let mut run = self.begin(&order, &ctx);
        self.act(&order, &ctx, &mut run).await.map(|()| Output::of(run.start))
    }
}

#[async_trait]
impl BatchHandler<kinds::Batched> for Actor {
    /// No script on this queue sleeps. A batch that did could be failed as a whole, which no script expects.
    async fn handle(&self, jobs: Vec<(kinds::Batched, Context)>) -> JobResult<Vec<JobResult>> {
        let mut outcomes = Vec::new();
        for (job, ctx) in &jobs {
            let mut run = self.begin(&job.0, ctx);
            run.note(Topic::HandledAmong, jobs.len() as u64);
            outcomes.push(self.act(&job.0, ctx, &mut run).await);
        }
        Ok(outcomes)
    }
}
