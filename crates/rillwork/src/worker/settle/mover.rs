//! Sends every outcome but a plain success to Redis, through the fenced script.

use std::{sync::Arc, time::Duration};

use super::{ledger::Receipt, release};
use crate::{
    error::Result,
    store::Move,
    worker::{
        engine::{ServedPartition, Service, WorkerState},
        telemetry::Throttle,
    },
};

const MAX_MOVES: usize = 250;
const MAX_MOVE_BYTES: usize = 1 << 20;

pub(super) struct Mover {
    partition: Arc<ServedPartition>,
    receipts: Vec<Receipt>,
    batch: Vec<Move>,
    drop_warning: Throttle,
}

impl Mover {
    pub(super) fn new(partition: &Arc<ServedPartition>) -> Self {
        let drop_warning = Throttle::new(Duration::from_secs(60));
        Self {
            partition: Arc::clone(partition),
            receipts: Vec::new(),
            batch: Vec::new(),
            drop_warning,
        }
    }
}

impl Service for Mover {
    const PURPOSE: &'static str = "record the outcomes of jobs";

    async fn wait(&mut self, _: &Arc<WorkerState>) {
        let ledger = &self.partition.ledger;
        while ledger.backlog().1 == 0 {
            ledger.has_moves.notified().await;
        }
        (self.receipts, self.batch) = ledger.take_moves(MAX_MOVES, MAX_MOVE_BYTES);
    }

    async fn tick(&mut self, worker: &Arc<WorkerState>) -> Result<()> {
        let moved = worker.store.settle(self.partition.member(), &self.batch).await?;
        let queue = self.partition.queue();
        if moved.no_longer_held > 0 {
            tracing::debug!(
                queue,
                jobs = moved.no_longer_held,
                "ignoring outcomes of jobs no longer held"
            );
        }
        if moved.dead_letters_dropped > 0 && self.drop_warning.is_due() {
            tracing::warn!(queue, "dead letters are at their cap, so the oldest are dropped");
        }
        if moved.has_outbox_rows {
            self.partition.settle.expect_outbox_rows();
        }
        worker.settle.short_retries.note(&self.batch);
        self.batch.clear();
        release(&self.partition, &self.receipts);
        Ok(())
    }
}
