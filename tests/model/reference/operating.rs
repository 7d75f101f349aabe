//! What an operator does: cancelling, running again, and changing groups.

use std::collections::BTreeSet;

use rillwork::{BatchFailure, Cancellation};

use super::{Group, NEXT_GROUP, Phase, Queue, Report, State};
use crate::case::{Change, GroupName, Number, Operation, Uniqueness};

impl Queue {
    /// Whether the reference can predict the operation's effect. A step is skipped if not.
    ///
    /// For example, a moved job may have no first entry, so the reference does not know what a rewind or a change of
    /// groups does to it.
    pub(crate) fn foresees(&self, operation: &Operation) -> bool {
        self.foresees_for_workflows(operation)
            && !(self.is_in_format_1 && operation.uses_tenants())
            && match operation {
                Operation::Move => self.formers.is_empty() && self.primary != NEXT_GROUP,
                Operation::Erase(job) => self.formers.is_empty() && !self.is_in_a_family(*job),
                // How an erased job had ended for the new primary group is no longer known.
                Operation::DeleteGroup(_) | Operation::MakePrimary(_)
                    if self.jobs.values().any(|job| job.is_erased) =>
                {
                    false
                }
                Operation::Rewind(..)
                | Operation::CreateGroup(_)
                | Operation::DeleteGroup(_)
                | Operation::MakePrimary(_) => !self.has_moved,
                _ => true,
            }
    }

    pub(crate) fn move_there_and_back(&mut self) {
        self.has_moved = true;
        self.groups.iter_mut().for_each(Group::forget_holders_of_keys);
    }

