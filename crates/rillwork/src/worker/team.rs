//! The sources that share a reader and a heartbeat.

use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::{Notify, watch};

use super::source::Source;
use crate::store::Member;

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
    /// Changes when a source leaves the reader for its admitter, or comes back.
    pub(super) regrouped: watch::Sender<()>,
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

pub(super) fn members(sources: &[Arc<Source>]) -> Vec<&Member> {
    sources.iter().map(|source| source.member()).collect()
}
