//! The partitions that share a reader and a heartbeat.

use std::sync::Arc;

use parking_lot::RwLock;

use super::ServedPartition;
use crate::{
    store::Member,
    worker::{fetch, lease, upkeep},
};

/// The partitions that one command can reach: all on one server, or those of one slot in a cluster.
pub(crate) struct PartitionSet {
    pub(super) slot: u16,
    partitions: RwLock<Vec<Arc<ServedPartition>>>,
    pub(crate) fetch: Arc<fetch::PerSet>,
    pub(crate) lease: Arc<lease::PerSet>,
    pub(crate) upkeep: Arc<upkeep::PerSet>,
}

impl PartitionSet {
    pub(super) fn new(slot: u16) -> Self {
        let (partitions, fetch, lease, upkeep) = Default::default();
        Self { slot, partitions, fetch, lease, upkeep }
    }

    pub(super) fn add(&self, partition: Arc<ServedPartition>) {
        self.partitions.write().push(partition);
    }

    pub(crate) fn len(&self) -> usize {
        self.partitions.read().len()
    }

    pub(crate) fn partitions(&self) -> Vec<Arc<ServedPartition>> {
        self.partitions_from(0)
    }

    /// Partitions are never removed, so this gives those that a caller has not seen.
    pub(crate) fn partitions_from(&self, seen: usize) -> Vec<Arc<ServedPartition>> {
        self.partitions.read().get(seen..).unwrap_or_default().to_vec()
    }
}

/// Bounds the work of a script that visits many partitions.
pub(crate) const PARTITIONS_PER_CALL: usize = 32;

pub(crate) fn members(partitions: &[Arc<ServedPartition>]) -> Vec<&Member> {
    partitions.iter().map(|partition| partition.member()).collect()
}
