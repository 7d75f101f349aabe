//! Sends one queue's rows, a batch at a time: read, stamp, send, delete.
//!
//! A failure at any point leaves the stamped batch in the database. The next turn, of this relay or another, first sends
//! what is left of it, with the same stamps, and Redis skips what it has.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use rillwork::outbox::{Courier, Parcel, Stamp};

use super::{
    Shared,
    reader::{Fresh, Reader},
};
use crate::{
    error::{Error, Result},
    table::{OutboxRow, QueueKey, Stamped},
};

/// Then other queues get a chance.
const BATCHES_PER_TURN: usize = 20;

pub(super) enum Turn {
    Emptied,
    MoreLeft,
    Failed { has_sent: bool },
}

pub(super) struct Lane {
    reader: Reader,
    /// There is none for a name that no queue can have.
    courier: Result<Courier>,
    /// The token of the queue's last batch, if there has been one.
    token: Option<String>,
    /// Whether that token is current, and the rows of its batch are gone.
    is_settled: bool,
    has_sent: bool,
}

/// Stamped rows, in the order in which they are sent.
#[derive(Default)]
struct Batch {
    ids: Vec<i64>,
    parcels: Vec<(Stamp, Parcel)>,
    newest_ms: i64,
}

impl Lane {
    pub(super) fn new(shared: &Arc<Shared>, key: &QueueKey) -> Self {
        let reader = Reader::new(shared, key);
        let courier = Courier::new(&shared.client, &reader.queue).map_err(Error::from);
        Self { reader, courier, token: None, is_settled: false, has_sent: false }
    }

    pub(super) async fn take_turn(&mut self) -> Turn {
        self.has_sent = false;
        let outcome = self.send_batches().await;
        let Reader { shared, queue, .. } = &self.reader;
        match outcome {
            Ok(turn) => {
                shared.health.release(queue);
                turn
            }
            Err(error) => {
                self.is_settled = false;
                shared.health.hold(queue, &error);
                Turn::Failed { has_sent: self.has_sent }
            }
        }
    }

    async fn send_batches(&mut self) -> Result<Turn> {
        let shared = Arc::clone(&self.reader.shared);
        if !self.is_settled {
            let left = self.left_over().await?;
            send(&shared, &mut self.courier, &left, &mut self.has_sent).await?;
            self.is_settled = true;
        }
        let mut fresh = self.reader.read(&[]).await?;
        for _ in 0..BATCHES_PER_TURN {
            if fresh.ids.is_empty() && fresh.bad.is_empty() {
                return Ok(Turn::Emptied);
            }
            let Some(batch) = self.stamp(fresh).await? else {
                self.is_settled = false;
                return Ok(Turn::MoreLeft);
            };
            let sending = send(&shared, &mut self.courier, &batch, &mut self.has_sent);
            let (sent, next) = tokio::join!(sending, self.reader.read(&batch.ids));
            fresh = sent.and(next)?;
        }
        Ok(Turn::MoreLeft)
    }

    /// The rows of the last stamped batch that are still there.
    async fn left_over(&mut self) -> Result<Batch> {
        let Reader { shared, key, queue, .. } = &self.reader;
        let (token, stamped) = shared.database.stamped(key).await?.unzip();
        let mut batch = Batch::default();
        self.token = token;
        let Some(stamped) = stamped else { return Ok(batch) };
        batch.newest_ms = stamped.newest_ms;
        let ids: Vec<_> = stamped.stamps().map(|(id, _)| id).collect();
        let rows = shared.database.rows(&ids).await?;
        let of_batch = rows.iter().filter(|row| row.created_ms() <= stamped.newest_ms);
        let rows: HashMap<i64, &OutboxRow> = of_batch.map(|row| (row.id, row)).collect();
        for (id, stamp) in stamped.stamps() {
            let Some(row) = rows.get(&id) else { continue };
            // Redis may have it already, so it can be neither set aside nor stamped anew.
            let parcel = row.pack(&shared.client, queue, stamped.source).map_err(|error| {
                Error::invalid(format!(
                    "row {id} is partly sent and this relay cannot read it ({error}); \
                     give the relay the settings of the one before it, or mend or delete the row"
                ))
            })?;
            batch.ids.push(id);
            batch.parcels.push((stamp, parcel));
        }
        Ok(batch)
    }

    /// Sets the bad rows aside, and stamps the rest. It gives nothing if another relay has stamped a batch meanwhile.
    async fn stamp(&mut self, fresh: Fresh) -> Result<Option<Batch>> {
        let Fresh { ids, parcels, newest_ms, mut bad } = fresh;
        let Reader { shared, key, source, .. } = &self.reader;
        let shards = match &mut self.courier {
            _ if parcels.is_empty() => Vec::new(),
            Ok(courier) => {
                courier.route(&parcels).await?.into_iter().map(|shard| Ok(shard?)).collect()
            }
            Err(error) => vec![Err(error.clone()); parcels.len()],
        };
        let mut by_shard = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for ((id, parcel), shard) in ids.into_iter().zip(parcels).zip(shards) {
            match shard {
                Ok(shard) => by_shard.entry(shard).or_default().extend([(id, parcel)]),
                Err(error) => bad.push((id, error)),
            }
        }
        shared.database.put_aside(&bad).await?;
        if by_shard.is_empty() {
            return Ok(Some(Batch::default()));
        }

        let (rows, parcels): (Vec<_>, Vec<_>) =
            by_shard.into_iter().map(|(shard, (ids, parcels))| ((shard, ids), parcels)).unzip();
        let first = shared
            .next_number
            .fetch_add(parcels.iter().map(Vec::len).sum::<usize>() as u64, Relaxed);
        let stamped = Stamped { source: *source, first, newest_ms, rows };
        let numbered = stamped.stamps().zip(parcels.into_iter().flatten());
        let (ids, parcels): (Vec<_>, _) =
            numbered.map(|((id, stamp), parcel)| (id, (stamp, parcel))).unzip();
        if !shared.database.stamp(key, self.token.as_deref(), &stamped).await? {
            return Ok(None);
        }
        self.token = Some(stamped.token());
        Ok(Some(Batch { ids, parcels, newest_ms }))
    }
}

/// Deletes the rows that Redis has taken, and fails unless those are all.
async fn send(
    shared: &Shared,
    courier: &mut Result<Courier>,
    batch: &Batch,
    has_sent: &mut bool,
) -> Result<()> {
    if batch.ids.is_empty() {
        return Ok(());
    }
    let delivered = courier.as_mut().map_err(|error| error.clone())?.deliver(&batch.parcels).await;
    if let Some(taken @ [_, ..]) = batch.ids.get(..delivered.taken()) {
        shared.database.delete(taken, batch.newest_ms).await?;
        shared.health.note_progress();
        *has_sent = true;
    }
    delivered.error().map_or(Ok(()), |error| Err(error.clone().into()))
}
