//! The state of each published job in one group, and which jobs may start.

use std::collections::{BTreeMap, BTreeSet};

use rillwork::{DeadReason, Priority};

use crate::case::{GroupName, Limits, Number, Spec, Steering, TenantName};

#[derive(Debug, Default)]
pub(crate) struct Group {
    pub(crate) name: GroupName,
    pub(crate) jobs: BTreeMap<Number, Progress>,
    /// The dead letters, oldest first.
    pub(crate) letters: Vec<Number>,
    pub(crate) letters_dropped: usize,
    pub(crate) is_paused: bool,
    pub(crate) paused_tenants: BTreeSet<TenantName>,
    /// The concurrency limits that are set for single tenants.
    pub(crate) tenant_limits: BTreeMap<TenantName, u32>,
    last_ticket: u32,
    dead_cap: Option<usize>,
    limits: Limits,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum State {
    Waiting,
    Running,
    /// Running, and cancelled.
    AskedToStop,
    Retrying,
    Suspended,
    Done,
    Cancelled,
    Dead(DeadReason),
    /// Dead, and the cap on dead letters has dropped its letter.
    Dropped,
    Purged,
    /// The group has no trace of the job: its first entry was freed before the group was created, or it was erased.
    Missed,
}

#[derive(Debug)]
pub(crate) struct Progress {
    pub(crate) state: State,
    pub(crate) failures: u32,
    pub(crate) crashes: u32,
    pub(crate) is_overdue: bool,
    pub(super) has_started: bool,
    /// The job was replayed from a dead letter. Such a run is no part of the job's batch, and reports nothing to it.
    pub(super) is_replay: bool,
    pub(crate) tenant: Option<TenantName>,
    key: Option<&'static str>,
    priority: Priority,
    /// The job's position in the order in which jobs became ready. `None` once it has started, or if its position is
    /// not promised.
    ticket: Option<u32>,
    holds_key: Holds,
}

/// Whether a job counts against its key's limit. `Maybe` is for jobs that were there before a move or a change of that
/// limit, of which the library promises neither.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Holds {
    No,
    Maybe,
    Yes,
}

impl Progress {
    fn is_ahead_of(&self, other: &Self) -> bool {
        let is_earlier = self.ticket.zip(other.ticket).is_some_and(|(own, others)| own < others);
        is_earlier && self.priority == other.priority && !self.is_overdue
    }
}

impl State {
    pub(crate) fn is_running(self) -> bool {
        matches!(self, Self::Running | Self::AskedToStop)
    }

    pub(crate) fn has_ended(self) -> bool {
        !(self.is_running() || matches!(self, Self::Waiting | Self::Retrying | Self::Suspended))
    }
}

impl Group {
    pub(super) fn new(name: GroupName) -> Self {
        Self { name, ..Self::default() }
    }

    pub(crate) fn state_of(&self, number: Number) -> Option<State> {
        self.jobs.get(&number).map(|job| job.state)
    }

    pub(crate) fn jobs_that(&self, wanted: impl Fn(State) -> bool) -> Vec<Number> {
        self.jobs.iter().filter(|(_, job)| wanted(job.state)).map(|(&number, _)| number).collect()
    }

    pub(super) fn job_mut(&mut self, number: Number) -> &mut Progress {
        self.jobs.get_mut(&number).unwrap()
    }

    pub(super) fn receive(&mut self, spec: &Spec) {
        self.last_ticket += 1;
        let progress = Progress {
            state: State::Waiting,
            failures: 0,
            crashes: 0,
            is_overdue: super::is_overdue(spec),
            has_started: false,
            is_replay: false,
            tenant: spec.tenant,
            key: spec.key,
            priority: spec.priority,
            ticket: Some(self.last_ticket),
            holds_key: Holds::No,
        };
        self.jobs.insert(spec.number, progress);
    }

    /// Makes a job wait with fresh attempts and no deadline, in place of whatever ending it had.
    pub(super) fn start_over(&mut self, number: Number, is_replay: bool) {
        self.move_to(number, State::Waiting);
        let job = self.job_mut(number);
        (job.failures, job.crashes, job.is_overdue, job.holds_key) = (0, 0, false, Holds::No);
        (job.has_started, job.is_replay, job.ticket) = (false, is_replay, None);
    }

    /// Under a limit for each key, puts a replayed job behind the waiting jobs of its key.
    pub(super) fn line_up_replay(&mut self, number: Number) {
        self.last_ticket += 1;
        self.job_mut(number).ticket = self.limits.per_key.map(|_| self.last_ticket);
    }

    pub(super) fn forget_order_of(&mut self, number: Number) {
        self.jobs.entry(number).and_modify(|job| job.ticket = None);
    }

    pub(super) fn forget_order(&mut self) {
        self.jobs.values_mut().for_each(|job| job.ticket = None);
    }

