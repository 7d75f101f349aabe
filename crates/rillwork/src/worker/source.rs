//! The partitions that a worker serves, and the jobs that it holds from them.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering::Relaxed},
};

use parking_lot::{Mutex, RwLock};
use tokio::{sync::Notify, time::Instant};

use super::ledger::{Ledger, Receipt};
use crate::{
    handler::{Attempt, Site},
    job::{Envelope, Format},
    store::{Entry, Seat},
};

/// The sources that one command can reach: all on one server, or those of one slot in a cluster.
pub(super) struct Team {
    pub(super) slot: u16,
    sources: RwLock<Vec<Arc<Source>>>,
    pub(super) bells: Arc<Bells>,
    /// Shared from the start of each read until its jobs are in the ledger.
    pub(super) reading: tokio::sync::RwLock<()>,
}

/// How a team's services wake and wait for each other.
#[derive(Default)]
pub(super) struct Bells {
    pub(super) read: Notify,
    pub(super) beat: Notify,
    pub(super) renew: Notify,
    pub(super) rescue: Notify,
    /// Sources trim in turn, since the server would run a hundred trims sent together without a break.
    pub(super) trim_turn: tokio::sync::Mutex<()>,
}

impl Team {
    pub(super) fn new(slot: u16) -> Self {
        let (sources, bells, reading) = Default::default();
        Self { slot, sources, bells, reading }
    }

    pub(super) fn add(&self, source: Arc<Source>) {
        self.sources.write().push(source);
    }

    pub(super) fn sources(&self) -> Vec<Arc<Source>> {
        self.sources_from(0)
    }

    /// Sources are never removed, so this gives those that a caller has not seen.
    pub(super) fn sources_from(&self, seen: usize) -> Vec<Arc<Source>> {
        self.sources.read().get(seen..).unwrap_or_default().to_vec()
    }
}

/// Bounds the work of a script that visits many partitions.
pub(super) const SOURCES_PER_CALL: usize = 32;

pub(super) fn seats(sources: &[Arc<Source>]) -> Vec<&Seat> {
    sources.iter().map(|source| &source.seat).collect()
}

/// One partition, as a worker serves it.
pub(super) struct Source {
    pub(super) seat: Seat,
    site: Arc<Site>,
    pub(super) ledger: Ledger,
    pub(super) bells: Arc<Bells>,
    /// Asks for the queue to be declared again.
    pub(super) redeclare: Arc<Notify>,
    pub(super) layout_version: AtomicUsize,
    /// Whether the group was registered here when last seen.
    pub(super) declared: AtomicBool,
    /// Whether the worker's lease is published here, without which it must not read.
    pub(super) joined: AtomicBool,
    pub(super) has_peers: AtomicBool,
    pub(super) has_abandoned_jobs: AtomicBool,
    next_due: Mutex<Option<Instant>>,
    pub(super) due_changed: Notify,
    /// A bit for each lane.
    pub(super) to_trim: AtomicU8,
    pub(super) trim: Notify,
}

impl Source {
    pub(super) fn new(
        seat: Seat,
        site: Arc<Site>,
        bells: Arc<Bells>,
        redeclare: Arc<Notify>,
    ) -> Self {
        Self {
            seat,
            site,
            ledger: Ledger::default(),
            bells,
            redeclare,
            layout_version: 0.into(),
            declared: false.into(),
            joined: false.into(),
            has_peers: false.into(),
            has_abandoned_jobs: false.into(),
            next_due: Mutex::default(),
            due_changed: Notify::new(),
            to_trim: 0.into(),
            trim: Notify::new(),
        }
    }

    pub(super) fn queue(&self) -> &str {
        &self.seat.partition.queue
    }

    pub(super) fn is_joined(&self) -> bool {
        self.joined.load(Relaxed)
    }

    /// Enters deliveries in the ledger, but for any that are there already.
    pub(super) fn hold(self: &Arc<Self>, entries: Vec<Entry>) -> Vec<Held> {
        let since = Instant::now();
        let held = entries.into_iter().map(|Entry { delivery, job }| Held {
            attempt: Arc::new(Attempt::new(unwrapped(job), Arc::clone(&self.site))),
            source: Arc::clone(self),
            receipt: Receipt::blank(delivery),
            since,
        });
        let mut held = held.collect();
        self.ledger.enter(&mut held);
        held
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        *self.next_due.lock()
    }

    pub(super) fn clear_due(&self) {
        *self.next_due.lock() = None;
    }

    pub(super) fn expect_due(&self, due: Instant) {
        let mut next = self.next_due.lock();
        if next.is_none_or(|next| due < next) {
            *next = Some(due);
            self.due_changed.notify_one();
        }
    }
}

/// An older worker may have wrapped an entry that this one can read.
fn unwrapped(job: Envelope) -> Envelope {
    if job.format == Format::Wrapped { job.unwrapped().unwrap_or(job) } else { job }
}

/// A job that the worker holds and has not finished with.
pub(super) struct Held {
    pub(super) attempt: Arc<Attempt>,
    pub(super) source: Arc<Source>,
    pub(super) receipt: Receipt,
    pub(super) since: Instant,
}

impl Held {
    /// How many leases on the job have expired. Only a takeover delivers an entry again.
    pub(super) fn crashes(&self) -> u8 {
        let takeovers =
            u8::try_from(self.receipt.delivery.count.saturating_sub(1)).unwrap_or(u8::MAX);
        self.attempt.job.crashes.saturating_add(takeovers)
    }
}
