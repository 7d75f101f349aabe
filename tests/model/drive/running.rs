//! Starting jobs, and ending their attempts.

use std::time::Duration;

use rillwork::{Context, ErrorKind, JobError, JobResult};
use tokio::sync::{mpsc, oneshot};

use super::{enqueueing::new_job, waiting::follow_plan};
use crate::{
    breach::{Checked, Kind},
    case::{GroupName, Number, Outcome},
    reference::{Report, State},
    rig::{HOUR, Item, Place, Rig, Wait},
};

impl Rig<'_> {
    pub(super) async fn take(&mut self, group: GroupName) -> Checked {
        let wait = Wait::new(self.patience);
        loop {
            match self.consumers[group].try_next().await {
                Ok(Some(job)) => {
                    let number = self.start(group, job.0, job.context())?;
                    self.held.insert((group, number), job);
                    // A failed call may have read an overdue job, which expires once the workers have found it.
                    self.settle().await?;
                    self.learn_of_expiries(group);
                    return Ok(());
                }
                Ok(None) => {}
                // After a failed heartbeat a consumer refuses to pull until its next heartbeat, so the failing command
                // of an earlier step can be the cause.
                Err(error) if self.redis.has_ever_failed() => {
                    wait.pause(&format!("the consumer still refuses: {error}")).await?;
                    continue;
                }
                Err(error) => return Err(error.into()),
            }
            self.settle().await?;
            let Some(trouble) = self.idling(group) else { return Ok(()) };
            wait.pause(&trouble).await?;
        }
    }

    /// Runs a worker until no job may start. With `waits`, the jobs run as workflows.
    ///
    /// This covers a path that `take` does not: a worker reads the stream directly where it can, while a consumer that
    /// pulls always uses the admission script.
    pub(super) async fn work(&mut self, group: GroupName, waits: bool) -> Checked {
        let (sender, mut runs) = mpsc::unbounded_channel();
        let specs = self.specs_by_id();
        let handler = move |item: Item, ctx: Context| {
            let spec = specs.get(&ctx.id()).copied().unwrap_or_default();
            let sent: JobResult =
                sender.send((item.0, ctx.clone())).map_err(|_| "the case is over".into());
            async move { if waits { follow_plan(spec, &ctx).await } else { sent } }
        };
        let start = |rig: &Self| {
            let (stop, stopped) = oneshot::channel::<()>();
            let worker = rig.worker(group).concurrency(1).register(handler.clone());
            (worker.health(), stop, tokio::spawn(worker.run_until(stopped)))
        };
        let mut record_runs = |rig: &mut Self| -> Checked {
            while let Ok((payload, ctx)) = runs.try_recv() {
                if !waits {
                    let number = rig.start(group, payload, &ctx)?;
                    rig.expected.end_attempt(group, number, &Outcome::Done(Vec::new()));
                } else if !rig.is_repeat_after_failure(group, &ctx) {
                    let number = rig.start(group, payload, &ctx)?;
                    rig.expected.run_workflow(number);
                }
            }
            Ok(())
        };

        let ((mut health, mut stop, mut task), wait) = (start(self), Wait::new(self.patience));
        loop {
            if task.is_finished() {
                task.await
                    .unwrap()
                    .or_else(|error| self.excuses_error().then_some(()).ok_or(error))?;
                (health, stop, task) = start(self);
            }
            record_runs(self)?;
            let lagging = if waits { self.hurry_failed_waits(group).await? } else { None };
            let Some(trouble) =
                lagging.or(self.idling(group)).or(health.check().err().map(|e| e.to_string()))
            else {
                break;
            };
            wait.pause(&trouble).await?;
        }
        drop(stop);
        task.await.unwrap()?;
        record_runs(self)?;
        self.settle().await?;
        self.learn_of_expiries(group);
        Ok(())
    }

    /// Describes the jobs that should have started in the group, if there are any.
    fn idling(&mut self, group: GroupName) -> Option<String> {
        self.learn_of_expiries(group);
        let jobs = self.expected.group(group).unhindered();
        (!jobs.is_empty()).then(|| format!("none of the jobs {jobs:?} has started in {group:?}"))
    }

    /// Tells the reference which overdue jobs have expired. It cannot predict that, since a job expires only when a
    /// worker comes across it.
    fn learn_of_expiries(&mut self, name: GroupName) {
        let overdue = |rig: &Self| {
            let group = rig.expected.group(name);
            let mut waiting = group.jobs_that(|state| state == State::Waiting);
            waiting.retain(|job| group.jobs[job].is_overdue);
            waiting
        };
        if overdue(self).is_empty() {
            return;
        }
        let places = self.places();
        let letters = places.jobs_in(name, Place::Dead);
        // One job at a time, since an expiry can release a callback that has expired too. They go in the order of their
        // dead letters, after any job whose letter the cap has dropped.
        while let Some(job) = (overdue(self).into_iter())
            .filter(|&job| places.of(name, job).iter().all(|&place| place == Place::Dead))
            .min_by_key(|job| letters.iter().position(|letter| letter == job))
        {
            self.expected.expire(name, job);
        }
    }

    /// Checks that a job may start, and that it is as it was enqueued.
    fn start(&mut self, group: GroupName, payload: Number, ctx: &Context) -> Checked<Number> {
        self.learn_of_expiries(group);
        if self.is_unknown_offspring(payload) {
            self.numbers.entry(ctx.id()).or_insert(payload);
        }
        let number = self.numbers.get(&ctx.id()).copied();
        let number = number.ok_or_else(|| Kind::Start.because("an unknown job has started"))?;
        let what = format!("job {number} has started in {group:?}");
        let started = self.expected.group_mut(group).start(number);
        started.map_err(|why| Kind::Start.because(format_args!("{what}, though {why}")))?;

        let (job, progress) =
            (&self.expected.jobs[&number], &self.expected.group(group).jobs[&number]);
        Kind::Start.unless_equal(
            format_args!("{what} with the payload, attempt, priority, tenant and key"),
            &(payload, ctx.attempt(), ctx.priority(), ctx.tenant(), ctx.key()),
            &(job.payload, progress.failures + 1, job.spec.priority, job.spec.tenant, job.spec.key),
        )?;
        self.check_batch_outcome(number, ctx)?;
        Ok(number)
    }

    fn check_batch_outcome(&self, callback: Number, ctx: &Context) -> Checked {
        let (outcome, batch) = (ctx.batch_outcome(), self.expected.batches.get(&callback));
        let agrees = match (&outcome, batch) {
            (Some(outcome), Some(batch)) => {
                let failure_of = |job: Number| {
                    let id = self.handles[&job].id();
                    outcome
                        .failed_jobs()
                        .iter()
                        .find(|failed| failed.0 == id)
                        .map(|failed| failed.1)
                };
                let failures = batch.keys().filter_map(|&job| failure_of(job)).count();
                (outcome.total(), outcome.failed()) == (batch.len() as u64, failures as u64)
                    && batch.iter().all(|(&job, &report)| {
                        let told = failure_of(job).map_or(Report::Done, Report::Failed);
                        [Some(told), Some(Report::Either)].contains(&report)
                    })
            }
            (outcome, batch) => outcome.is_none() && batch.is_none(),
        };
        Kind::Start.unless(agrees, || format!("job {callback} is told {outcome:?} of {batch:?}"))
    }

    pub(super) async fn end(
        &mut self,
        group: GroupName,
        job: Number,
        outcome: &Outcome,
    ) -> Checked {
        let Some(pulled) = self.held.remove(&(group, job)) else { return Ok(()) };
        self.expected.end_attempt(group, job, outcome);
        match outcome {
            Outcome::Done(follow_ups) => {
                let mut ids = Vec::new();
                for spec in follow_ups {
                    ids.push(
                        self.call(async || {
                            pulled.context().follow_up(new_job(spec, self.setup)).await
                        })
                        .await?,
                    );
                }
                pulled.ack().await?;
                self.expect_follow_ups(follow_ups, &ids).await?;
            }
            Outcome::RetryLater => pulled.nack("later").await?,
            Outcome::RetryAtOnce => {
                pulled.nack(JobError::retry_after(Duration::ZERO, "now")).await?;
            }
            Outcome::FailForGood => pulled.nack(JobError::permanent("never")).await?,
            Outcome::Snooze => pulled.nack(JobError::snooze(HOUR)).await?,
            Outcome::HandBack => drop(pulled),
            Outcome::Crash => {
                self.abandon(group, job);
                // The worker that has lost the job reports a failure, which must change nothing.
                match pulled.nack(JobError::permanent("too late")).await {
                    Err(error) if error.kind() != ErrorKind::LeaseLost => return Err(error.into()),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
