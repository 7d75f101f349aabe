//! The reference: what a queue should do, in memory and with no Redis.
//!
//! The reference predicts neither which waiting job starts next, nor when finished entries are freed. The rig tells it
//! what happened, and checks that this was allowed.

mod delivering;
mod group;
mod operating;
mod repeating;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};

use rillwork::{BatchFailure, DeadReason, Priority};

use self::waiting::Flow;
pub(crate) use self::{
    delivering::Consignment,
    group::{Group, State},
    repeating::Request,
};
use crate::case::{Deadline, GroupName, Number, Outcome, Spec, Uniqueness};

/// How many attempts a job gets. It must match `max_retries = 1` on `Item`.
const ATTEMPTS: u32 = 2;
/// The name of a placeholder group, which holds the jobs' states while the queue has no real group.
pub(crate) const NEXT_GROUP: GroupName = "";

#[derive(Debug)]
pub(crate) struct Queue {
    pub(crate) jobs: BTreeMap<Number, Job>,
    /// Oldest first.
    pub(crate) groups: Vec<Group>,
    pub(crate) primary: GroupName,
    /// Groups that were once primary. For a job that the present primary group has missed, their ending counts instead.
    formers: BTreeSet<GroupName>,
    has_moved: bool,
    pub(crate) is_in_format_1: bool,
    has_workflows: bool,
    /// The jobs that have started a child or armed a compensation.
    parents: BTreeSet<Number>,
    pub(crate) backlog_cap: Option<usize>,
    pub(crate) unique_keys: BTreeMap<&'static str, Number>,
    /// Keyed by the batch's callback.
    pub(crate) batches: BTreeMap<Number, Batch>,
    /// Keyed by their first job.
    pub(crate) consignments: BTreeMap<Number, Consignment>,
    /// Keyed by their first job.
    pub(crate) requests: BTreeMap<Number, Request>,
}

#[derive(Debug)]
pub(crate) struct Job {
    pub(crate) spec: Spec,
    pub(crate) payload: Number,
    pub(crate) phase: Phase,
    /// The job was cancelled or erased by its handle, so no rewind and no later group runs it.
    pub(crate) is_barred: bool,
    pub(crate) is_erased: bool,
    flow: Flow,
}

/// The part of a job's state that all groups share.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    Blocked,
    Delayed,
    /// Cancelled while it was blocked or delayed.
    Withdrawn,
    /// The job has had its first entry, and each group has a [`State`] for it.
    Published,
}

/// Each of a batch's jobs, with its report (how it ended) once the batch has been told.
pub(crate) type Batch = BTreeMap<Number, Option<Report>>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Report {
    Done,
    Failed(BatchFailure),
    /// Any report is right: the job had already ended for a group that then became primary, and Redis need not remember
    /// how.
    Either,
}

/// What becomes of an enqueue.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Intake {
    Stored,
    DuplicateOf(Number),
    Full,
}

impl Queue {
    pub(crate) fn new(is_in_format_1: bool) -> Self {
        Self {
            jobs: BTreeMap::new(),
            groups: vec![Group::new(NEXT_GROUP)],
            primary: NEXT_GROUP,
            formers: BTreeSet::new(),
            has_moved: false,
            is_in_format_1,
            has_workflows: false,
            parents: BTreeSet::new(),
            backlog_cap: None,
            unique_keys: BTreeMap::new(),
            batches: BTreeMap::new(),
            consignments: BTreeMap::new(),
            requests: BTreeMap::new(),
        }
    }

    pub(crate) fn group_names(&self) -> Vec<GroupName> {
        self.groups.iter().map(|group| group.name).filter(|&name| name != NEXT_GROUP).collect()
    }

    pub(crate) fn group(&self, name: GroupName) -> &Group {
        self.groups.iter().find(|group| group.name == name).unwrap()
    }

    pub(crate) fn group_mut(&mut self, name: GroupName) -> &mut Group {
        self.groups.iter_mut().find(|group| group.name == name).unwrap()
    }

    fn job_mut(&mut self, number: Number) -> &mut Job {
        self.jobs.get_mut(&number).unwrap()
    }

    pub(crate) fn in_phase(&self, phase: Phase) -> Vec<Number> {
        self.jobs.iter().filter(|(_, job)| job.phase == phase).map(|(&number, _)| number).collect()
    }

    /// How many more jobs the backlog cap lets in.
    pub(crate) fn room(&self) -> usize {
        let unfinished = |group: &Group| {
            group.jobs_that(|state| !state.has_ended() && state != State::Suspended).len()
        };
        let slowest = self.groups.iter().map(unfinished).max().unwrap();
        let backlog = slowest + self.in_phase(Phase::Delayed).len();
        self.backlog_cap.map_or(usize::MAX, |cap| cap.saturating_sub(backlog))
    }

    pub(crate) fn enqueue(&mut self, spec: Spec, has_room: bool) -> Intake {
        if let Some(first) = self.twin_of(&spec) {
            let job = self.job_mut(first);
            if spec.is_debounced() && !job.holds_key_for_a_time() {
                job.take_options_of(&spec);
            }
            return Intake::DuplicateOf(first);
        }
        if !has_room {
            return Intake::Full;
        }
        self.unique_keys.extend(spec.unique.map(|(_, key)| (key, spec.number)));
        self.jobs.insert(spec.number, Job::new(spec));
        self.let_in(spec.number);
        Intake::Stored
    }

