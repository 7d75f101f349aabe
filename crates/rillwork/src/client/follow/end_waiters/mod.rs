//! The callers that wait for a job to end. One task, the [`watcher`], finds out for all of a client's callers.

mod watcher;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ops::Bound,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::{
    sync::{Notify, oneshot},
    task::JoinHandle,
    time,
};

use self::watcher::EndWatcher;
use crate::{
    client::Client,
    error::Result,
    job::JobId,
    store::{Address, Depth, LocalAddress, Partition, Stage},
};

const POLL: Duration = Duration::from_secs(1);
const JOBS_PER_POLL: usize = 1000;

#[derive(Default)]
pub(in crate::client) struct EndWaiters {
    state: Mutex<State>,
    has_jobs_to_check: Notify,
}

#[derive(Default)]
struct State {
    waiters: BTreeMap<JobId, Vec<Waiter>>,
    to_check: BTreeSet<JobId>,
    task: Option<JoinHandle<()>>,
    /// Since when the task has been subscribed to each partition's ends, in Unix milliseconds.
    listening_since: FxHashMap<Arc<Partition>, u64>,
    /// The highest id among the ends that it has heard of.
    newest_ended: Option<JobId>,
}

/// One group on one shard, which is what a single request to Redis (a *question*) can cover.
#[derive(Clone, PartialEq, Eq, Hash)]
struct GroupOnShard {
    partition: Arc<Partition>,
    /// `None` for the primary group.
    group: Option<Arc<str>>,
}

/// How a job has ended, or nothing if its queue or group is unknown.
type Answer = Result<Option<Stage>>;

/// How much a check reads.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Look {
    /// Only the job's record, which is enough for a success.
    Record,
    Stage(Depth),
}

/// The jobs that are still to be checked.
type Questions = FxHashMap<GroupOnShard, FxHashMap<LocalAddress, Look>>;

struct Waiter {
    subject: GroupOnShard,
    job: LocalAddress,
    /// A record will do only for a job that had never ended when the wait began. Any other may have the record of an
    /// earlier run, from before a rewind by the first release or from a deleted group of the same name.
    least_look: Look,
    next_look: Look,
    /// How much a poll reads. The handle must be verified once, and after that the job need not be loaded.
    poll: Depth,
    reply: oneshot::Sender<Answer>,
}

impl EndWaiters {
    pub(super) async fn wait(
        self: &Arc<Self>,
        client: &Client,
        address: &Address,
        group: Option<&Arc<str>>,
    ) -> Answer {
        let (reply, mut answer) = oneshot::channel();
        let (partition, job) = (Arc::clone(&address.partition), address.local);
        let subject = GroupOnShard { partition, group: group.cloned() };
        // A job that has only just been enqueued is hardly unknown, so finding that out is left to the first poll.
        let age = client.store().unix_millis().abs_diff(job.id.unix_millis());
        let is_new = Duration::from_millis(age) < POLL;
        {
            let mut state = self.state.lock();
            self.keep_watching(&mut state, client);
            let is_unfinished = is_new && state.will_hear_of(address);
            let least_look = if is_unfinished { Look::Record } else { Look::Stage(Depth::Light) };
            let next_look = if is_new { least_look } else { Look::Stage(Depth::Brief) };
            let waiter = Waiter { subject, job, least_look, next_look, poll: Depth::Brief, reply };
            state.waiters.entry(job.id).or_default().push(waiter);
            if !is_unfinished {
                self.mark(&mut state, &[job.id], next_look);
            }
        }
        loop {
            if let Ok(Ok(answer)) = time::timeout(5 * POLL, &mut answer).await {
                return answer;
            }
            // The task may be on a runtime that ends while this caller's goes on.
            self.keep_watching(&mut self.state.lock(), client);
        }
    }

    fn keep_watching(self: &Arc<Self>, state: &mut State, client: &Client) {
        if state.task.as_ref().is_none_or(JoinHandle::is_finished) {
            state.listening_since.clear();
            state.task = Some(tokio::spawn(EndWatcher::new(self, client).run()));
        }
    }

    fn note_listening(&self, partitions: &HashSet<Arc<Partition>>, now: u64) {
        let mut state = self.state.lock();
        for partition in partitions {
            state.listening_since.entry(Arc::clone(partition)).or_insert(now);
        }
    }

    fn hear_of_ends(&self, ids: &[JobId]) {
        let mut state = self.state.lock();
        state.newest_ended = ids.iter().copied().max().max(state.newest_ended);
        self.mark(&mut state, ids, Look::Record);
    }

    fn check_soon(&self, ids: &[JobId], look: Look) {
        self.mark(&mut self.state.lock(), ids, look);
    }

    fn mark(&self, State { waiters, to_check, .. }: &mut State, ids: &[JobId], look: Look) {
        let was_idle = to_check.is_empty();
        for id in ids {
            if let Some(all) = waiters.get_mut(id) {
                for waiter in all {
                    waiter.next_look = waiter.next_look.max(look);
                }
                to_check.insert(*id);
            }
        }
        if was_idle && !to_check.is_empty() {
            self.has_jobs_to_check.notify_one();
        }
    }

    fn check_all_on(&self, partition: &Partition) {
        let State { waiters, to_check, .. } = &mut *self.state.lock();
        let there =
            waiters.values().flatten().filter(|waiter| *waiter.subject.partition == *partition);
        to_check.extend(there.map(|waiter| waiter.job.id));
        self.has_jobs_to_check.notify_one();
    }

    fn answer(&self, subject: &GroupOnShard, job: LocalAddress, answer: &Answer) {
        let waiters = &mut self.state.lock().waiters;
        let Some(all) = waiters.get_mut(&job.id) else { return };
        for waiter in all.extract_if(.., |waiter| waiter.subject == *subject && waiter.job == job) {
            // A caller that has gone needs no answer.
            let _ = waiter.reply.send(answer.clone());
        }
        if all.is_empty() {
            waiters.remove(&job.id);
        }
    }
}

impl State {
    /// Whether the job's end is still to be announced, so that asking Redis now would be in vain. Ids grow with time, so
    /// that holds for a job that is newer than both the subscription and every end heard of.
    fn will_hear_of(&self, Address { partition, local }: &Address) -> bool {
        let since = self.listening_since.get(partition);
        since.is_some_and(|&since| local.id.unix_millis() > since)
            && Some(local.id) > self.newest_ended
    }

    /// Marks the next jobs for a check, and gives where to go on.
    fn poll_after(&mut self, after: Bound<JobId>) -> Bound<JobId> {
        self.waiters.retain(|_, all| {
            all.retain(|waiter| !waiter.reply.is_closed());
            !all.is_empty()
        });
        for (polled, (&id, all)) in (1..).zip(self.waiters.range_mut((after, Bound::Unbounded))) {
            for waiter in all {
                waiter.next_look = waiter.next_look.max(Look::Stage(waiter.poll));
            }
            self.to_check.insert(id);
            if polled == JOBS_PER_POLL {
                return Bound::Excluded(id);
            }
        }
        Bound::Unbounded
    }

    fn take_questions(&mut self, questions: &mut Questions) {
        for id in std::mem::take(&mut self.to_check) {
            for waiter in self.waiters.get_mut(&id).into_iter().flatten() {
                let look = std::mem::replace(&mut waiter.next_look, waiter.least_look);
                if look == Look::Stage(Depth::Brief) {
                    waiter.poll = Depth::Light;
                }
                let jobs = questions.entry(waiter.subject.clone()).or_default();
                let asked = jobs.entry(waiter.job).or_insert(look);
                *asked = look.max(*asked);
            }
        }
    }
}
