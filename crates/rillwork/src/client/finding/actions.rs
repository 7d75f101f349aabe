//! Changing all the jobs of a selection, a piece at a time.

use std::collections::{BTreeMap, HashSet};

use super::{
    FoundJob, Jobs, ScanProgress, Scope,
    filter::Filter,
    walk::{PIECE, Shards},
};
use crate::{
    client::{JobHandle, JobState, follow::MOST_MOVES},
    error::{Error, ErrorKind, Result},
    job::JobId,
    store::{Act, Address, Among, Depth, LocalAddress, Partition, Query, Removal, Stage},
};

/// A scan misses a job that moves to a state which was already scanned, so cancelling and erasing scan repeatedly.
const MOST_PASSES: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Action {
    Cancel,
    RunNow,
    Replay,
    Erase,
}

impl Action {
    /// The states in which the action changes a job. An empty list means every state.
    fn states(self) -> &'static [JobState] {
        use JobState::{Blocked, Dead, Delayed, Retrying, Running, Suspended, Waiting};
        match self {
            Self::Cancel => &[Waiting, Delayed, Blocked, Running, Retrying, Suspended],
            Self::RunNow => &[Delayed, Retrying],
            Self::Replay => &[Dead],
            Self::Erase => &[],
        }
    }

    fn ends_jobs(self) -> bool {
        matches!(self, Self::Cancel | Self::Erase)
    }
}

impl Jobs {
    /// [Cancels](JobHandle::cancel) the selected jobs that have not ended, for every group, and gives their number.
    pub async fn cancel(self) -> Result<u64> {
        Box::pin(self.act(Action::Cancel)).await
    }

    /// Makes the selected delayed jobs and retries ready now, and gives their number.
    pub async fn run_now(self) -> Result<u64> {
        Box::pin(self.act(Action::RunNow)).await
    }

    /// [Replays](crate::DeadLetters::replay) the selected dead letters, except those that were compensated, and gives
    /// their number.
    pub async fn replay(self) -> Result<u64> {
        Box::pin(self.act(Action::Replay)).await
    }

    /// Removes all that Redis has of the selected jobs, for every group, and gives their number: payload, steps,
    /// signals, output, errors, logs and tags. It also finds what is left of jobs that have ended and are not listed.
    ///
    /// A job that has not ended counts as cancelled, but its [compensations](crate::Context::on_abort) are erased and
    /// do not run. A handler that is running it is stopped as after a lost lease. A parent that still needs its output
    /// fails. Children and follow-ups are jobs of their own, so give them the tag too.
    ///
    /// With no filter it erases every job of the selected queues. If it fails or is dropped part-way, call it again.
    pub async fn erase(self) -> Result<u64> {
        match &self.scope {
            Scope::Job(job) if self.filter == Filter::default() => {
                Box::pin(self.erase_along_moves(job)).await
            }
            _ => Box::pin(self.act(Action::Erase)).await,
        }
    }

    async fn erase_along_moves(&self, job: &JobHandle) -> Result<u64> {
        let mut erased = 0;
        for address in job.addresses().await? {
            let there = self.clone().job(&JobHandle::<()>::new(&self.client, address));
            erased = erased.max(there.act(Action::Erase).await?);
        }
        Ok(erased)
    }

    async fn act(mut self, action: Action) -> Result<u64> {
        if self.limit.is_some() || self.after.is_some() || self.within.is_some() {
            let message = "an action covers every job that matches, and takes no `limit`, `after` or `within`";
            return Err(Error::invalid(message));
        }
        let (asked, allowed) = (&mut self.filter.states, action.states());
        if asked.is_empty() && action == Action::Erase && self.filter.group.is_some() {
            // Naming the states makes Redis spare the jobs that this group is finished with and another still has.
            asked.extend(JobState::ALL);
        } else if asked.is_empty() {
            asked.extend(allowed);
        } else if !allowed.is_empty() {
            asked.retain(|state| allowed.contains(state));
            if asked.is_empty() {
                asked.push(JobState::Unknown);
            }
        }
        let mut progress = ScanProgress::default();
        let outcome = self.act_everywhere(action, &mut progress).await;
        outcome.map(|()| progress.found).map_err(|error| match progress.found {
            0 => error,
            jobs => error.context(format_args!("stopped after {jobs} jobs")),
        })
    }

    async fn act_everywhere(&self, action: Action, progress: &mut ScanProgress) -> Result<()> {
        let query = Query { with_remains: action == Action::Erase, ..self.query() };
        let is_repeated = action.ends_jobs() && matches!(query.among, Among::All);
        let mut shards = Shards::of(self).await?;
        while let Some((layout, partition)) = shards.next().await? {
            for pass in 1..=if is_repeated { MOST_PASSES } else { 1 } {
                let before = progress.found;
                self.pass(action, partition, &query, progress).await?;
                if pass > 1 && progress.found == before {
                    break;
                }
            }
            if action == Action::Erase {
                self.client.store().scrub(layout, partition).await?;
            }
        }
        Ok(())
    }

