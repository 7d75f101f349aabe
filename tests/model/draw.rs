//! Draws steps at random. Each is chosen to suit the reference's present state, so most have an effect.
//!
//! A *feature* is the name of an operation or of an option. A case draws only from the features that it uses.

use std::collections::BTreeSet;

use fastrand::Rng;
use rillwork::Priority;

use crate::{
    case::{
        Change, Deadline, GroupName, Limits, Number, Operation, Outcome, Plan, Setup, Spec,
        Steering, Step, TENANTS, Uniqueness,
    },
    reference::{Group, Phase, Queue, State},
};

const GROUPS: [GroupName; 3] = ["a", "b", "c"];
/// A case stops adding jobs at one of these numbers, so that many operations meet on each job.
const JOB_LIMITS: [usize; 4] = [2, 4, 9, 9];
/// The most crashes that a job gets. The library gives up on a job that keeps crashing its workers, and the reference
/// does not model that.
const MOST_CRASHES: u32 = 3;

type Draw = fn(&mut Dice, &Queue, &Group) -> Option<Operation>;

/// Each operation's feature and weight, and how to draw it for a group. A draw gives `None` if the operation does not
/// suit the present state.
const OPERATIONS: &[(&str, usize, Draw)] = &[
    ("enqueue", 10, |dice, queue, _| {
        dice.has_space(queue).then(|| Operation::Enqueue(dice.any_job()))
    }),
    ("batch", 2, |dice, queue, _| dice.has_space(queue).then(|| dice.batch())),
    ("deliver", 5, |dice, queue, _| {
        let jobs = (0..dice.rng.usize(1..=3)).map(|_| dice.any_job()).collect();
        dice.has_space(queue).then_some(Operation::Deliver(jobs))
    }),
    ("deliver", 3, |dice, queue, _| {
        dice.rng.choice(queue.consignments.keys()).copied().map(Operation::DeliverAgain)
    }),
    ("once", 5, |dice, queue, _| {
        let jobs = (0..dice.rng.usize(1..=3)).map(|_| dice.any_job()).collect();
        dice.has_space(queue).then_some(Operation::EnqueueOnce(jobs))
    }),
    ("once", 4, |dice, queue, _| {
        let first = *dice.rng.choice(queue.requests.keys())?;
        Some(dice.either(Operation::Repeat(first), Operation::ReuseKey(first)))
    }),
    ("take", 20, |dice, _, group| dice.has_work(group).then_some(Operation::Take(group.name))),
    ("work", 2, |dice, _, group| dice.has_work(group).then_some(Operation::Work(group.name))),
    ("wait", 10, |dice, queue, group| {
        Some(Operation::Wait(group.name))
            .filter(|wait| queue.foresees(wait) && dice.has_work(group))
    }),
    ("wait", 6, |dice, queue, group| {
        dice.job(queue, group.jobs_that(|state| state == State::Suspended)).map(Operation::Signal)
    }),
    ("signal", 1, |dice, queue, _| {
        dice.job(queue, queue.jobs.keys().copied()).map(Operation::Signal)
    }),
    ("done", 6, |dice, _, group| dice.end(group, Outcome::Done(Vec::new()))),
    ("follow-up", 4, |dice, queue, group| {
        let jobs = (0..dice.rng.usize(1..=2)).map(|_| dice.any_job()).collect();
        dice.end(group, Outcome::Done(jobs)).filter(|_| dice.has_space(queue))
    }),
    ("retry", 5, |dice, _, group| dice.end(group, Outcome::RetryLater)),
    ("retry", 2, |dice, _, group| dice.end(group, Outcome::RetryAtOnce)),
    ("die", 7, |dice, _, group| dice.end(group, Outcome::FailForGood)),
    ("snooze", 2, |dice, _, group| dice.end(group, Outcome::Snooze)),
    ("hand-back", 2, |dice, _, group| dice.end(group, Outcome::HandBack)),
    ("crash", 3, |dice, _, group| {
        let crash = dice.end(group, Outcome::Crash)?;
        (group.jobs[&crash.job()?].crashes < MOST_CRASHES).then_some(crash)
    }),
    ("cancel", 3, |dice, queue, _| {
        dice.job(queue, queue.jobs.keys().copied()).map(Operation::Cancel)
    }),
    ("erase", 2, |dice, queue, _| {
        dice.job(queue, queue.jobs.keys().copied()).map(Operation::Erase)
    }),
    ("run-now", 6, |dice, queue, _| dice.delayed(queue, Change::RunNow)),
    ("run-now", 6, |dice, queue, group| dice.retry(queue, group, Change::RunNow)),
    ("reschedule", 1, |dice, queue, _| dice.delayed(queue, Change::Reschedule)),
    ("reschedule", 1, |dice, queue, group| dice.retry(queue, group, Change::Reschedule)),
    ("unschedule", 1, |dice, queue, _| dice.delayed(queue, Change::Cancel)),
    ("unschedule", 3, |dice, queue, group| dice.retry(queue, group, Change::Cancel)),
    ("replay", 6, |dice, queue, group| dice.letters(queue, group, Operation::Replay)),
    ("purge", 2, |dice, queue, group| dice.letters(queue, group, Operation::Purge)),
    ("rewind", 4, |dice, _, group| {
        let from = dice.rng.choice(group.jobs.keys()).copied()?;
        let is_tried = group.jobs_that(State::is_running).is_empty() || dice.one_in(4);
        is_tried.then(|| Operation::Rewind(group.name, dice.one_in(3).then_some(from)))
    }),
    ("pause", 1, |_, _, group| Some(Operation::Pause(group.name))),
    ("pause", 5, |_, _, group| group.is_paused.then_some(Operation::Resume(group.name))),
    ("limits", 2, |dice, _, group| Some(Operation::Limit(group.name, dice.limits()))),
    ("tenant", 3, |dice, _, group| {
        let limit = Steering::Limit((!dice.one_in(3)).then(|| dice.either(1, 2)));
        Some(Operation::Steer(
            group.name,
            dice.rng.choice(TENANTS)?,
            dice.either(limit, Steering::Pause),
        ))
    }),
    ("tenant", 4, |dice, _, group| {
        Some(Operation::Steer(
            group.name,
            dice.rng.choice(&group.paused_tenants)?,
            Steering::Resume,
        ))
    }),
    ("backlog-cap", 1, |dice, _, _| Some(Operation::BacklogCap(dice.cap(6)))),
    ("dead-cap", 1, |dice, _, group| Some(Operation::DeadCap(group.name, dice.cap(2)))),
    ("create-group", 1, |dice, _, _| dice.rng.choice(GROUPS).map(Operation::CreateGroup)),
    ("delete-group", 1, |_, _, group| Some(Operation::DeleteGroup(group.name))),
    ("primary", 2, |_, queue, group| {
        (group.name != queue.primary).then_some(Operation::MakePrimary(group.name))
    }),
    ("upgrade", 1, |_, _, _| Some(Operation::Upgrade)),
    ("free-unique", 2, |dice, queue, _| {
        dice.rng.choice(queue.unique_keys.keys()).copied().map(Operation::FreeUnique)
    }),
    ("move", 1, |_, queue, _| (queue.jobs.len() > 1).then_some(Operation::Move)),
];

