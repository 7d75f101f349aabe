//! Shares out the inbox's room among those who fetch jobs.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use tokio::time::Instant;

use super::{Accepts, Inbox, State};

impl Inbox {
    /// Waits for room to take more jobs. Without `ahead` it is for no more than the worker has slots.
    pub(crate) async fn reserve(&self, ahead: bool) -> Room<'_> {
        self.reserve_by(if ahead {
            State::room
        } else {
            |state| state.room().min(state.concurrency)
        })
        .await
    }

    /// Waits for room for jobs that must start at once.
    pub(crate) async fn reserve_free_slots(&self) -> Room<'_> {
        self.reserve_by(|state| state.concurrency.saturating_sub(state.taken())).await
    }

    async fn reserve_by(&self, measure: fn(&State) -> usize) -> Room<'_> {
        let contender = Contender::new(&self.contenders);
        let _turn = self.turn.lock().await;
        loop {
            let has_room = self.has_room.notified();
            {
                let mut state = self.state.lock();
                state.read_ahead.advance(Instant::now());
                let room = measure(&state);
                state.room_wanted = room == 0 || !state.has_room();
                if !state.room_wanted {
                    let jobs =
                        room.div_ceil(contender.count()).min(state.read_ahead.most_per_read());
                    state.reserved += jobs;
                    return Room { inbox: self, jobs };
                }
            }
            has_room.await;
        }
    }

    pub(super) fn offer_room(&self, state: &mut State) -> bool {
        let wakes = state.room_wanted && state.has_room();
        if wakes {
            state.room_wanted = false;
            self.has_room.notify_waiters();
        }
        wakes
    }
}

impl State {
    fn taken(&self) -> usize {
        self.running + self.queue.len() + usize::from(self.suspect.is_some()) + self.reserved
    }

    fn room(&self) -> usize {
        (self.concurrency + self.read_ahead.ahead()).saturating_sub(self.taken())
    }

    /// While there are jobs to go on with, it pays to wait for room for a large read.
    fn has_room(&self) -> bool {
        let worthwhile = if self.queue.is_empty() {
            1
        } else {
            (self.read_ahead.ahead() / 4).clamp(1, self.read_ahead.most_per_read())
        };
        self.accepts == Accepts::All && !self.is_stalled && self.room() >= worthwhile
    }
}

/// Room for this many jobs, which no other reader gets until this is dropped.
pub(crate) struct Room<'a> {
    inbox: &'a Inbox,
    pub(crate) jobs: usize,
}

impl Room<'_> {
    /// Awaits a request, and gives the room up if that takes long, so that one slow server or one
    /// blocked read starves no other.
    pub(crate) async fn during<T>(self, request: impl Future<Output = T>) -> (T, Option<Self>) {
        const KEPT_FOR: Duration = Duration::from_millis(100);
        let mut request = std::pin::pin!(request);
        if let Ok(outcome) = tokio::time::timeout(KEPT_FOR, &mut request).await {
            return (outcome, Some(self));
        }
        drop(self);
        (request.await, None)
    }
}

impl Drop for Room<'_> {
    fn drop(&mut self) {
        let mut state = self.inbox.state.lock();
        state.reserved -= self.jobs;
        self.inbox.offer_room(&mut state);
    }
}

struct Contender<'a>(&'a AtomicUsize);

impl<'a> Contender<'a> {
    fn new(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }

    fn count(&self) -> usize {
        self.0.load(Relaxed).max(1)
    }
}

impl Drop for Contender<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
