//! The task behind [`EndWaiters`]. It hears of ends by pub/sub and then asks Redis how those jobs ended. It also polls a
//! bounded number of jobs a second, in case a message is lost.

use std::{
    collections::{HashMap, HashSet},
    ops::Bound,
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, future::join, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{self, Instant},
};

use super::{EndWaiters, GroupOnShard, Look, POLL, Questions};
use crate::{
    client::Client,
    error::{Error, Result},
    store::{Depth, EndListener, LocalAddress, Partition, Recorded, Stage, Standing, Store},
};

const JOBS_PER_QUESTION: usize = 200;
/// After this many polls with no waiter, the task ends and closes its connections.
const IDLE_POLLS: u32 = 30;

/// What a check has found.
enum Finding {
    Ended(Stage),
    Unfinished,
    NeedsLook(Look),
}

pub(super) struct EndWatcher {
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
    pub(super) fn new(waiters: &Arc<EndWaiters>, client: &Client) -> Self {
        Self {
            waiters: Arc::clone(waiters),
            store: client.store().sibling(),
            patience: client.timeout(),
            failing_since: Mutex::default(),
            to_follow: watch::Sender::new(HashSet::new()),
        }
    }

    pub(super) async fn run(self) {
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
        let mut listener = EndListener::new(move |ids| waiters.hear_of_ends(ids));
        let (mut to_follow, mut followed) = (self.to_follow.subscribe(), HashSet::new());
        loop {
            let wanted = to_follow.borrow_and_update().clone();
            let partitions: Vec<_> = wanted.iter().map(|partition| &**partition).collect();
            if listener.has_lost_a_connection() {
                self.waiters.state.lock().listening_since.clear();
                followed.clear();
            }
            match listener.follow(&self.store, &partitions).await {
                Ok(()) => self.waiters.note_listening(&wanted, self.store.unix_millis()),
                Err(error) => {
                    tracing::debug!(%error, "cannot subscribe, so results may come a second late");
                    self.waiters.state.lock().listening_since.clear();
                }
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
        // Apart, so that a few jobs that need a search do not make all the others pay for one.
        let (by_record, by_search) = jobs.into_iter().partition(|&(_, look)| look == Look::Record);
        join(self.ask_about(&subject, by_record), self.ask_about(&subject, by_search)).await;
        subject
    }

    async fn ask_about(&self, subject: &GroupOnShard, jobs: Vec<(LocalAddress, Look)>) {
        if jobs.is_empty() {
            return;
        }
        let outcome = self.check(subject, &jobs).await;
        if !self.is_worth_telling(subject, outcome.as_ref().err()) {
            return;
        }
        let findings = match outcome {
            Ok(Some(findings)) => findings,
            unknown_or_failed => {
                let answer = unknown_or_failed.map(|_| None);
                for (job, _) in jobs {
                    self.waiters.answer(subject, job, &answer);
                }
                return;
            }
        };
        let (mut findings, mut any_unfinished) = (findings.into_iter(), false);
        for (job, look) in jobs {
            // Large jobs or outputs can cut the reply short.
            match findings.next().unwrap_or(Finding::NeedsLook(look)) {
                Finding::Ended(stage) => self.waiters.answer(subject, job, &Ok(Some(stage))),
                Finding::Unfinished => any_unfinished = true,
                Finding::NeedsLook(look) => self.waiters.check_soon(&[job.id], look),
            }
        }
        if any_unfinished {
            self.to_follow.send_if_modified(|all| all.insert(Arc::clone(&subject.partition)));
        }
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
