//! Sends outcomes to Redis in batches: plain successes as XACK, and the rest through a fenced script.
//! They are two services, so that trouble with one holds up no job of the other.

use std::{sync::Arc, time::Duration};

use tokio::time;

use super::Service;
use crate::{
    error::Result,
    store::{Lane, Move},
    worker::{drain, ledger::Receipt, shared::Shared, source::Source, throttle::Throttle},
};

/// How long a small batch waits for company. No slot is held meanwhile.
const LINGER: Duration = Duration::from_millis(1);
/// One is in flight at a time, so this bounds the jobs that end in a round trip. Twice as many slow a drain.
const MAX_ACKS: usize = 512;
const WORTHWHILE_ACKS: usize = 256;
const MAX_MOVES: usize = 250;
const MAX_MOVE_BYTES: usize = 1 << 20;

pub(super) struct Acker {
    source: Arc<Source>,
    batch: Vec<Receipt>,
}

impl Acker {
    pub(super) fn new(source: &Arc<Source>) -> Self {
        Self { source: Arc::clone(source), batch: Vec::new() }
    }
}

impl Service for Acker {
    const PURPOSE: &'static str = "acknowledge jobs";

    async fn wait(&mut self, _: &Arc<Shared>) {
        let ledger = &self.source.ledger;
        while ledger.backlog().0 == 0 {
            ledger.has_acks.notified().await;
        }
        // Under a limit, a job keeps its slot until it is acknowledged.
        if ledger.backlog().0 < WORTHWHILE_ACKS && !self.source.admits() {
            time::sleep(LINGER).await;
        }
        self.batch = ledger.take_acks(MAX_ACKS);
    }

    async fn tick(&mut self, shared: &Arc<Shared>) -> Result<()> {
        for lane in Lane::ALL {
            let in_lane = self
                .batch
                .iter()
                .map(|receipt| receipt.delivery)
                .filter(|delivery| delivery.lane == lane);
            let entries: Vec<_> = in_lane.map(|delivery| delivery.entry).collect();
            if !entries.is_empty() {
                shared.store.ack(self.source.member(), lane, &entries).await?;
            }
        }
        settled(&self.source, &self.batch);
        Ok(())
    }
}

pub(super) struct Mover {
    source: Arc<Source>,
    receipts: Vec<Receipt>,
    batch: Vec<Move>,
    drop_warning: Throttle,
}

impl Mover {
    pub(super) fn new(source: &Arc<Source>) -> Self {
        let drop_warning = Throttle::new(Duration::from_secs(60));
        Self { source: Arc::clone(source), receipts: Vec::new(), batch: Vec::new(), drop_warning }
    }
}

impl Service for Mover {
    const PURPOSE: &'static str = "record the outcomes of jobs";

    async fn wait(&mut self, _: &Arc<Shared>) {
        let ledger = &self.source.ledger;
        while ledger.backlog().1 == 0 {
            ledger.has_moves.notified().await;
        }
        (self.receipts, self.batch) = ledger.take_moves(MAX_MOVES, MAX_MOVE_BYTES);
    }

    async fn tick(&mut self, shared: &Arc<Shared>) -> Result<()> {
        let moved = shared.store.settle(self.source.member(), &self.batch).await?;
        let queue = self.source.queue();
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
            self.source.expect_outbox_rows();
        }
        drain::expect_retries(shared, &self.batch);
        self.batch.clear();
        settled(&self.source, &self.receipts);
        Ok(())
    }
}

fn settled(source: &Source, receipts: &[Receipt]) {
    let ends_backup = source.ledger.settled(receipts);
    source.share.give_back(receipts.len());
    source.settled.notify_waiters();
    if ends_backup || source.admits() {
        source.ring_for_jobs();
    }
}