const OPTIONS: [&str; 14] = [
    "delay",
    "priority",
    "key",
    "unique",
    "unique-for",
    "until-started",
    "debounce",
    "expiry",
    "track",
    "call",
    "on-abort",
    "retention",
    "history",
    "format-1",
];
const USUAL_FEATURES: usize = 26;
/// The features that a case never leaves out by chance, since it would do little without them.
const STAPLES: [&str; 2] = ["enqueue", "take"];

/// The names of all features.
pub(crate) fn features() -> BTreeSet<&'static str> {
    OPERATIONS.iter().map(|&(name, ..)| name).chain(OPTIONS).collect()
}

pub(crate) struct Dice {
    rng: Rng,
    features: BTreeSet<&'static str>,
    has_faults: bool,
    job_limit: usize,
    last_number: Number,
    /// The opening steps that are still to come, in reverse order. They create groups, and may set limits.
    opening: Vec<Operation>,
}

impl Dice {
    /// Chooses the features of one case. If more than `USUAL_FEATURES` are allowed, it keeps about that many, since a
    /// case that mixes all features seldom gets far with any.
    pub(crate) fn new(seed: u64, allowed: &BTreeSet<&'static str>, has_faults: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut features = allowed.clone();
        features
            .retain(|name| STAPLES.contains(name) || rng.usize(..allowed.len()) < USUAL_FEATURES);
        let job_limit = rng.choice(JOB_LIMITS).unwrap();
        let mut dice =
            Self { rng, features, has_faults, job_limit, last_number: 0, opening: Vec::new() };
        for &group in GROUPS[..dice.rng.usize(1..=2)].iter().rev() {
            if dice.features.contains("key") && dice.uses("limits", 2) {
                let limits = Limits { per_key: Some(1), ..Limits::default() };
                dice.opening.push(Operation::Limit(group, limits));
            }
            dice.opening.push(Operation::CreateGroup(group));
        }
        dice
    }

    pub(crate) fn setup(&mut self) -> Setup {
        let (keeps_finished_jobs, starts_in_format_1) =
            (self.uses("retention", 1), self.uses("format-1", 2));
        // Encryption is not drawn as a feature: the reference ignores it, so it need not crowd out another.
        let is_encrypted = !starts_in_format_1 && self.rng.clone().bool();
        let has_history = !starts_in_format_1 && self.uses("history", 1);
        Setup { keeps_finished_jobs, starts_in_format_1, is_encrypted, has_history }
    }

    /// Draws the next step, or `None` if the features in use leave nothing to do.
    pub(crate) fn step(&mut self, queue: &Queue) -> Option<Step> {
        let operation = self.opening.pop().or_else(|| self.operation(queue))?;
        // The failing command is usually an early one, since most operations run few commands and only some run many.
        let reach = if self.one_in(3) { 100 } else { 30 };
        let failing_command = (self.has_faults && !self.one_in(4)).then(|| self.rng.u32(1..=reach));
        Some(Step { operation, failing_command })
    }

