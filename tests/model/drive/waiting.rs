//! Running jobs as workflows, and signalling them.

use std::collections::BTreeMap;

use rillwork::{Context, JobId, JobResult};

use crate::{
    breach::{Checked, Kind},
    case::{GroupName, Number, Spec},
    reference::State,
    rig::{Item, Place, Places, QUEUE, Rig, Wait},
};

const SIGNAL: &str = "go";

pub(super) async fn follow_plan(Spec { number, plan, .. }: Spec, ctx: &Context) -> JobResult {
    if plan.undoes {
        ctx.on_abort("undo", Item(Spec::compensation_of(number).number)).track().await?;
    }
    if plan.calls {
        ctx.call("child", Item(Spec::child_of(number).number)).await
    } else {
        ctx.signal(SIGNAL).await
    }
}

impl Rig<'_> {
    pub(super) async fn signal(&mut self, job: Number) -> Checked {
        let reply = self.call(async || self.handles[&job].signal(SIGNAL, ()).await).await?;
        Kind::Reply.unless_equal("the signal", &reply, &self.expected.signal(job))
    }

    pub(super) fn specs_by_id(&self) -> BTreeMap<JobId, Spec> {
        self.numbers.iter().map(|(&id, job)| (id, self.expected.jobs[job].spec)).collect()
    }

    /// Whether this run repeats one that the failing command cut short. The reference has already applied the whole of
    /// that run, and must not apply it twice.
    pub(super) fn is_repeat_after_failure(&self, group: GroupName, ctx: &Context) -> bool {
        let state =
            self.numbers.get(&ctx.id()).and_then(|&job| self.expected.group(group).state_of(job));
        self.redis.has_failed()
            && (ctx.attempt() > 1 || state.is_some_and(|state| state != State::Waiting))
    }

    /// Waits until the child of a cancelled parent is cancelled too, which a worker may do a moment later.
    pub(super) async fn follow_cancellation(&mut self, parent: Number) -> Checked {
        let (child, wait) = (Spec::child_of(parent).number, Wait::new(self.patience));
        if !self.handles.contains_key(&child) {
            return Ok(());
        }
        loop {
            let places = self.settle().await?;
            let is_unaware = self.held.iter().any(|(&(group, job), pulled)| {
                let state = self.expected.group(group).state_of(job);
                job == child
                    && state == Some(State::AskedToStop)
                    && !pulled.context().is_cancelled()
            });
            let is_left = self.expected.groups.iter().any(|group| {
                group.state_of(child) == Some(State::Cancelled)
                    && !places.of(group.name, child).is_empty()
            });
            if !is_unaware && !is_left {
                return Ok(());
            }
            wait.pause(&format!("job {child} has outlived its parent")).await?;
        }
    }

    /// Whether the reference has this child or compensation, and the rig has not yet learnt its id.
    pub(super) fn is_unknown_offspring(&self, job: Number) -> bool {
        self.expected.jobs.contains_key(&job) && self.numbers.values().all(|&known| known != job)
    }

    /// Learns the handles of the jobs that workflows have started, and says whether there were any. A job that the
    /// reference does not expect stays in `strangers`, for `check` to report.
    pub(super) async fn adopt_offspring(&mut self, places: &Places) -> Checked<bool> {
        let unhandled = self.numbers.iter().filter(|(_, job)| !self.handles.contains_key(job));
        let ids: Vec<_> = unhandled.map(|(&id, _)| id).chain(places.strangers.clone()).collect();
        for &id in &ids {
            let handle = self.find(id).await?;
            let item = handle.job().await?.map(|job| job.decode::<Item>()).transpose()?;
            let unknown = item.map(|item| item.0).filter(|&job| self.is_unknown_offspring(job));
            if let Some(job) = self.numbers.get(&id).copied().or(unknown) {
                self.remember(job, handle);
            }
        }
        let missing = self.expected.jobs.keys().find(|job| !self.handles.contains_key(job));
        Kind::Lost
            .unless(missing.is_none(), || format!("no workflow has started job {missing:?}"))?;
        Ok(!ids.is_empty())
    }

    /// Retries at once a job whose attempt the failing command has ended. Gives a reason to keep waiting while any job
    /// is behind its state in the reference.
    pub(super) async fn hurry_failed_waits(&self, group: GroupName) -> Checked<Option<String>> {
        let (places, expected) = (self.places(), self.expected.group(group));
        for job in expected.jobs_that(|state| state == State::Suspended || state.has_ended()) {
            match places.of(group, job)[..] {
                [Place::Retry] if self.redis.has_failed() => {
                    let (&id, _) = self.numbers.iter().find(|(_, known)| **known == job).unwrap();
                    self.client.retries(QUEUE, group).run_now(id).await?;
                }
                [Place::Redo | Place::Parked | Place::Pending | Place::Retry] => {}
                _ => continue,
            }
            return Ok(Some(format!("job {job} has not got to the end of its run")));
        }
        Ok(None)
    }
}
