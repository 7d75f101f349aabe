//! Reads one queue's next batch, in bounded memory, while the last is being sent.

use std::sync::Arc;

use rillwork::outbox::Parcel;
use uuid::Uuid;

use super::Shared;
use crate::{
    error::{Error, Result},
    table::{QueueKey, ROWS_AT_ONCE},
};

/// A larger row goes alone.
const BYTES_PER_BATCH: usize = 2 << 20;
/// Above the largest payload that a client can allow. Such a row is not even read.
const LARGEST_ROW: usize = 66 << 20;
const FIRST_LOOK: usize = 32;

pub(super) struct Reader {
    pub(super) shared: Arc<Shared>,
    pub(super) key: QueueKey,
    pub(super) queue: String,
    pub(super) source: u128,
    /// How many rows to measure next. MySQL and SQLite read a whole value for its size, so it follows what has fitted.
    look_at: usize,
}

/// Rows that are not stamped yet.
#[derive(Default)]
pub(super) struct Fresh {
    pub(super) ids: Vec<i64>,
    pub(super) parcels: Vec<Parcel>,
    pub(super) newest_ms: i64,
    pub(super) bad: Vec<(i64, Error)>,
}

impl Reader {
    pub(super) fn new(shared: &Arc<Shared>, key: &QueueKey) -> Self {
        let queue = String::from_utf8_lossy(key).trim().to_owned();
        let source = Uuid::new_v5(&shared.seed, key).as_u128();
        Self { shared: Arc::clone(shared), key: key.clone(), queue, source, look_at: FIRST_LOOK }
    }

    /// The first rows, but for those that are being sent.
    pub(super) async fn read(&mut self, except: &[i64]) -> Result<Fresh> {
        let mut fresh = Fresh::default();
        let ids = self.fitting(except, &mut fresh.bad).await?;
        if ids.is_empty() {
            return Ok(fresh);
        }
        for row in self.shared.database.rows(&ids).await? {
            match row.pack(&self.shared.client, &self.queue, self.source) {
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

    /// The ids of as many as fit a batch.
    async fn fitting(&mut self, except: &[i64], bad: &mut Vec<(i64, Error)>) -> Result<Vec<i64>> {
        // After a timeout the next look is a short one.
        let look_at = std::mem::replace(&mut self.look_at, 1);
        let sizes = self.shared.database.first_unsent(&self.key, except, look_at).await?;
        self.look_at = if sizes.len() < look_at { look_at } else { ROWS_AT_ONCE.min(8 * look_at) };
        let (mut ids, mut bytes) = (Vec::new(), 0);
        for (id, size) in sizes {
            if size > LARGEST_ROW {
                bad.push((
                    id,
                    Error::invalid(format!("it has {size} bytes, and no job may have over 64 MiB")),
                ));
            } else if bytes + size <= BYTES_PER_BATCH || ids.is_empty() {
                ids.push(id);
                bytes += size;
            } else {
                self.look_at = ids.len() + 1;
                break;
            }
        }
        Ok(ids)
    }
}