    /// Cancels a job, and gives every reply that the library may make.
    pub(crate) fn cancel(&mut self, number: Number) -> &'static [Cancellation] {
        if self.jobs[&number].phase != Phase::Published {
            self.withdraw(number);
            return &[Cancellation::Cancelled];
        }
        let before: Vec<_> =
            self.groups.iter().map(|group| (group.name, group.jobs[&number].state)).collect();
        for &(name, state) in before.iter().filter(|(_, state)| !state.has_ended()) {
            let next = if state.is_running() { State::AskedToStop } else { State::Cancelled };
            self.move_to(name, number, next);
            self.job_mut(number).is_barred = true;
        }
        let any = |wanted: fn(State) -> bool| before.iter().any(|&(_, state)| wanted(state));
        if any(State::is_running) {
            &[Cancellation::Asked]
        } else if self.jobs[&number].is_erased {
            &[Cancellation::Cancelled, Cancellation::TooLate]
        } else if any(|state| !state.has_ended() || state == State::Cancelled) {
            &[Cancellation::Cancelled]
        } else if self.jobs[&number].is_barred || any(|state| state == State::Missed) {
            // The group for which it was cancelled may have been deleted since.
            &[Cancellation::Cancelled, Cancellation::TooLate]
        } else {
            &[Cancellation::TooLate]
        }
    }

    pub(crate) fn erase(&mut self, number: Number) {
        self.unique_keys.retain(|_, holder| *holder != number);
        let job = self.job_mut(number);
        (job.is_erased, job.is_barred) = (true, true);
        if job.phase != Phase::Published {
            return self.withdraw(number);
        }
        let before: Vec<_> =
            self.groups.iter().map(|it| (it.name, it.jobs[&number].state)).collect();
        for (name, state) in before {
            if !state.has_ended() {
                self.move_to(name, number, State::Cancelled);
            } else if matches!(state, State::Dead(_)) {
                self.group_mut(name).move_to(number, State::Cancelled);
            } else if state != State::Cancelled {
                self.group_mut(name).move_to(number, State::Missed);
            }
        }
    }

    fn withdraw(&mut self, number: Number) {
        self.job_mut(number).phase = Phase::Withdrawn;
        self.announce_end(number, State::Cancelled);
    }

    /// Applies the change if the job is delayed, and says whether it was.
    pub(crate) fn change_delayed(&mut self, number: Number, change: Change) -> bool {
        let was_there = self.jobs[&number].phase == Phase::Delayed;
        match change {
            Change::RunNow if was_there => self.publish(number),
            Change::Cancel if was_there => self.withdraw(number),
            _ => {}
        }
        was_there
    }

    /// Applies the change if the job is waiting for a retry, and says whether it was.
    pub(crate) fn change_retry(&mut self, name: GroupName, number: Number, change: Change) -> bool {
        let was_there = self.group(name).state_of(number) == Some(State::Retrying);
        match change {
            Change::RunNow if was_there => self.move_to(name, number, State::Waiting),
            Change::Cancel if was_there => self.move_to(name, number, State::Cancelled),
            _ => {}
        }
        was_there
    }

    /// Stops checking the order of the group's present jobs in format 1. There, if the script that admits jobs fails
    /// after reading one, nothing marks that job's key as busy, so a later job of the key may start first.
    pub(crate) fn allow_for_failed_admission(&mut self, name: GroupName) {
        if self.is_in_format_1 {
            self.group_mut(name).forget_order();
        }
    }

    /// Replays one dead letter or all, and says how many.
    pub(crate) fn replay(&mut self, name: GroupName, only: Option<Number>) -> usize {
        let letters = self.letters(name, only);
        for &number in &letters {
            self.group_mut(name).start_over(number, true);
            if !self.is_in_format_1 {
                self.group_mut(name).line_up_replay(number);
            }
            if let Some((Uniqueness::UntilEnded, key)) = self.jobs[&number].spec.unique
                && name == self.primary
            {
                self.unique_keys.entry(key).or_insert(number);
            }
        }
        letters.len()
    }

    /// Purges one dead letter or all, and says how many.
    pub(crate) fn purge(&mut self, name: GroupName, only: Option<Number>) -> usize {
        let letters = self.letters(name, only);
        for &number in &letters {
            self.group_mut(name).move_to(number, State::Purged);
        }
        letters.len()
    }

    pub(super) fn letters(&self, name: GroupName, only: Option<Number>) -> Vec<Number> {
        let all = self.group(name).letters.iter().copied();
        all.filter(|&letter| only.is_none_or(|only| only == letter)).collect()
    }

    /// Rewinds a group, and says whether any job will run again. `reached` has the jobs whose first entry is kept, lies
    /// in the rewound span and had been read by the group.
    pub(crate) fn rewind(&mut self, name: GroupName, reached: &BTreeSet<Number>) -> bool {
        let mut again = self.group(name).jobs_that(|state| state != State::Cancelled);
        again.retain(|number| reached.contains(number) && !self.jobs[number].is_barred);
        for &number in &again {
            self.group_mut(name).start_over(number, false);
            self.job_mut(number).flow.has_signal &= name != self.primary;
        }
        !again.is_empty()
    }

    /// `kept` has the jobs whose first entry is kept.
    pub(crate) fn create_group(&mut self, name: GroupName, kept: &BTreeSet<Number>) {
        let mut group = Group::new(name);
        for (&number, job) in self.jobs.iter().filter(|(_, job)| job.phase == Phase::Published) {
            group.receive(&job.spec);
            if job.is_erased {
                group.move_to(number, State::Missed);
            } else if job.is_barred {
                group.move_to(number, State::Cancelled);
            } else if !kept.contains(&number) {
                group.move_to(number, State::Missed);
            }
        }
        group.forget_order();
        if self.primary == NEXT_GROUP {
            (self.groups, self.primary) = (Vec::new(), name);
        }
        self.groups.push(group);
    }

    pub(crate) fn delete_group(&mut self, name: GroupName, kept: &BTreeSet<Number>) {
        if self.groups.len() == 1 {
            self.create_group(NEXT_GROUP, kept);
        }
        if self.primary == name {
            let heir = self.groups.iter().find(|group| group.name != name).unwrap().name;
            for number in self.traceless_in(heir).into_iter().filter(|job| !kept.contains(job)) {
                self.announce_end(number, State::Purged);
            }
            self.make_primary(heir);
        }
        for number in self.group(name).jobs_that(|state| !state.has_ended()) {
            if self.stands_in(name, number) {
                self.announce_end(number, State::Cancelled);
            }
        }
        self.groups.retain(|group| group.name != name);
        self.formers.remove(name);
    }

    pub(crate) fn make_primary(&mut self, name: GroupName) {
        self.formers.insert(std::mem::replace(&mut self.primary, name));
        for number in self.group(name).jobs_that(State::has_ended) {
            match self.group(name).jobs[&number].state {
                State::Missed => self.free_unique_key(number),
                ending => self.announce_end(number, ending),
            }
        }
        for number in self.group(name).jobs_that(|state| !state.has_ended()) {
            if self.group(name).jobs[&number].is_replay {
                self.report_to_batch(number, Report::Failed(BatchFailure::Dead));
            }
        }
    }

    /// The jobs that a batch waits for, and whose ending in this group has left no trace. Once their
    /// entries are freed, Redis cannot tell them from jobs that the group has missed.
    pub(crate) fn traceless_in(&self, name: GroupName) -> Vec<Number> {
        let is_traceless = |state| matches!(state, State::Done | State::Purged | State::Dropped);
        let mut jobs = self.group(name).jobs_that(is_traceless);
        jobs.retain(|job| self.batches.values().any(|batch| batch.get(job) == Some(&None)));
        jobs
    }
}
