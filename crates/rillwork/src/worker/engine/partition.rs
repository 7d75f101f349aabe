//! One partition, as a worker serves it.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use tokio::sync::Notify;

use super::{PartitionSet, WorkerState};
use crate::{
    handler::AttemptScope,
    store::{Lane, Member, Partition},
    worker::{
        fetch, lease,
        registry::Queue,
        settle::{self, Ledger},
        telemetry::Meter,
        upkeep,
    },
};

pub(crate) struct ServedPartition {
    pub(crate) scope: Arc<AttemptScope>,
    pub(crate) ledger: Ledger,
    pub(crate) meter: Meter,
    pub(crate) fetch: fetch::PerPartition,
    pub(crate) settle: settle::PerPartition,
    pub(crate) lease: lease::PerPartition,
    pub(crate) upkeep: upkeep::PerPartition,
}

impl ServedPartition {
    pub(super) fn new(
        worker: &WorkerState,
        set: &PartitionSet,
        stored: &Partition,
        queue: &Queue,
        redeclare: &Arc<Notify>,
    ) -> Self {
        let (client, group) = (worker.client.clone(), Arc::clone(&worker.settings.group));
        let member = Member::new(stored.clone(), &group, &worker.consumer);
        Self {
            meter: Meter::new(&stored.queue, &group),
            scope: Arc::new(AttemptScope::new(client, member, group)),
            ledger: Ledger::default(),
            fetch: fetch::PerPartition::new(worker, set, queue),
            settle: settle::PerPartition::new(worker),
            lease: lease::PerPartition::new(set, redeclare),
            upkeep: upkeep::PerPartition::new(set),
        }
    }

    pub(crate) fn member(&self) -> &Member {
        &self.scope.member
    }

    /// The partition as the store names it.
    pub(crate) fn stored(&self) -> &Partition {
        &self.member().partition
    }

    pub(crate) fn queue(&self) -> &str {
        self.scope.queue()
    }

    pub(crate) fn lanes(&self) -> &'static [Lane] {
        Lane::in_use(self.lease.has_priorities.load(Relaxed))
    }

    pub(crate) fn can_take_jobs(&self) -> bool {
        self.lease.is_joined() && !self.ledger.is_backed_up()
    }
}
