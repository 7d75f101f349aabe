//! One task that watches for the end of every job that a client waits for. It hears of ends by pub/sub, and also polls
//! a bounded number of jobs a second in case a message is lost.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ops::Bound,
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::{
    sync::{Notify, oneshot, watch},
    task::JoinHandle,
    time::{self, Instant},
};

use crate::{
    client::Client,
    error::{Error, Result},
    job::JobId,
    store::{
        Address, Depth, EndListener, LocalAddress, Partition, Recorded, Stage, Standing, Store,
    },
};

const POLL: Duration = Duration::from_secs(1);
const JOBS_PER_POLL: usize = 1000;
const JOBS_PER_QUESTION: usize = 200;
/// After this many polls with no waiter, the task ends and closes its connections.
const IDLE_POLLS: u32 = 30;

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

/// What a check has found.
enum Finding {
    Ended(Stage),
    Unfinished,
    NeedsLook(Look),
}

struct Waiter {
    subject: GroupOnShard,
    job: LocalAddress,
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
        let next_look = if is_new { Look::Record } else { Look::Stage(Depth::Brief) };
        let waiter = Waiter { subject, job, next_look, poll: Depth::Brief, reply };
        self.state.lock().waiters.entry(job.id).or_default().push(waiter);
        self.check_soon(&[job.id], next_look);
        loop {
            // The task may be on a runtime that ends while this caller's goes on.
            self.keep_watching(client);
            if let Ok(Ok(answer)) = time::timeout(5 * POLL, &mut answer).await {
                return answer;
            }
        }
    }

    fn keep_watching(self: &Arc<Self>, client: &Client) {
        let mut state = self.state.lock();
        if state.task.as_ref().is_none_or(JoinHandle::is_finished) {
            let watcher = EndWatcher {
                waiters: Arc::clone(self),
                store: client.store().sibling(),
                patience: client.timeout(),
                failing_since: Mutex::default(),
                to_follow: watch::Sender::new(HashSet::new()),
            };
            state.task = Some(tokio::spawn(watcher.run()));
        }
    }

    fn check_soon(&self, ids: &[JobId], look: Look) {
        let State { waiters, to_check, .. } = &mut *self.state.lock();
        let was_idle = to_check.is_empty();
        for id in ids {
            if let Some(all) = waiters.get_mut(id) {
                all.iter_mut().for_each(|waiter| waiter.next_look = waiter.next_look.max(look));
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
                let look = std::mem::replace(&mut waiter.next_look, Look::Record);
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

struct EndWatcher {
    waiters: Arc<EndWaiters>,
    store: Store,
    /// For how long Redis may be away before the waiters are told.
    patience: Duration,
    failing_since: Mutex<HashMap<GroupOnShard, Instant>>,
    /// The partitions to subscribe to. Only those that have had an unfinished job are added, since a handle parsed from
    /// text can name any partition.
    to_follow: watch::Sender<HashSet<Arc<Partition>>>,
}

impl EndWatcher {
    async fn run(self) {
        tokio::select! {
            () = self.keep_asking() => {}
            () = self.keep_listening() => {}
        }
    }

    /// Each group on a shard has one question under way at most, so a server that is away holds up
    /// no other.
    async fn keep_asking(&self) {
        let (mut questions, mut busy) = (Questions::default(), HashSet::new());
        let (mut asking, mut resume) = (FuturesUnordered::new(), Bound::Unbounded);
        let (mut next_poll, mut idle_polls) = (Instant::now() + POLL, 0);
        loop {
            {
                let mut state = self.waiters.state.lock();
                if Instant::now() >= next_poll {
                    (resume, next_poll) = (state.poll_after(resume), Instant::now() + POLL);
                    idle_polls = if state.waiters.is_empty() { idle_polls + 1 } else { 0 };
                    if idle_polls > IDLE_POLLS {
                        state.task = None;
                        return;
                    } else if idle_polls > 0 {
                        self.failing_since.lock().clear();
                    }
                }
                state.take_questions(&mut questions);
            }
            questions.retain(|subject, jobs| {
                if busy.insert(subject.clone()) {
                    let some = jobs.extract_if(|_, _| true).take(JOBS_PER_QUESTION).collect();
                    asking.push(self.ask(subject.clone(), some));
                }
                !jobs.is_empty()
            });
            tokio::select! {
                Some(subject) = asking.next() => drop(busy.remove(&subject)),
                _ = time::timeout_at(next_poll, self.waiters.has_jobs_to_check.notified()) => {}
            }
        }
    }

    async fn keep_listening(&self) {
        let waiters = Arc::clone(&self.waiters);
        let mut listener = EndListener::new(move |ids| waiters.check_soon(ids, Look::Record));
        let (mut to_follow, mut followed) = (self.to_follow.subscribe(), HashSet::new());
        loop {
            let wanted = to_follow.borrow_and_update().clone();
            let partitions: Vec<_> = wanted.iter().map(|partition| &**partition).collect();
            if let Err(error) = listener.follow(&self.store, &partitions).await {
                tracing::debug!(%error, "cannot subscribe, so results may come a second late");
            }
            // Jobs that ended before the subscription began were not heard of, so check them now.
            for partition in wanted.difference(&followed) {
                self.waiters.check_all_on(partition);
            }
            followed = wanted;
            let _ = time::timeout(POLL, to_follow.changed()).await;
        }
    }

    /// Gives the subject back, so that the caller can ask about it again.
    async fn ask(&self, subject: GroupOnShard, jobs: Vec<(LocalAddress, Look)>) -> GroupOnShard {
        let outcome = self.check(&subject, &jobs).await;
        if !self.is_worth_telling(&subject, outcome.as_ref().err()) {
            return subject;
        }
        let findings = match outcome {
            Ok(Some(findings)) => findings,
            unknown_or_failed => {
                let answer = unknown_or_failed.map(|_| None);
                jobs.iter().for_each(|&(job, _)| self.waiters.answer(&subject, job, &answer));
                return subject;
            }
        };
        let (mut findings, mut any_unfinished) = (findings.into_iter(), false);
        for (job, look) in jobs {
            // Large jobs or outputs can cut the reply short.
            match findings.next().unwrap_or(Finding::NeedsLook(look)) {
                Finding::Ended(stage) => self.waiters.answer(&subject, job, &Ok(Some(stage))),
                Finding::Unfinished => any_unfinished = true,
                Finding::NeedsLook(look) => self.waiters.check_soon(&[job.id], look),
            }
        }
        if any_unfinished {
            self.to_follow.send_if_modified(|all| all.insert(Arc::clone(&subject.partition)));
        }
        subject
    }

    /// Gives findings for the first of the jobs, or nothing if their queue or group is unknown.
    async fn check(
        &self,
        subject: &GroupOnShard,
        jobs: &[(LocalAddress, Look)],
    ) -> Result<Option<Vec<Finding>>> {
        let group = (&*subject.partition, subject.group.as_deref());
        if jobs.iter().all(|&(_, look)| look == Look::Record) {
            let records = self.store.outputs(group, jobs.iter().map(|(job, _)| job.id)).await?;
            let finding = |record| match record {
                Recorded::Output(output) => Finding::Ended(Stage::Done { output }),
                Recorded::NoEnd => Finding::Unfinished,
                Recorded::Other => Finding::NeedsLook(Look::Stage(Depth::Light)),
            };
            return Ok(records.map(|all| all.into_iter().map(finding).collect()));
        }
        let with_depth = |&(job, look)| match look {
            Look::Record => (job, Depth::Light),
            Look::Stage(depth) => (job, depth),
        };
        let jobs: Vec<_> = jobs.iter().map(with_depth).collect();
        let standings = self.store.standings(group, &jobs).await?;
        let finding = |Standing { stage, .. }| {
            if stage.has_ended() { Finding::Ended(stage) } else { Finding::Unfinished }
        };
        Ok(standings.map(|all| all.into_iter().map(finding).collect()))
    }

    fn is_worth_telling(&self, subject: &GroupOnShard, error: Option<&Error>) -> bool {
        let mut failing_since = self.failing_since.lock();
        if !error.is_some_and(Error::is_transient) {
            failing_since.remove(subject);
            return true;
        }
        failing_since.entry(subject.clone()).or_insert_with(Instant::now).elapsed() > self.patience
    }
}
