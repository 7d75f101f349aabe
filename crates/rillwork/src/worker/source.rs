//! The partitions that a worker serves, and the jobs that it holds from them.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use tokio::{sync::Notify, time::Instant};

use super::{
    alarm::Alarm,
    ledger::{Ledger, Receipt},
    meter::{Event, Meter},
    share::Share,
    shared::Shared,
    team::Bells,
};
use crate::{
    handler::{Attempt, Site},
    job::{Envelope, Format},
    store::{Entry, Lane, Member},
};

/// One partition, as a worker serves it.
pub(super) struct Source {
    site: Arc<Site>,
    pub(super) share: Arc<Share>,
    /// The limits that this worker declares, in their stored form, unless there are none.
    pub(super) limits: Option<String>,
    pub(super) ledger: Ledger,
    pub(super) meter: Meter,
    pub(super) bells: Arc<Bells>,
    /// Asks for the queue to be declared again.
    pub(super) redeclare: Arc<Notify>,
    pub(super) layout_version: AtomicUsize,
    /// When the group was registered here, as the last heartbeat had it.
    pub(super) epoch: AtomicU64,
    /// Whether the group was registered here when last seen.
    pub(super) declared: AtomicBool,
    /// Whether the worker's lease is published here, without which it must not read.
    pub(super) joined: AtomicBool,
    /// Whether the group's gate was up here when last seen.
    is_gated: AtomicBool,
    /// Whether this worker's own settings need admission, whatever the gate says.
    always_admits: bool,
    /// Rung when admission may let more through.
    pub(super) admit: Arc<Notify>,
    /// Shared from the start of each admission until its jobs are in the ledger.
    pub(super) admitting: tokio::sync::RwLock<()>,
    /// Wakes all who wait when Redis has taken some outcomes.
    pub(super) settled: Notify,
    pub(super) relay: Notify,
    pub(super) has_used_outbox: AtomicBool,
    pub(super) has_priorities: AtomicBool,
    pub(super) has_peers: AtomicBool,
    pub(super) has_abandoned_jobs: AtomicBool,
    pub(super) next_due: Alarm,
    pub(super) next_tick: Alarm,
    /// The server's time when the worker last joined, as at its start or after an outage.
    pub(super) joined_at: AtomicU64,
    /// A bit for each lane.
    pub(super) to_trim: AtomicU8,
    pub(super) trim: Notify,
}

impl Source {
    pub(super) fn new(
        shared: &Shared,
        member: Member,
        share: Arc<Share>,
        limits: Option<String>,
        bells: Arc<Bells>,
        redeclare: Arc<Notify>,
    ) -> Self {
        let (client, group) = (shared.client.clone(), Arc::clone(&shared.settings.group));
        let pulls = shared.settings.pulls;
        Self {
            meter: Meter::new(&member.partition.queue, &group),
            site: Arc::new(Site { client, member, group }),
            is_gated: limits.is_some().into(),
            always_admits: pulls || share.needs_admission(),
            admit: if pulls { Arc::clone(&shared.pull) } else { Arc::default() },
            admitting: tokio::sync::RwLock::default(),
            settled: Notify::new(),
            relay: Notify::new(),
            has_used_outbox: false.into(),
            has_priorities: false.into(),
            share,
            limits,
            ledger: Ledger::default(),
            bells,
            redeclare,
            layout_version: 0.into(),
            epoch: 0.into(),
            declared: false.into(),
            joined: false.into(),
            has_peers: false.into(),
            has_abandoned_jobs: false.into(),
            next_due: Alarm::default(),
            next_tick: Alarm::default(),
            joined_at: 0.into(),
            to_trim: 0.into(),
            trim: Notify::new(),
        }
    }

    pub(super) fn member(&self) -> &Member {
        &self.site.member
    }

    pub(super) fn queue(&self) -> &str {
        self.site.queue()
    }

    pub(super) fn lanes(&self) -> &'static [Lane] {
        Lane::in_use(self.has_priorities.load(Relaxed))
    }

    /// Whether its jobs come through the admission script, in place of plain reads.
    pub(super) fn admits(&self) -> bool {
        self.always_admits || self.is_gated.load(Relaxed)
    }

    pub(super) fn observe_gate(&self, is_gated: bool) {
        if self.is_gated.swap(is_gated, Relaxed) != is_gated && !self.always_admits {
            self.bells.regrouped.send_replace(());
            self.ring_for_jobs();
        }
    }

    /// Wakes whichever service takes this source's jobs.
    pub(super) fn ring_for_jobs(&self) {
        if self.admits() { &self.admit } else { &self.bells.read }.notify_one();
    }

    pub(super) fn expect_outbox_rows(&self) {
        self.has_used_outbox.store(true, Relaxed);
        self.relay.notify_one();
    }

    pub(super) fn can_take_jobs(&self) -> bool {
        self.is_joined() && !self.ledger.is_backed_up()
    }

    pub(super) fn is_joined(&self) -> bool {
        self.joined.load(Relaxed)
    }

    /// Enters deliveries in the ledger, but for any that are there already.
    pub(super) fn hold(self: &Arc<Self>, entries: Vec<Entry>) -> Vec<Held> {
        let since = Instant::now();
        let held = entries.into_iter().map(|Entry { delivery, job }| Held {
            attempt: Arc::new(Attempt::new(unwrapped(job), Arc::clone(&self.site), delivery)),
            source: Arc::clone(self),
            receipt: Receipt::blank(delivery),
            since,
        });
        let mut held: Vec<_> = held.collect();
        self.ledger.enter(&mut held);
        self.share.take(held.len());
        let taken_over = held.iter().filter(|job| job.receipt.delivery.count > 1);
        self.meter.count(Event::Reclaimed, taken_over.count() as u64);
        held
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