    fn operation(&mut self, queue: &Queue) -> Option<Operation> {
        let names = queue.group_names();
        if names.is_empty() && self.one_in(3) {
            return self.rng.choice(GROUPS).map(Operation::CreateGroup);
        }
        let in_use = OPERATIONS.iter().filter(|(name, ..)| self.features.contains(name));
        let urn: Vec<_> = in_use.flat_map(|&(_, weight, draw)| vec![draw; weight]).collect();
        (0..1000).find_map(|_| {
            let (draw, group) = (self.rng.choice(&urn)?, self.rng.choice(&queue.groups)?);
            let drawn = draw(self, queue, group)
                .filter(|drawn| drawn.group().is_none() || !names.is_empty());
            drawn.filter(|drawn| !(queue.is_in_format_1 && drawn.uses_tenants()))
        })
    }

    fn one_in(&mut self, chances: u8) -> bool {
        self.rng.u8(..chances) == 0
    }

    fn uses(&mut self, feature: &str, chances: u8) -> bool {
        self.features.contains(feature) && self.one_in(chances)
    }

    fn either<T>(&mut self, first: T, second: T) -> T {
        if self.one_in(3) { second } else { first }
    }

    fn job_for_a_batch(&mut self) -> Spec {
        self.last_number += 1;
        let priority = self.uses("priority", 3).then(|| self.either(Priority::High, Priority::Low));
        Spec {
            number: self.last_number,
            is_delayed: self.uses("delay", 5),
            priority: priority.unwrap_or_default(),
            tenant: self.uses("tenant", 2).then(|| self.either(TENANTS[0], TENANTS[1])),
            key: self.uses("key", 2).then(|| self.either("k", "l")),
            unique: None,
            deadline: self
                .uses("expiry", 4)
                .then(|| self.either(Deadline::Passed, Deadline::InAnHour)),
            is_tracked: self.uses("track", 2),
            plan: Plan { undoes: self.uses("on-abort", 3), calls: self.uses("call", 3) },
        }
    }

    fn any_job(&mut self) -> Spec {
        let kinds = [
            self.uses("unique-for", 12).then_some(Uniqueness::ForAnHour),
            self.uses("debounce", 5).then_some(Uniqueness::Debounced),
            self.uses("until-started", 5).then_some(Uniqueness::UntilStarted),
            self.uses("unique", 3).then_some(Uniqueness::UntilEnded),
        ];
        let unique = kinds.into_iter().flatten().next().map(|kind| (kind, self.either("u", "{v}")));
        Spec { unique, ..self.job_for_a_batch() }
    }

    fn batch(&mut self) -> Operation {
        let size = if self.one_in(12) { 0 } else { self.rng.usize(1..=3) };
        let jobs = (0..size).map(|_| self.job_for_a_batch()).collect();
        Operation::Batch { jobs, callback: self.job_for_a_batch() }
    }

    fn limits(&mut self) -> Limits {
        Limits {
            concurrency: self.one_in(3).then(|| self.either(1, 2)),
            per_key: self.one_in(2).then(|| self.either(1, 2)),
            per_tenant: self.uses("tenant", 3).then(|| self.either(1, 2)),
            is_strict: self.uses("priority", 4),
        }
    }

    fn cap(&mut self, most: usize) -> Option<usize> {
        (!self.one_in(3)).then(|| self.rng.usize(1..=most))
    }

    fn has_space(&self, queue: &Queue) -> bool {
        queue.jobs.len() < self.job_limit
    }

    fn has_work(&mut self, group: &Group) -> bool {
        let has_waiting = !group.jobs_that(|state| state == State::Waiting).is_empty();
        !group.unhindered().is_empty() || self.one_in(if has_waiting { 3 } else { 12 })
    }

    /// One of the jobs that an operation suits, or now and then any job.
    fn job(&mut self, queue: &Queue, suited: impl IntoIterator<Item = Number>) -> Option<Number> {
        let jobs: Vec<_> = if self.one_in(25) {
            queue.jobs.keys().copied().collect()
        } else {
            suited.into_iter().collect()
        };
        self.rng.choice(jobs)
    }

    fn end(&mut self, group: &Group, outcome: Outcome) -> Option<Operation> {
        let job = self.rng.choice(group.jobs_that(State::is_running))?;
        Some(Operation::End(group.name, job, outcome))
    }

    fn delayed(&mut self, queue: &Queue, change: Change) -> Option<Operation> {
        Some(Operation::Delayed(self.job(queue, queue.in_phase(Phase::Delayed))?, change))
    }

    fn retry(&mut self, queue: &Queue, group: &Group, change: Change) -> Option<Operation> {
        let job = self.job(queue, group.jobs_that(|state| state == State::Retrying))?;
        Some(Operation::Retry(group.name, job, change))
    }

    fn letters(
        &mut self,
        queue: &Queue,
        group: &Group,
        operation: fn(GroupName, Option<Number>) -> Operation,
    ) -> Option<Operation> {
        let job = self.job(queue, group.letters.iter().copied())?;
        Some(operation(group.name, self.either(Some(job), None)))
    }
}