    pub(crate) fn steer(&mut self, tenant: TenantName, steering: Steering) {
        match steering {
            Steering::Pause => drop(self.paused_tenants.insert(tenant)),
            Steering::Resume => drop(self.paused_tenants.remove(tenant)),
            Steering::Limit(Some(jobs)) => drop(self.tenant_limits.insert(tenant, jobs)),
            Steering::Limit(None) => drop(self.tenant_limits.remove(tenant)),
        }
    }

    pub(super) fn move_to(&mut self, number: Number, state: State) {
        self.job_mut(number).state = state;
        self.letters.retain(|&letter| letter != number);
        if matches!(state, State::Dead(_)) {
            self.letters.push(number);
            self.set_dead_cap(self.dead_cap);
        }
    }

    pub(crate) fn set_dead_cap(&mut self, cap: Option<usize>) {
        self.dead_cap = cap;
        while cap.is_some_and(|cap| self.letters.len() > cap) {
            self.move_to(self.letters[0], State::Dropped);
            self.letters_dropped += 1;
        }
    }

    pub(crate) fn set_limits(&mut self, limits: Limits) {
        let before = std::mem::replace(&mut self.limits, limits).per_key;
        for job in self.jobs.values_mut().filter(|_| before != limits.per_key) {
            if before.is_some() || job.state != State::Waiting {
                job.holds_key = Holds::Maybe;
            }
        }
    }

    /// Allows for a move to another queue, in which a job that is not running may lose its order and its hold on its
    /// key.
    pub(super) fn forget_holders_of_keys(&mut self) {
        self.forget_order();
        for job in self.jobs.values_mut().filter(|job| !job.state.is_running()) {
            job.holds_key = if job.holds_key == Holds::No { Holds::No } else { Holds::Maybe };
        }
    }

    /// Starts a job, or says why it may not.
    pub(crate) fn start(&mut self, number: Number) -> Result<(), String> {
        let job = self.jobs.get(&number).ok_or("it is not published")?;
        let holders = self.count_with_key(job, |other| other.holds_key == Holds::Yes);
        let key_limit = job.key.and(self.limits.per_key);
        if job.state != State::Waiting {
            return Err(format!("it is {:?}", job.state));
        } else if job.is_overdue {
            return Err("its deadline has passed".into());
        } else if !self.has_room() {
            return Err("the group is paused, or at its limit".into());
        } else if job.holds_key == Holds::No && key_limit.is_some_and(|limit| holders >= limit) {
            return Err("its key is at its limit".into());
        } else if !self.has_room_for(job.tenant) {
            return Err("its tenant is paused, or at its limit".into());
        } else if key_limit == Some(1)
            && self.count_with_key(job, |other| other.is_ahead_of(job)) > 0
        {
            return Err("an earlier job of its key waits".into());
        }
        let job = self.job_mut(number);
        (job.state, job.has_started, job.ticket) = (State::Running, true, None);
        if key_limit.is_some() {
            job.holds_key = Holds::Yes;
        }
        Ok(())
    }

    /// The waiting jobs that no pause or limit can be holding up. While there are any, some job has to start or expire.
    pub(crate) fn unhindered(&self) -> Vec<Number> {
        let is_under_way =
            |job: &Progress| job.state != State::Waiting && job.holds_key != Holds::No;
        let mut waiting = self.jobs_that(|state| state == State::Waiting && self.has_room());
        waiting.retain(|number| {
            let job = &self.jobs[number];
            let has_vacancy = |limit| self.count_with_key(job, is_under_way) < limit;
            self.has_room_for(job.tenant)
                && (job.holds_key == Holds::Yes
                    || job.key.and(self.limits.per_key).is_none_or(has_vacancy))
        });
        waiting
    }

    fn has_room(&self) -> bool {
        let running = self.jobs_that(State::is_running).len();
        !self.is_paused && self.limits.concurrency.is_none_or(|limit| running < limit as usize)
    }

    fn has_room_for(&self, tenant: Option<TenantName>) -> bool {
        let Some(tenant) = tenant else { return true };
        let limit = self.tenant_limits.get(tenant).copied().or(self.limits.per_tenant);
        let running = self.count_for(tenant, State::is_running);
        !self.paused_tenants.contains(tenant) && limit.is_none_or(|limit| running < limit.into())
    }

    pub(crate) fn count_for(&self, tenant: TenantName, counts: impl Fn(State) -> bool) -> u64 {
        self.jobs.values().filter(|job| job.tenant == Some(tenant) && counts(job.state)).count()
            as u64
    }

    /// Counts the unfinished jobs with the key of `like` that pass `counts`. Equal keys of different tenants are
    /// separate.
    fn count_with_key(&self, like: &Progress, counts: impl Fn(&Progress) -> bool) -> u32 {
        let has_key = |job: &&Progress| (job.tenant, job.key) == (like.tenant, like.key);
        let unfinished = self.jobs.values().filter(has_key).filter(|job| !job.state.has_ended());
        unfinished.map(|job| u32::from(counts(job))).sum()
    }
}
