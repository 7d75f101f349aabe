//! Everything that a worker holds on one partition, from its delivery until Redis has its outcome.

use std::{
    collections::{VecDeque, hash_map::Entry},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::Notify;

use super::source::Held;
use crate::{
    handler::{Attempt, Interrupt},
    store::{Delivery, Holdings, Move},
};

/// Past either of these, the partition is not read until Redis has taken more outcomes.
const MAX_UNSETTLED: usize = 16 * 1024;
const MAX_UNSETTLED_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Ledger {
    state: Mutex<State>,
    backed_up: AtomicBool,
    pub(super) has_acks: Notify,
    pub(super) has_moves: Notify,
}

#[derive(Default)]
struct State {
    held: FxHashMap<Delivery, Holding>,
    acks: VecDeque<Delivery>,
    moves: VecDeque<Move>,
    move_bytes: usize,
    /// Deliveries that have an outcome, including those on their way to Redis.
    unsettled: usize,
    /// Counts audits. One can only vouch for what was held before it began.
    round: u64,
    epoch: u64,
    strays: Vec<Delivery>,
}

struct Holding {
    /// Taken when the outcome is known.
    attempt: Option<Arc<Attempt>>,
    round: u64,
}

impl Ledger {
    /// Removes from `jobs` those that are held already.
    pub(super) fn enter(&self, jobs: &mut Vec<Held>) {
        let state = &mut *self.state.lock();
        jobs.retain(|job| match state.held.entry(job.delivery) {
            Entry::Occupied(_) => false,
            Entry::Vacant(place) => {
                place.insert(Holding {
                    attempt: Some(Arc::clone(&job.attempt)),
                    round: state.round,
                });
                true
            }
        });
    }

    pub(super) fn record_success(&self, delivery: Delivery) {
        let mut state = self.state.lock();
        if state.conclude(delivery) {
            state.acks.push_back(delivery);
            self.recorded(&state, state.acks.len(), &self.has_acks);
        }
    }

    pub(super) fn record_move(&self, moved: Move) {
        let mut state = self.state.lock();
        if state.conclude(moved.delivery) {
            state.move_bytes += moved.job.size();
            state.moves.push_back(moved);
            self.recorded(&state, state.moves.len(), &self.has_moves);
        }
    }

    fn recorded(&self, state: &State, waiting: usize, bell: &Notify) {
        if state.is_backed_up() {
            self.backed_up.store(true, Relaxed);
        }
        if waiting == 1 {
            bell.notify_one();
        }
    }

    pub(super) fn is_backed_up(&self) -> bool {
        self.backed_up.load(Relaxed)
    }

    /// How many acks and how many moves wait to be taken.
    pub(super) fn backlog(&self) -> (usize, usize) {
        let state = self.state.lock();
        (state.acks.len(), state.moves.len())
    }

    pub(super) fn take_acks(&self, most: usize) -> Vec<Delivery> {
        let acks = &mut self.state.lock().acks;
        acks.drain(..most.min(acks.len())).collect()
    }

    pub(super) fn take_moves(&self, most: usize, most_bytes: usize) -> Vec<Move> {
        let mut state = self.state.lock();
        let (mut taken, mut bytes) = (Vec::new(), 0);
        while taken.len() < most
            && bytes < most_bytes
            && let Some(moved) = state.moves.pop_front()
        {
            bytes += moved.job.size();
            taken.push(moved);
        }
        state.move_bytes -= bytes;
        taken
    }

    /// Forgets deliveries whose outcome Redis has. Says whether that ends a backup.
    pub(super) fn settled(&self, deliveries: impl IntoIterator<Item = Delivery>) -> bool {
        let mut state = self.state.lock();
        for delivery in deliveries {
            state.unsettled -= usize::from(state.held.remove(&delivery).is_some());
        }
        !state.is_backed_up() && self.backed_up.swap(false, Relaxed)
    }

    pub(super) fn holds(&self, delivery: Delivery) -> bool {
        self.state.lock().held.contains_key(&delivery)
    }

    pub(super) fn held(&self) -> usize {
        self.state.lock().held.len()
    }

    pub(super) fn unsettled(&self) -> usize {
        self.state.lock().unsettled
    }

    /// The deliveries that have no outcome yet.
    pub(super) fn unfinished(&self) -> Vec<(Delivery, Arc<Attempt>)> {
        let state = self.state.lock();
        state
            .held
            .iter()
            .filter_map(|(&delivery, held)| Some((delivery, held.attempt.clone()?)))
            .collect()
    }

    pub(super) fn observe_epoch(&self, epoch: u64) {
        self.state.lock().observe_epoch(epoch);
    }

    pub(super) fn begin_audit(&self) {
        self.state.lock().round += 1;
    }

    /// Compares the ledger with what Redis has as pending for this worker. Interrupts the attempts
    /// that it has lost, and gives their number and whether Redis has any that the ledger lacks.
    pub(super) fn finish_audit(&self, pending: Holdings) -> (usize, bool) {
        let listed: FxHashSet<_> = pending.deliveries.iter().copied().collect();
        let state = &mut *self.state.lock();
        state.observe_epoch(pending.epoch);
        let missing = state
            .held
            .iter()
            .filter(|(delivery, held)| held.round < state.round && !listed.contains(delivery));
        let lost: Vec<_> = missing.filter_map(|(_, held)| held.attempt.clone()).collect();
        state.strays = pending.deliveries;
        state.strays.retain(|delivery| !state.held.contains_key(delivery));
        let newly_lost =
            lost.iter().filter(|attempt| attempt.interrupt(Interrupt::LeaseLost)).count();
        (newly_lost, !state.strays.is_empty())
    }

    /// Deliveries that Redis has made and that may never have arrived.
    pub(super) fn take_strays(&self) -> Vec<Delivery> {
        std::mem::take(&mut self.state.lock().strays)
    }
}

impl State {
    /// Only the first outcome of a delivery counts.
    fn conclude(&mut self, delivery: Delivery) -> bool {
        let first = self.held.get_mut(&delivery).is_some_and(|held| held.attempt.take().is_some());
        self.unsettled += usize::from(first);
        first
    }

    fn is_backed_up(&self) -> bool {
        self.unsettled >= MAX_UNSETTLED || self.move_bytes >= MAX_UNSETTLED_BYTES
    }

    /// After the server has lost its data nobody else will run these jobs, so they may finish.
    fn observe_epoch(&mut self, epoch: u64) {
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.held.values_mut().for_each(|held| held.round = u64::MAX);
        }
    }
}