    async fn pass(
        &self,
        action: Action,
        partition: &Partition,
        query: &Query<'_>,
        progress: &mut ScanProgress,
    ) -> Result<()> {
        // A job that runs again may fail again, and come up further on.
        let mut started = HashSet::<(JobId, Option<String>)>::new();
        let mut cursor = None;
        loop {
            let (jobs, next) = self.piece(partition, query, cursor.as_deref(), PIECE).await?;
            progress.scanned += jobs.len() as u64;
            let mut chosen = Vec::new();
            for job in jobs {
                let is_wanted = match self.filter.accepts(&job) {
                    Err(error) if error.kind() == ErrorKind::MissingCodec => {
                        return Err(error.context(format_args!("cannot search job {}", job.id())));
                    }
                    verdict => verdict.unwrap_or(false),
                };
                let name = || (job.id(), job.group().map(str::to_owned));
                if is_wanted && (action.ends_jobs() || started.insert(name())) {
                    chosen.push(job);
                }
            }
            self.change(action, partition, &chosen, &mut progress.found).await?;
            self.tell(*progress);
            cursor = next;
            if cursor.is_none() {
                return Ok(());
            }
        }
    }

    async fn change(
        &self,
        action: Action,
        partition: &Partition,
        jobs: &[FoundJob],
        changed: &mut u64,
    ) -> Result<()> {
        let store = self.client.store();
        match action {
            Action::Cancel => store.act(partition, Act::Cancel, &addresses(jobs), changed).await,
            Action::Erase => {
                // A child's report to its parent must be erased too. Once the child is erased, nothing names the
                // parent, so ended children's reports go first. Others can report up to and during the erasure, so all
                // go again after it.
                let ended = jobs.iter().filter(|job| job.state().has_ended());
                let ended: Vec<_> = ended.map(|job| job.envelope()).collect();
                let all: Vec<_> = jobs.iter().map(|job| job.envelope()).collect();
                store.erase_reports(partition, &ended).await?;
                store.act(partition, Act::Erase, &addresses(jobs), changed).await?;
                store.erase_reports(partition, &all).await
            }
            Action::RunNow => {
                for (group, jobs) in by_group(jobs) {
                    store.act(partition, Act::RunNow { group }, &addresses(jobs), changed).await?;
                }
                Ok(())
            }
            Action::Replay => {
                for (group, jobs) in by_group(jobs) {
                    let letters = jobs.into_iter().filter_map(|job| job.letter.clone());
                    let letters = letters.filter(|letter| !letter.is_compensated).collect();
                    let group = group.unwrap_or_default();
                    *changed +=
                        store.remove_dead(partition, group, letters, Removal::Replay).await?;
                }
                Ok(())
            }
        }
    }
}

/// Each job once, however many groups have it.
fn addresses<'a>(jobs: impl IntoIterator<Item = &'a FoundJob>) -> Vec<LocalAddress> {
    let mut seen = HashSet::new();
    let distinct = jobs.into_iter().filter(|job| seen.insert(job.id()));
    distinct.map(|job| job.handle().address.local).collect()
}

fn by_group(jobs: &[FoundJob]) -> BTreeMap<Option<&str>, Vec<&FoundJob>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for job in jobs {
        groups.entry(job.group()).or_default().push(job);
    }
    groups
}

impl<T> JobHandle<T> {
    /// [Erases](Jobs::erase) the job for every group, also in any queue to which it has moved. Says whether Redis had
    /// anything of it.
    pub async fn erase(&self) -> Result<bool> {
        Ok(self.client.all_jobs().job(self).erase().await? > 0)
    }

    /// The handle's own address, and every address to which the job has moved for any group.
    async fn addresses(&self) -> Result<Vec<Address>> {
        let (store, mut existing) = (self.client.store(), Vec::new());
        let mut addresses = vec![self.address.clone()];
        for at in 0..MOST_MOVES {
            let Some(address) = addresses.get(at).cloned() else { break };
            let layout = match self.client.layout(&address.partition.queue, None).await {
                Err(error) if at > 0 && error.kind() == ErrorKind::UnknownQueue => continue,
                layout => layout?,
            };
            store.relay(&address.partition).await?;
            for group in layout.groups.iter().map(|group| Some(&**group)).chain([None]) {
                let wanted = [(address.local, Depth::Light)];
                let standings = store.standings((&address.partition, group), &wanted).await?;
                if let Some(Stage::Moved(next)) =
                    standings.and_then(|mut all| Some(all.pop()?.stage))
                    && !addresses.contains(&next)
                {
                    addresses.push(*next);
                }
            }
            existing.push(address);
        }
        Ok(existing)
    }
}
