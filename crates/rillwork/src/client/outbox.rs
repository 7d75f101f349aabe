//! Batches the enqueues of one partition. A lone call is sent at once by its own task, and calls that
//! arrive meanwhile form the next batch.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::oneshot,
    time::{self, Instant},
};

use super::Client;
use crate::{
    error::{Error, ErrorKind, Result},
    job::EntryId,
    store::{Confirm, Partition, Producer, Staged},
};

pub(super) const MAX_BATCH_JOBS: usize = 500;
pub(super) const MAX_BATCH_BYTES: usize = 1 << 20;
/// Lets a batch's own error, which says more, reach its callers first.
const REPLY_MARGIN: Duration = Duration::from_millis(500);

pub(super) struct Outbox {
    producer: Producer,
    sequence: AtomicU64,
    can_confirm: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    busy: bool,
    waiting: VecDeque<Waiter>,
}

struct Waiter {
    jobs: Vec<Staged>,
    deadline: Instant,
    reply: oneshot::Sender<Result<Sent>>,
}

pub(super) enum Sent {
    Stored(Vec<Option<EntryId>>),
    /// The queue is gone, so the jobs come back.
    Undeclared(Vec<Staged>),
}

impl Outbox {
    pub(super) fn new(producer: Producer) -> Self {
        let can_confirm = (producer.confirm == Confirm::none()).into();
        Self { producer, sequence: 0.into(), can_confirm, state: Mutex::default() }
    }

    pub(super) fn partition(&self) -> &Partition {
        &self.producer.partition
    }

    pub(super) fn shard(&self) -> usize {
        self.partition().shard
    }

    pub(super) async fn send(
        self: &Arc<Self>,
        client: &Client,
        jobs: Vec<Staged>,
        deadline: Instant,
    ) -> Result<Sent> {
        match self.join(jobs, deadline) {
            Place::First(jobs) => {
                let _turn = Turn { outbox: self, client };
                let entries = self.store(client, &jobs, deadline).await?;
                Ok(entries.map_or(Sent::Undeclared(jobs), Sent::Stored))
            }
            Place::Waiting(reply) => match time::timeout_at(deadline + REPLY_MARGIN, reply).await {
                Ok(Ok(outcome)) => outcome,
                _ => {
                    let message = "the task that was sending this job has stalled or ended";
                    Err(Error::new(ErrorKind::Unavailable, message).with_unknown_outcome(true))
                }
            },
        }
    }

    fn join(&self, jobs: Vec<Staged>, deadline: Instant) -> Place {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.busy, true) {
            return Place::First(jobs);
        }
        // Callers that gave up must not pile up through an outage.
        if state.waiting.len() == state.waiting.capacity() {
            state.waiting.retain(|waiter| !waiter.reply.is_closed());
        }
        let (reply, receiver) = oneshot::channel();
        state.waiting.push_back(Waiter { jobs, deadline, reply });
        Place::Waiting(receiver)
    }

    async fn store(
        &self,
        client: &Client,
        jobs: &[Staged],
        deadline: Instant,
    ) -> Result<Option<Vec<Option<EntryId>>>> {
        let store = if self.producer.confirm == Confirm::none() {
            client.store()
        } else {
            &client.0.confirming
        };
        if !self.can_confirm.load(Ordering::Relaxed) {
            Box::pin(store.check_confirm(&self.producer, deadline)).await?;
            self.can_confirm.store(true, Ordering::Relaxed);
        }
        let sequence = self.sequence.fetch_add(1, Ordering::Relaxed);
        store.enqueue(&self.producer, sequence, jobs, deadline).await
    }

    /// The next callers to share a batch, with its deadline. With none left, the outbox is idle.
    fn next_batch(&self, slack: Duration) -> Option<(Vec<Waiter>, Instant)> {
        let mut state = self.state.lock();
        let (mut batch, mut jobs, mut bytes) =
            (Vec::with_capacity(state.waiting.len().min(64)), 0, 0);
        let mut deadline: Option<Instant> = None;
        while let Some(waiter) = state.waiting.pop_front() {
            if waiter.reply.is_closed() {
                continue;
            }
            jobs += waiter.jobs.len();
            bytes += waiter.jobs.iter().map(|job| job.bytes.len()).sum::<usize>();
            // Nobody gives up much of their time for sharing a batch with an earlier caller.
            if deadline.is_some_and(|deadline| {
                jobs > MAX_BATCH_JOBS
                    || bytes > MAX_BATCH_BYTES
                    || waiter.deadline > deadline + slack
            }) {
                state.waiting.push_front(waiter);
                break;
            }
            deadline = Some(deadline.map_or(waiter.deadline, |first| first.min(waiter.deadline)));
            batch.push(waiter);
        }
        state.busy = deadline.is_some();
        Some((batch, deadline?))
    }

    async fn send_batch(&self, client: &Client, mut batch: Vec<Waiter>, deadline: Instant) {
        let sizes: Vec<_> = batch.iter().map(|waiter| waiter.jobs.len()).collect();
        let mut jobs = Vec::with_capacity(sizes.iter().sum());
        batch.iter_mut().for_each(|waiter| jobs.append(&mut waiter.jobs));
        let mut outcome =
            self.store(client, &jobs, deadline).await.map(|ids| ids.map(Vec::into_iter));
        let mut jobs = jobs.into_iter();
        for (waiter, size) in batch.into_iter().zip(sizes) {
            // A caller that has gone needs no answer.
            let _ = waiter.reply.send(match &mut outcome {
                Ok(Some(entries)) => Ok(Sent::Stored(entries.take(size).collect())),
                Ok(None) => Ok(Sent::Undeclared(jobs.by_ref().take(size).collect())),
                Err(error) => Err(error.clone()),
            });
        }
    }
}

enum Place {
    First(Vec<Staged>),
    Waiting(oneshot::Receiver<Result<Sent>>),
}

/// A lone caller's hold on the outbox, which passes on even if the caller is dropped.
struct Turn<'a> {
    outbox: &'a Arc<Outbox>,
    client: &'a Client,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.outbox.state.lock();
        state.busy = !state.waiting.is_empty();
        if state.busy {
            drop(state);
            let drainer = Drainer { outbox: Arc::clone(self.outbox), finished: false };
            if let Ok(runtime) = Handle::try_current() {
                runtime.spawn(drainer.run(self.client.clone()));
            }
        }
    }
}

/// Sends batches until nobody is waiting.
struct Drainer {
    outbox: Arc<Outbox>,
    finished: bool,
}

impl Drainer {
    async fn run(mut self, client: Client) {
        while let Some((batch, deadline)) = self.outbox.next_batch(client.timeout() / 10) {
            self.outbox.send_batch(&client, batch, deadline).await;
        }
        self.finished = true;
    }
}

impl Drop for Drainer {
    /// Its runtime may end while callers on others go on.
    fn drop(&mut self) {
        if !self.finished {
            *self.outbox.state.lock() = State::default();
        }
    }
}