    pub(crate) fn holder_of(&self, key: &str) -> Option<Number> {
        let number = *self.unique_keys.get(key)?;
        let lets_go = matches!(self.jobs[&number].spec.unique, Some((Uniqueness::UntilStarted, _)));
        let has_started =
            self.group(self.primary).jobs.get(&number).is_some_and(|job| job.has_started);
        (!(lets_go && has_started)).then_some(number)
    }

    fn twin_of(&self, spec: &Spec) -> Option<Number> {
        let number = self.holder_of(spec.unique?.1)?;
        let holder = &self.jobs[&number];
        let counts = !spec.is_debounced() || holder.phase == Phase::Delayed;
        (counts || holder.holds_key_for_a_time()).then_some(number)
    }

    /// Makes a batch of jobs that have just been enqueued, and adds its callback.
    pub(crate) fn seal_batch(&mut self, jobs: &[Spec], callback: Spec) {
        self.jobs.insert(callback.number, Job::new(callback));
        self.batches.insert(callback.number, jobs.iter().map(|job| (job.number, None)).collect());
        self.release_callbacks();
    }

    fn release_callbacks(&mut self) {
        for callback in self.in_phase(Phase::Blocked) {
            if self.batches[&callback].values().all(Option::is_some) {
                self.let_in(callback);
                // Reports reach a batch in the background, so the callback has no fixed place among the ready jobs.
                self.groups.iter_mut().for_each(|group| group.forget_order_of(callback));
            }
        }
    }

    fn let_in(&mut self, number: Number) {
        let job = self.job_mut(number);
        if job.spec.is_delayed || job.spec.is_debounced() {
            job.phase = Phase::Delayed;
        } else {
            self.publish(number);
        }
    }

    fn publish(&mut self, number: Number) {
        let job = self.job_mut(number);
        job.phase = Phase::Published;
        let spec = job.spec;
        self.groups.iter_mut().for_each(|group| group.receive(&spec));
    }

    /// Ends an attempt. The caller enqueues any follow-ups afterwards, like other jobs except that they ignore the cap.
    pub(crate) fn end_attempt(&mut self, name: GroupName, number: Number, outcome: &Outcome) {
        let job = self.group_mut(name).job_mut(number);
        job.failures += u32::from(matches!(outcome, Outcome::RetryLater | Outcome::RetryAtOnce));
        job.crashes += u32::from(*outcome == Outcome::Crash);
        let next = match outcome {
            Outcome::Done(_) => State::Done,
            _ if job.state == State::AskedToStop => State::Cancelled,
            Outcome::FailForGood => State::Dead(DeadReason::Permanent),
            _ if job.failures == ATTEMPTS => State::Dead(DeadReason::Exhausted),
            Outcome::RetryLater | Outcome::Snooze => State::Retrying,
            Outcome::RetryAtOnce | Outcome::HandBack | Outcome::Crash => State::Waiting,
        };
        self.move_to(name, number, next);
    }

    pub(crate) fn expire(&mut self, name: GroupName, number: Number) {
        self.move_to(name, number, State::Dead(DeadReason::Expired));
    }

    fn move_to(&mut self, name: GroupName, number: Number, state: State) {
        self.group_mut(name).move_to(number, state);
        if state.has_ended() && (name == self.primary || self.stands_in(name, number)) {
            self.announce_end(number, state);
        }
    }

    /// Whether the job's ending in this group counts in place of the primary group's, which has missed the job.
    fn stands_in(&self, name: GroupName, number: Number) -> bool {
        self.formers.contains(name)
            && self.group(self.primary).state_of(number) == Some(State::Missed)
    }

    fn free_unique_key(&mut self, number: Number) {
        if !self.jobs[&number].holds_key_for_a_time() {
            self.unique_keys.retain(|_, holder| *holder != number);
        }
    }

    /// Applies a job's ending in the primary group to its unique key, its batch and its workflow. A batch keeps only a
    /// job's first report.
    fn announce_end(&mut self, number: Number, ending: State) {
        self.free_unique_key(number);
        let report = match ending {
            State::Done => Report::Done,
            State::Cancelled => Report::Failed(BatchFailure::Cancelled),
            State::Dead(DeadReason::Expired) => Report::Failed(BatchFailure::Expired),
            State::Dead(_) => Report::Failed(BatchFailure::Dead),
            _ => Report::Either,
        };
        self.report_to_batch(number, report);
        self.end_in_workflows(number, ending);
    }

    fn report_to_batch(&mut self, number: Number, report: Report) {
        for slot in self.batches.values_mut().filter_map(|batch| batch.get_mut(&number)) {
            slot.get_or_insert(report);
        }
        self.release_callbacks();
    }
}

impl Job {
    fn new(spec: Spec) -> Self {
        Self {
            spec,
            payload: spec.number,
            phase: Phase::Blocked,
            is_barred: false,
            is_erased: false,
            flow: Flow::default(),
        }
    }

    /// Takes over the payload of a debounced duplicate, and the options that the duplicate sets.
    fn take_options_of(&mut self, later: &Spec) {
        let spec = &mut self.spec;
        self.payload = later.number;
        (spec.key, spec.deadline) = (later.key.or(spec.key), later.deadline.or(spec.deadline));
        spec.tenant = later.tenant.or(spec.tenant);
        (spec.unique, spec.is_tracked) = (later.unique, spec.is_tracked || later.is_tracked);
        if later.priority != Priority::Normal {
            spec.priority = later.priority;
        }
    }

    pub(crate) fn holds_key_for_a_time(&self) -> bool {
        matches!(self.spec.unique, Some((Uniqueness::ForAnHour, _)))
    }
}

fn is_overdue(spec: &Spec) -> bool {
    spec.deadline == Some(Deadline::Passed)
}
