//! One group's states of the published jobs, and which of them may start.

use std::collections::BTreeMap;

use rillwork::DeadReason;

use crate::case::{GroupName, Limits, Number, Spec};

#[derive(Debug, Default)]
pub(crate) struct Group {
    pub(crate) name: GroupName,
    pub(crate) jobs: BTreeMap<Number, Progress>,
    /// Oldest first.
    pub(crate) letters: Vec<Number>,
    pub(crate) letters_dropped: usize,
    pub(crate) is_paused: bool,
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
    /// Dead, and the cap has taken its letter.
    Dropped,
    Purged,
    /// Its first entry was freed before the group was created.
    Missed,
}

#[derive(Debug)]
pub(crate) struct Progress {
    pub(crate) state: State,
    pub(crate) failures: u32,
    pub(crate) crashes: u32,
    pub(crate) is_overdue: bool,
    pub(super) has_started: bool,
    /// A replay is no part of its batch, and reports nothing.
    pub(super) is_replay: bool,
    key: Option<&'static str>,
    holds_key: Holds,
}

/// Whether a job counts against its key's limit. After a change of that limit it is not promised
/// which of the jobs that were already there do.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Holds {
    No,
    Maybe,
    Yes,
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
        let progress = Progress {
            state: State::Waiting,
            failures: 0,
            crashes: 0,
            is_overdue: super::is_overdue(spec),
            has_started: false,
            is_replay: false,
            key: spec.key,
            holds_key: Holds::No,
        };
        self.jobs.insert(spec.number, progress);
    }

    /// Makes a job wait with fresh attempts and no deadline, in place of whatever ending it had.
    pub(super) fn start_over(&mut self, number: Number, is_replay: bool) {
        self.move_to(number, State::Waiting);
        let job = self.job_mut(number);
        (job.failures, job.crashes, job.is_overdue, job.holds_key) = (0, 0, false, Holds::No);
        (job.has_started, job.is_replay) = (false, is_replay);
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

    /// A job that moves gives up its place under its key's limit.
    pub(super) fn forget_holders_of_keys(&mut self) {
        for job in self.jobs.values_mut().filter(|job| !job.state.is_running()) {
            job.holds_key = if job.holds_key == Holds::No { Holds::No } else { Holds::Maybe };
        }
    }

    /// Starts a job, or says why it may not.
    pub(crate) fn start(&mut self, number: Number) -> Result<(), String> {
        let job = self.jobs.get(&number).ok_or("it is not published")?;
        let holders = self.count_with_key(job.key, |other| other.holds_key == Holds::Yes);
        let key_limit = job.key.and(self.limits.per_key);
        if job.state != State::Waiting {
            return Err(format!("it is {:?}", job.state));
        } else if job.is_overdue {
            return Err("its deadline has passed".into());
        } else if !self.has_room() {
            return Err("the group is paused, or at its limit".into());
        } else if job.holds_key == Holds::No && key_limit.is_some_and(|limit| holders >= limit) {
            return Err("its key is at its limit".into());
        }
        let job = self.job_mut(number);
        (job.state, job.has_started) = (State::Running, true);
        if key_limit.is_some() {
            job.holds_key = Holds::Yes;
        }
        Ok(())
    }

    /// The waiting jobs that nothing can be holding up. While there are any, some job has to start
    /// or expire.
    pub(crate) fn unhindered(&self) -> Vec<Number> {
        let is_under_way =
            |job: &Progress| job.state != State::Waiting && job.holds_key != Holds::No;
        let mut waiting = self.jobs_that(|state| state == State::Waiting && self.has_room());
        waiting.retain(|number| {
            let job = &self.jobs[number];
            let has_vacancy = |limit| self.count_with_key(job.key, is_under_way) < limit;
            job.holds_key == Holds::Yes || job.key.and(self.limits.per_key).is_none_or(has_vacancy)
        });
        waiting
    }

    fn has_room(&self) -> bool {
        let running = self.jobs_that(State::is_running).len();
        !self.is_paused && self.limits.concurrency.is_none_or(|limit| running < limit as usize)
    }

    fn count_with_key(&self, key: Option<&str>, counts: impl Fn(&Progress) -> bool) -> u32 {
        let unfinished = self.jobs.values().filter(|job| job.key == key && !job.state.has_ended());
        unfinished.map(|job| u32::from(counts(job))).sum()
    }
}
