//! One queue's share of a worker.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::sync::{Mutex, MutexGuard, Notify};

#[derive(Default)]
pub(super) struct Share {
    /// Either every queue of a worker has one, or none has.
    pub(super) weight: Option<usize>,
    pub(super) slots: Option<usize>,
    pub(super) shards: AtomicUsize,
    held: AtomicUsize,
    /// Shards take turns, or together they could pass the number of slots.
    turn: Mutex<()>,
    freed: Notify,
}

impl Share {
    pub(super) fn new(weight: Option<usize>, slots: Option<usize>) -> Self {
        Self { weight, slots, ..Self::default() }
    }

    /// A plain read takes from all queues at once, so it could not keep to this share.
    pub(super) fn needs_admission(&self) -> bool {
        self.weight.is_some() || self.slots.is_some()
    }

    pub(super) fn free_slots(&self) -> usize {
        self.slots.map_or(usize::MAX, |slots| slots.saturating_sub(self.held.load(SeqCst)))
    }

    /// Waits for a free slot, which no other shard takes while the guard lives.
    pub(super) async fn reserve(&self) -> Option<MutexGuard<'_, ()>> {
        self.slots?;
        let turn = self.turn.lock().await;
        while self.free_slots() == 0 {
            self.freed.notified().await;
        }
        Some(turn)
    }

    pub(super) fn take(&self, jobs: usize) {
        self.held.fetch_add(jobs, SeqCst);
    }

    pub(super) fn give_back(&self, jobs: usize) {
        self.held.fetch_sub(jobs, SeqCst);
        self.freed.notify_one();
    }
}
