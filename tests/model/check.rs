//! What must hold after each step, and at the end.

use futures_util::future::try_join_all;
use rillwork::JobState;

use crate::{
    breach::{Checked, Kind},
    case::{Number, TENANTS},
    reference::{Group, NEXT_GROUP, Phase, State},
    rig::{Place, Places, QUEUE, Rig, Wait},
};

/// What an idle queue and each of its groups may keep, besides empty streams and keys that expire.
const QUEUE_KEYS: [&str; 3] = ["meta", "relayed", "cap"];
const GROUP_KEYS: [&str; 3] = ["state", "gate", "workers"];

impl Rig<'_> {
    pub(crate) async fn check(&self, places: &Places) -> Checked {
        let queue = &self.expected;
        Kind::Double.unless(places.strangers.is_empty(), || "Redis has a job too many".into())?;
        for group in &queue.groups {
            queue.jobs.keys().try_for_each(|&job| self.check_place(group, job, places))?;
            let letters = places.jobs_in(group.name, Place::Dead);
            Kind::Misplaced.unless_equal("the dead letters", &letters, &group.letters)?;
        }
        for &(group, job) in &places.key_holders {
            let state = queue.group(group).state_of(job);
            let is_under_way = state.is_some_and(|state| !state.has_ended());
            Kind::Residue
                .unless(is_under_way, || format!("job {job} keeps its key in {group:?}"))?;
        }
        if self.setup.keeps_finished_jobs {
            let kept = places.kept.keys().copied().collect();
            let mut published = queue.in_phase(Phase::Published);
            published.retain(|job| !queue.jobs[job].is_erased);
            Kind::Lost.unless_equal("the kept jobs", &kept, &published)?;
        }

        let pairs =
            queue.groups.iter().flat_map(|group| queue.jobs.keys().map(move |&job| (group, job)));
        try_join_all(pairs.map(|(group, job)| self.check_status(group, job))).await?;
        self.check_searches().await?;
        try_join_all(queue.groups.iter().map(|group| self.check_tenants(group))).await?;
        try_join_all(queue.groups.iter().map(|group| self.check_stats(group))).await.map(drop)
    }

    fn check_place(&self, group: &Group, job: Number, places: &Places) -> Checked {
        let (phase, state) = (self.expected.jobs[&job].phase, group.state_of(job));
        let right: &[_] = match (phase, state) {
            (Phase::Blocked, _) => &[Place::Blocked],
            (Phase::Delayed, _) => &[Place::Delayed],
            (_, Some(State::Waiting)) => &[Place::Unread, Place::Redo, Place::Parked, Place::Filed],
            (_, Some(State::Running | State::AskedToStop)) => &[Place::Pending],
            (_, Some(State::Retrying)) => &[Place::Retry],
            (_, Some(State::Suspended)) => &[Place::Suspended],
            (_, Some(State::Dead(_))) => &[Place::Dead],
            _ => &[],
        };
        let found = places.of(group.name, job);
        let kind = match found[..] {
            [] if right.is_empty() => return Ok(()),
            [place] if right.contains(&place) => return Ok(()),
            [] => Kind::Lost,
            [_] => Kind::Misplaced,
            _ => Kind::Double,
        };
        let what = self.describe(group, job);
        Err(kind.because(format_args!("{what}, but Redis has it in {found:?}")))
    }

    async fn check_status(&self, group: &Group, number: Number) -> Checked {
        let (job, handle) = (&self.expected.jobs[&number], &self.handles[&number]);
        let is_primary = group.name == self.expected.primary;
        let handle = if is_primary { handle.clone() } else { handle.in_group(group.name) };
        let (status, state) = (handle.status().await?, group.state_of(number));
        let is_tracked = job.spec.is_tracked;
        let right: &[_] = match (job.phase, state) {
            (Phase::Blocked, _) => &[JobState::Blocked],
            (Phase::Delayed, _) => &[JobState::Delayed],
            (_, None | Some(State::Cancelled)) => &[JobState::Cancelled],
            (_, Some(State::Waiting)) => &[JobState::Waiting],
            (_, Some(State::Running | State::AskedToStop)) => &[JobState::Running],
            (_, Some(State::Retrying)) => &[JobState::Retrying],
            (_, Some(State::Suspended)) => &[JobState::Suspended],
            (_, Some(State::Dead(_))) => &[JobState::Dead],
            (_, Some(State::Dropped)) if is_tracked => &[JobState::Dead],
            (_, Some(State::Dropped)) => &[JobState::Dead, JobState::Done],
            (_, Some(State::Purged)) if is_tracked => &[JobState::Unknown],
            (_, Some(State::Done | State::Purged)) => &[JobState::Done],
            // A deleted group of the same name may have left a record of how the job ended.
            (_, Some(State::Missed)) => {
                &[JobState::Done, JobState::Unknown, JobState::Dead, JobState::Cancelled]
            }
        };
        let what = self.describe(group, number);
        let found = status.state();
        Kind::Status.unless(right.contains(&found), || format!("{what}, but reads as {found}"))?;
        if let Some(State::Dead(reason)) = state {
            Kind::Status.unless_equal(&what, &status.dead_reason(), &Some(reason))?;
        }
        if job.phase == Phase::Blocked {
            let batch = &self.expected.batches[&number];
            let progress = (batch.values().flatten().count() as u64, batch.len() as u64);
            Kind::Status.unless_equal(&what, &status.batch_progress(), &Some(progress))?;
        }
        Ok(())
    }

    async fn check_stats(&self, group: &Group) -> Checked {
        let name = if group.name == NEXT_GROUP { "any" } else { group.name };
        let stats = self.client.stats(QUEUE, name).await?;
        let count = |wanted: fn(State) -> bool| group.jobs_that(wanted).len() as u64;
        let waiting = count(|state| state == State::Waiting);
        let delayed = self.expected.in_phase(Phase::Delayed).len() as u64;
        // `waiting` may be a mere upper bound only if entries were freed from the middle of a stream, which retention
        // rules out.
        let may_be_bound = !self.setup.keeps_finished_jobs && stats.waiting() >= waiting;
        Kind::Stats.unless(stats.waiting_is_exact() || may_be_bound, || format!("{stats:?}"))?;
        let found_waiting = if stats.waiting_is_exact() { stats.waiting() } else { waiting };
        Kind::Stats.unless_equal(
            format_args!(
                "waiting, running, delayed, suspended, dead, dropped and paused in {name:?}"
            ),
            &(
                [found_waiting, stats.running(), stats.delayed(), stats.suspended()],
                [stats.dead(), stats.dead_dropped()],
                stats.is_paused(),
            ),
            &(
                [
                    waiting,
                    count(State::is_running),
                    delayed + count(|state| state == State::Retrying),
                    count(|state| state == State::Suspended),
                ],
                [group.letters.len() as u64, group.letters_dropped as u64],
                group.is_paused,
            ),
        )
    }

    async fn check_tenants(&self, group: &Group) -> Checked {
        let name = if group.name == NEXT_GROUP { "any" } else { group.name };
        let listed = self.client.tenants(QUEUE, name).await?;
        for tenant in TENANTS {
            let found =
                listed.by_backlog().iter().find(|stats| stats.name() == tenant).map(|stats| {
                    let (counts, has_age) =
                        ([stats.waiting(), stats.running()], stats.oldest_waiting().is_some());
                    (counts, has_age, stats.is_paused(), stats.limits().get_concurrency())
                });
            let waiting = group.count_for(tenant, |state| state == State::Waiting);
            let counts = [waiting, group.count_for(tenant, State::is_running)];
            let limit = group.tenant_limits.get(tenant).copied();
            let right = (counts, waiting > 0, group.paused_tenants.contains(tenant), limit);
            Kind::Stats.unless_equal(
                format_args!(
                    "the counts, age, pause and limit of the tenant {tenant:?} in {name:?}"
                ),
                &found,
                &Some(right).filter(|right| *right != Default::default()),
            )?;
        }
        Ok(())
    }

    /// Checks that a queue whose jobs have all ended leaves only its fixed keys in Redis.
    pub(crate) async fn check_idle(&self) -> Checked {
        let of_group = |group| GROUP_KEYS.map(|key| format!("group:{group}:{key}"));
        let mut fixtures: Vec<_> =
            self.expected.group_names().into_iter().flat_map(of_group).collect();
        fixtures.extend(QUEUE_KEYS.map(str::to_owned));
        let wait = Wait::new(self.patience);
        loop {
            let mut keys = self.lasting_keys();
            keys.retain(|key| !fixtures.contains(key));
            if keys.is_empty() {
                return Ok(());
            }
            self.hurry_upkeep();
            let waited = wait.pause(&format!("an idle queue still has {keys:?}")).await;
            waited.map_err(|breach| Kind::Residue.because(breach.detail))?;
        }
    }

    fn describe(&self, group: &Group, job: Number) -> String {
        match group.state_of(job) {
            Some(state) => format!("job {job} should be {state:?} in {:?}", group.name),
            None => format!("job {job} should be {:?}", self.expected.jobs[&job].phase),
        }
    }
}
