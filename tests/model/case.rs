//! A case: how a queue is set up, and the steps that are taken on it.

use std::fmt;

use rillwork::Priority;

/// Names a job in a case. It is also the job's payload, until a debounced duplicate replaces that.
pub(crate) type Number = u32;
pub(crate) type GroupName = &'static str;
pub(crate) type TenantName = &'static str;

pub(crate) const TENANTS: [TenantName; 2] = ["s", "{t}"];

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Case {
    pub(crate) setup: Setup,
    pub(crate) steps: Vec<Step>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent choices")]
pub(crate) struct Setup {
    /// The queue has a retention of an hour, so no first entry is freed during the steps.
    pub(crate) keeps_finished_jobs: bool,
    pub(crate) starts_in_format_1: bool,
    /// Values are stored encrypted. Only for a queue that starts in format 2.
    pub(crate) is_encrypted: bool,
    /// Every job that the case enqueues has a tag, and searches list finished jobs. Only for a queue that starts in
    /// format 2.
    pub(crate) has_history: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Step {
    pub(crate) operation: Operation,
    /// Which command inside the step's scripts fails, counted from 1.
    pub(crate) failing_command: Option<u32>,
}

/// What a step does. An operation that names a missing job or group is skipped, so shrinking can remove any step.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Operation {
    Enqueue(Spec),
    Batch {
        jobs: Vec<Spec>,
        callback: Spec,
    },
    /// Sends the jobs in one call as parcels, as the relay of a SQL outbox does.
    Deliver(Vec<Spec>),
    /// Repeats the `Deliver` whose first job is this one. Only the parcels that had found no room may be stored.
    DeliverAgain(Number),
    /// Enqueues the jobs in one call, with a new idempotency key.
    EnqueueOnce(Vec<Spec>),
    /// Repeats the `EnqueueOnce` whose first job is this one, with the same key and body. Only the jobs that had found
    /// no room may be stored.
    Repeat(Number),
    /// Like `Repeat` but with another body, so the call must be refused.
    ReuseKey(Number),
    /// Pulls a job if one may start, and holds it.
    Take(GroupName),
    /// Ends the attempt at a job that is held.
    End(GroupName, Number, Outcome),
    /// Runs a worker, whose handler succeeds, until no job may start.
    Work(GroupName),
    /// Like `Work`, but the jobs run as workflows: the handler does what each job's [`Plan`] says.
    Wait(GroupName),
    Signal(Number),
    Cancel(Number),
    Erase(Number),
    Delayed(Number, Change),
    Retry(GroupName, Number, Change),
    /// Replays one dead letter, or with `None` all of them.
    Replay(GroupName, Option<Number>),
    Purge(GroupName, Option<Number>),
    /// Rewinds to the time of a job's first entry, or with `None` to the beginning.
    Rewind(GroupName, Option<Number>),
    Pause(GroupName),
    Resume(GroupName),
    Limit(GroupName, Limits),
    /// Pauses, resumes or limits one tenant.
    Steer(GroupName, TenantName, Steering),
    BacklogCap(Option<usize>),
    DeadCap(GroupName, Option<usize>),
    CreateGroup(GroupName),
    DeleteGroup(GroupName),
    MakePrimary(GroupName),
    /// Upgrades the queue to format 2, which changes no job's state.
    Upgrade,
    FreeUnique(&'static str),
    /// Moves the jobs to another queue and back, and deletes the other queue. This changes no job's state.
    Move,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Outcome {
    /// The attempt succeeds, with these follow-ups.
    Done(Vec<Spec>),
    RetryLater,
    RetryAtOnce,
    FailForGood,
    Snooze,
    HandBack,
    Crash,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Change {
    RunNow,
    Reschedule,
    Cancel,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Steering {
    Pause,
    Resume,
    /// Sets the tenant's own concurrency limit, or with `None` clears it.
    Limit(Option<u32>),
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Limits {
    pub(crate) concurrency: Option<u32>,
    pub(crate) per_key: Option<u32>,
    pub(crate) per_tenant: Option<u32>,
    pub(crate) is_strict: bool,
}

/// A job to enqueue. Every duration in it is an hour, so no timer runs out during a case.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Spec {
    pub(crate) number: Number,
    pub(crate) is_delayed: bool,
    pub(crate) priority: Priority,
    pub(crate) tenant: Option<TenantName>,
    pub(crate) key: Option<&'static str>,
    pub(crate) unique: Option<(Uniqueness, &'static str)>,
    pub(crate) deadline: Option<Deadline>,
    pub(crate) is_tracked: bool,
    pub(crate) plan: Plan,
}

/// What a job does when it runs as a workflow.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Plan {
    /// The job first arms a compensation.
    pub(crate) undoes: bool,
    /// The job starts a child and waits for it. If false, the job waits for a signal.
    pub(crate) calls: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Uniqueness {
    UntilEnded,
    UntilStarted,
    ForAnHour,
    Debounced,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Deadline {
    Passed,
    InAnHour,
}

impl Operation {
    /// The group that must exist for the operation to run, if it needs one.
    pub(crate) fn group(&self) -> Option<GroupName> {
        match *self {
            Self::Take(group)
            | Self::End(group, ..)
            | Self::Work(group)
            | Self::Wait(group)
            | Self::Retry(group, ..)
            | Self::Replay(group, _)
            | Self::Purge(group, _)
            | Self::Rewind(group, _)
            | Self::Pause(group)
            | Self::Resume(group)
            | Self::Limit(group, _)
            | Self::Steer(group, ..)
            | Self::DeadCap(group, _)
            | Self::DeleteGroup(group)
            | Self::MakePrimary(group) => Some(group),
            _ => None,
        }
    }

    pub(crate) fn uses_tenants(&self) -> bool {
        let any = |jobs: &[Spec]| jobs.iter().any(|job| job.tenant.is_some());
        match self {
            Self::Enqueue(job) => any(&[*job]),
            Self::Batch { jobs, callback } => any(jobs) || any(&[*callback]),
            Self::Deliver(jobs)
            | Self::EnqueueOnce(jobs)
            | Self::End(_, _, Outcome::Done(jobs)) => any(jobs),
            Self::Limit(_, limits) => limits.per_tenant.is_some(),
            other => matches!(other, Self::Steer(..)),
        }
    }

    /// The job that must exist for the operation to run, if it needs one.
    pub(crate) fn job(&self) -> Option<Number> {
        match *self {
            Self::End(_, job, _)
            | Self::Cancel(job)
            | Self::Erase(job)
            | Self::Signal(job)
            | Self::Delayed(job, _)
            | Self::Retry(_, job, _) => Some(job),
            Self::Replay(_, job) | Self::Purge(_, job) | Self::Rewind(_, job) => job,
            _ => None,
        }
    }
}

impl Spec {
    pub(crate) fn child_of(parent: Number) -> Self {
        Self { number: parent + 1000, is_tracked: true, ..Self::default() }
    }

    pub(crate) fn compensation_of(parent: Number) -> Self {
        Self { number: parent + 2000, ..Self::child_of(parent) }
    }

    pub(crate) fn is_debounced(&self) -> bool {
        matches!(self.unique, Some((Uniqueness::Debounced, _)))
    }
}

/// Shows only the options that are set.
impl fmt::Debug for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = [
            self.is_delayed.then(|| "delayed".to_owned()),
            (self.priority != Priority::Normal).then(|| format!("{:?}", self.priority)),
            self.tenant.map(|tenant| format!("tenant={tenant}")),
            self.key.map(|key| format!("key={key}")),
            self.unique.map(|(kind, key)| format!("unique={key}/{kind:?}")),
            self.deadline.map(|deadline| format!("deadline={deadline:?}")),
            self.is_tracked.then(|| "tracked".to_owned()),
            self.plan.undoes.then(|| "undoes".to_owned()),
            self.plan.calls.then(|| "calls".to_owned()),
        ];
        write!(f, "job {}", self.number)?;
        options.iter().flatten().try_for_each(|option| write!(f, " {option}"))
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "     {:?}", self.setup)?;
        for (position, step) in (1..).zip(&self.steps) {
            write!(f, "{position:3}. {:?}", step.operation)?;
            if let Some(nth) = step.failing_command {
                write!(f, ", in which command {nth} fails")?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
