//! Workflows: waits for a signal or a child, and compensations.

use rillwork::SignalOutcome;

use super::{NEXT_GROUP, Phase, Queue, State};
use crate::case::{Number, Operation, Outcome, Spec};

/// How far a job has got as a workflow. Jobs run as workflows only in the primary group.
#[derive(Debug, Default)]
pub(crate) struct Flow {
    pub(super) has_signal: bool,
    is_armed: bool,
    child: Option<Child>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Child {
    Out,
    Succeeded,
    Failed,
}

impl Queue {
    /// Whether the reference can predict what the operation does to workflows. It cannot for a change of the primary
    /// group, nor for a replay, a rewind or a move of a workflow that has started other jobs.
    pub(super) fn foresees_for_workflows(&self, operation: &Operation) -> bool {
        let is_parent = |job: &Number| self.parents.contains(job);
        let may_wait =
            !self.is_in_format_1 && self.formers.is_empty() && self.primary != NEXT_GROUP;
        match *operation {
            Operation::Wait(group) => may_wait && group == self.primary,
            Operation::Signal(_) => may_wait,
            Operation::MakePrimary(_) => !self.has_workflows,
            Operation::DeleteGroup(group) => !self.has_workflows || group != self.primary,
            Operation::Rewind(..) => self.parents.is_empty(),
            // A workflow's dead letter does not move and the others come back behind it, so their order could change.
            Operation::Move if self.has_workflows => {
                self.parents.is_empty() && self.groups.iter().all(|group| group.letters.len() < 2)
            }
            Operation::Replay(group, only) if group == self.primary => {
                !self.letters(group, only).iter().any(is_parent)
            }
            _ => true,
        }
    }

    pub(super) fn is_in_a_family(&self, number: Number) -> bool {
        self.parents.iter().any(|&parent| [parent, Spec::child_of(parent).number].contains(&number))
    }

    /// Whether a `Wait` step may have a failing command, which costs a handler an attempt. That attempt must not be the
    /// job's last, and losing it must not change the order in which two jobs die.
    pub(crate) fn waits_bear_a_failure(&self) -> bool {
        let group = self.group(self.primary);
        let waiting = group.jobs_that(|state| state == State::Waiting);
        let doomed = waiting.iter().filter(|job| self.jobs[job].flow.child == Some(Child::Failed));
        doomed.count() < 2 && waiting.iter().all(|job| group.jobs[job].failures == 0)
    }

    pub(crate) fn waits_for_a_signal(&self, number: Number) -> bool {
        self.group(self.primary).state_of(number) == Some(State::Suspended)
            && !self.jobs[&number].spec.plan.calls
    }

    pub(crate) fn signal(&mut self, number: Number) -> SignalOutcome {
        let state = self.group(self.primary).state_of(number);
        if self.jobs[&number].phase == Phase::Withdrawn || state.is_some_and(State::has_ended) {
            return SignalOutcome::TooLate;
        }
        (self.has_workflows, self.job_mut(number).flow.has_signal) = (true, true);
        if self.waits_for_a_signal(number) {
            self.move_to(self.primary, number, State::Waiting);
        }
        SignalOutcome::Stored
    }

    /// Takes a job that has started through its plan, as far as it gets.
    pub(crate) fn run_workflow(&mut self, number: Number) {
        let (name, plan) = (self.primary, self.jobs[&number].spec.plan);
        self.has_workflows = true;
        if plan.undoes || plan.calls {
            self.parents.insert(number);
        }
        let flow = &mut self.job_mut(number).flow;
        flow.is_armed = plan.undoes;
        let outcome = match flow.child {
            None if plan.calls => {
                flow.child = Some(Child::Out);
                self.enqueue(Spec::child_of(number), true);
                None
            }
            Some(Child::Failed) => Some(Outcome::FailForGood),
            child => (child.is_some() || flow.has_signal).then_some(Outcome::Done(Vec::new())),
        };
        if let Some(outcome) = outcome {
            return self.end_attempt(name, number, &outcome);
        }
        self.group_mut(name).job_mut(number).failures = 0;
        self.move_to(name, number, State::Suspended);
    }

    /// What a job's end in the primary group does to its parent, its child and its compensation.
    pub(super) fn end_in_workflows(&mut self, number: Number, ending: State) {
        if self.jobs[&number].flow.child == Some(Child::Out) {
            self.cancel(Spec::child_of(number).number);
        } else {
            self.compensate(number, ending);
        }
        let awaits_it = |parent: &&Number| {
            Spec::child_of(**parent).number == number
                && self.jobs[parent].flow.child == Some(Child::Out)
        };
        let Some(&parent) = self.parents.iter().find(awaits_it) else { return };
        let report = if ending == State::Done { Child::Succeeded } else { Child::Failed };
        self.job_mut(parent).flow.child = Some(report);
        match self.group(self.primary).jobs[&parent].state {
            State::Suspended => self.move_to(self.primary, parent, State::Waiting),
            ending => self.compensate(parent, ending),
        }
    }

    fn compensate(&mut self, number: Number, ending: State) {
        if std::mem::take(&mut self.job_mut(number).flow.is_armed) && ending != State::Done {
            self.enqueue(Spec::compensation_of(number), true);
        }
    }
}
