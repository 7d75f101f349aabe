//! Takes a step on the real queue and on the reference, and compares the replies.

mod delivering;
mod enqueueing;
mod operating;
mod repeating;
mod running;
mod waiting;

use std::{fmt::Debug, time::Duration};

use crate::{
    breach::{Checked, Kind},
    case::{Change, Operation, Outcome, Steering, Step},
    reference::{Phase, Queue, State},
    rig::{QUEUE, Rig, TAG},
};

impl Rig<'_> {
    pub(crate) async fn take_step(&mut self, step: &Step) -> Checked {
        let Step { operation, failing_command } = step;
        let groups = self.expected.group_names();
        if operation.group().is_some_and(|group| !groups.contains(&group))
            || !self.expected.foresees(operation)
            || operation.job().is_some_and(|job| !self.handles.contains_key(&job))
        {
            return Ok(());
        }
        // No command may fail unless a group remains, since only workers retry a failed report to a batch.
        let keeps_workers =
            groups.len() > usize::from(matches!(operation, Operation::DeleteGroup(_)));
        let may_fail =
            !matches!(operation, Operation::Wait(_)) || self.expected.waits_bear_a_failure();
        self.has_repeated.set(false);
        if let Some(nth) = failing_command.filter(|_| keeps_workers && may_fail) {
            self.redis.fail_command(nth);
            if let Operation::Take(group) | Operation::Work(group) = *operation {
                self.expected.allow_for_failed_admission(group);
            }
        }
        Box::pin(self.apply(operation)).await?;
        let places = self.settle().await?;
        self.redis.disarm();
        let places =
            if self.adopt_offspring(&places).await? { self.settle().await? } else { places };
        self.check(&places).await
    }

    async fn apply(&mut self, operation: &Operation) -> Checked {
        match *operation {
            Operation::Enqueue(spec) => self.enqueue(spec).await,
            Operation::Batch { ref jobs, callback } => self.enqueue_batch(jobs, callback).await,
            Operation::Deliver(ref jobs) => self.deliver(jobs).await,
            Operation::DeliverAgain(first) => self.deliver_again(first).await,
            Operation::EnqueueOnce(ref jobs) => self.enqueue_once(jobs).await,
            Operation::Repeat(first) => self.repeat(first).await,
            Operation::ReuseKey(first) => self.reuse_key(first).await,
            Operation::Take(group) => self.take(group).await,
            Operation::End(group, job, ref outcome) => self.end(group, job, outcome).await,
            Operation::Work(group) => self.work(group, false).await,
            Operation::Wait(group) => self.work(group, true).await,
            Operation::Signal(job) => self.signal(job).await,
            Operation::Cancel(job) => self.cancel(job).await,
            Operation::Erase(job) => self.erase(job).await,
            Operation::Delayed(job, change) => self.change_waiting(None, job, change).await,
            Operation::Retry(group, job, change) => {
                self.change_waiting(Some(group), job, change).await
            }
            Operation::Replay(group, only) => self.replay(group, only).await,
            Operation::Purge(group, only) => self.purge(group, only).await,
            Operation::Rewind(group, from) => self.rewind(group, from).await,
            Operation::Pause(group) => self.set_paused(group, true).await,
            Operation::Resume(group) => self.set_paused(group, false).await,
            Operation::Limit(group, limits) => self.set_limits(group, limits).await,
            Operation::Steer(group, tenant, steering) => self.steer(group, tenant, steering).await,
            Operation::BacklogCap(cap) => self.set_backlog_cap(cap).await,
            Operation::DeadCap(group, cap) => self.set_dead_cap(group, cap).await,
            Operation::CreateGroup(group) => self.create_group(group).await,
            Operation::DeleteGroup(group) => self.delete_group(group).await,
            Operation::MakePrimary(group) => self.make_primary(group).await,
            Operation::Upgrade => self.upgrade().await,
            Operation::FreeUnique(key) => self.free_unique(key).await,
            Operation::Move => self.move_there_and_back().await,
        }
    }

    /// Compares a reply with the expected one, unless the call was repeated: a repeat may find its work already done.
    fn check_reply<T: PartialEq + Debug>(&self, reply: &T, expected: &T) -> Checked {
        if self.has_repeated.get() {
            return Ok(());
        }
        Kind::Reply.unless_equal("the reply", reply, expected)
    }

    /// Finishes every job, by steps that are checked like any other, and expects an idle queue.
    pub(crate) async fn wind_down(&mut self) -> Checked {
        while let Some(operation) = next_to_finish(&self.expected) {
            let step = Step { operation, failing_command: None };
            self.take_step(&step).await.map_err(|breach| {
                let (detail, operation) = (breach.detail, step.operation);
                breach.kind.because(format_args!("{detail} (in the closing step {operation:?})"))
            })?;
        }
        assert_eq!(self.expected.in_phase(Phase::Blocked), [0; 0], "the reference is stuck");
        // Repeats each request that was taken in full. Every job has ended, so the steps below would notice any job
        // that a repeat stored.
        let taken = self.expected.requests.iter().filter(|(_, request)| request.is_taken());
        for first in taken.map(|(&first, _)| first).collect::<Vec<_>>() {
            self.repeat(first).await?;
        }
        // A cancelled job's entry is freed only once each group has read past it.
        for group in self.expected.group_names() {
            self.take_step(&Step { operation: Operation::Take(group), failing_command: None })
                .await?;
        }
        self.client.set_retention(QUEUE, Duration::ZERO).await?;
        // A tag stays in Redis as long as its job's record, so the tagged jobs are erased before the check for
        // leftovers.
        self.client.jobs(QUEUE).tag(TAG).erase().await?;
        self.check_idle().await?;
        for consumer in std::mem::take(&mut self.consumers).into_values() {
            consumer.close().await?;
        }
        Ok(())
    }
}

/// The next step towards ending every job. The group's limits stay in force, so that a leaked slot or key shows as a
/// job that cannot finish.
fn next_to_finish(queue: &Queue) -> Option<Operation> {
    if queue.group_names().is_empty() {
        return Some(Operation::CreateGroup("a"));
    }
    let delayed = queue.in_phase(Phase::Delayed).pop();
    delayed.map(|job| Operation::Delayed(job, Change::RunNow)).or_else(|| {
        queue.groups.iter().find_map(|group| {
            let (name, one) = (group.name, |state| group.jobs_that(|other| other == state).pop());
            let running = group.jobs_that(State::is_running).pop();
            let steps = [
                group.is_paused.then_some(Operation::Resume(name)),
                group
                    .paused_tenants
                    .first()
                    .map(|tenant| Operation::Steer(name, tenant, Steering::Resume)),
                running.map(|job| Operation::End(name, job, Outcome::Done(Vec::new()))),
                one(State::Retrying).map(|job| Operation::Retry(name, job, Change::RunNow)),
                group
                    .jobs
                    .keys()
                    .find(|&&job| queue.waits_for_a_signal(job))
                    .map(|&job| Operation::Signal(job)),
                one(State::Waiting).map(|_| Operation::Work(name)),
                group
                    .tenant_limits
                    .keys()
                    .next()
                    .map(|tenant| Operation::Steer(name, tenant, Steering::Limit(None))),
                group.letters.first().map(|_| Operation::Purge(name, None)),
            ];
            steps.into_iter().flatten().next()
        })
    })
}
