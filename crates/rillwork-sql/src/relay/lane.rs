//! Sends one queue's rows, a batch at a time: read, stamp, send, delete.
//!
//! A failure at any point leaves the stamped batch in the database. The next turn, of this relay or another, first sends
//! what is left of it, with the same stamps, and Redis skips what it has.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use rillwork::outbox::{Courier, Parcel, Stamp};
use uuid::Uuid;

use super::Shared;
use crate::{
    error::{Error, Result},
    table::{OutboxRow, QueueKey, Stamped},
};

/// Then other queues get a chance.
const BATCHES_PER_TURN: usize = 20;
/// A larger row goes alone.
const BYTES_PER_BATCH: usize = 2 << 20;
/// Above the largest payload that a client can allow. Such a row is not even read.
const LARGEST_ROW: usize = 66 << 20;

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

/// The part that works while the courier does.
struct Reader {
    shared: Arc<Shared>,
    key: QueueKey,
    queue: String,
    source: u128,
}

/// Rows that are not stamped yet.
#[derive(Default)]
struct Fresh {
    ids: Vec<i64>,
    parcels: Vec<Parcel>,
    newest_ms: i64,
    bad: Vec<(i64, Error)>,
}

/// Stamped rows, in the order in which they are sent.
#[derive(Default)]
struct Batch {
    ids: Vec<i64>,
    parcels: Vec<(Stamp, Parcel)>,
}

impl Lane {
    pub(super) fn new(shared: &Arc<Shared>, key: &QueueKey) -> Self {
        let queue = String::from_utf8_lossy(key).trim().to_owned();
        let courier = Courier::new(&shared.client, &queue).map_err(Error::from);
        let source = Uuid::new_v5(&shared.seed, key).as_u128();
        let reader = Reader { shared: Arc::clone(shared), key: key.clone(), queue, source };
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
        if !self.is_settled {
            let left = self.left_over().await?;
            send(&self.reader.shared, &mut self.courier, &left, &mut self.has_sent).await?;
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
            let sending = send(&self.reader.shared, &mut self.courier, &batch, &mut self.has_sent);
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
        Ok(Some(Batch { ids, parcels }))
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
        shared.database.delete(taken).await?;
        shared.health.note_progress();
        *has_sent = true;
    }
    delivered.error().map_or(Ok(()), |error| Err(error.clone().into()))
}

impl Reader {
    /// The first rows, but for those that are being sent.
    async fn read(&self, except: &[i64]) -> Result<Fresh> {
        let Shared { client, database, .. } = &*self.shared;
        let (mut fresh, mut ids, mut bytes) = (Fresh::default(), Vec::new(), 0);
        for (id, size) in database.first_unsent(&self.key, except).await? {
            if size > LARGEST_ROW {
                fresh.bad.push((
                    id,
                    Error::invalid(format!("it has {size} bytes, and no job may have over 64 MiB")),
                ));
            } else if bytes + size <= BYTES_PER_BATCH || ids.is_empty() {
                ids.push(id);
                bytes += size;
            } else {
                break;
            }
        }
        if ids.is_empty() {
            return Ok(fresh);
        }
        for row in database.rows(&ids).await? {
            match row.pack(client, &self.queue, self.source) {
                Ok(parcel) => {
                    fresh.newest_ms = fresh.newest_ms.max(row.created_ms());
                    fresh.ids.push(row.id);
                    fresh.parcels.push(parcel);
                }
                Err(error) => fresh.bad.push((row.id, error)),
            }
        }
        Ok(fresh)
    }
}
