//! The stamps of a batch, which a relay stores before sending it. Whoever resends the batch then uses the same stamps,
//! so Redis can skip the rows that it has.
//!
//! Each queue has one such record. It is replaced only once its rows are deleted, by a compare-and-swap on its token.
//! So even if two relays both believe that they hold the lease, no row gets into two batches.

use rillwork::outbox::{Shard, Stamp};
use serde::{Deserialize, Serialize};

use super::QueueKey;
use crate::{
    Database,
    error::{Error, Result},
};

/// The column `batch`, in JSON.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Stamped {
    /// Random, so that a restored database or a second one cannot repeat a number that Redis has seen.
    pub(crate) source: u128,
    /// The number of the first row. The others follow in their order here.
    pub(crate) first: u64,
    /// The latest `created_at` in the batch. A newer row with one of these ids is a different row, in a table that was
    /// emptied and counts from 1 again.
    pub(crate) newest_ms: i64,
    pub(crate) rows: Vec<(Shard, Vec<i64>)>,
}

impl Stamped {
    pub(crate) fn token(&self) -> String {
        format!("{:032x}-{}", self.source, self.first)
    }

    /// Each row's id and stamp, in the order in which they are sent.
    pub(crate) fn stamps(&self) -> impl Iterator<Item = (i64, Stamp)> {
        let rows = self.rows.iter().flat_map(|(shard, ids)| ids.iter().map(|&id| (id, *shard)));
        rows.zip(0..).map(|((id, shard), n)| {
            (id, Stamp::new(self.source, self.first.saturating_add(n), shard))
        })
    }
}

impl Database {
    /// The queue's last batch, and its token.
    pub(crate) async fn stamped(&self, queue: &QueueKey) -> Result<Option<(String, Stamped)>> {
        let queue = self.dialect().text(queue);
        let rows = self
            .fetch(format!("SELECT token, batch FROM rillwork_outbox_stamps WHERE queue = {queue}"))
            .await?;
        let Some(row) = rows.first() else { return Ok(None) };
        let batch =
            serde_json::from_slice(row.printed(1)?.unwrap_or_default()).map_err(|error| {
                Error::invalid(format!(
                    "its row in rillwork_outbox_stamps is damaged, or from a later release: {error}"
                ))
            })?;
        Ok(Some((row.shown(0)?, batch)))
    }

    /// Replaces the queue's last batch with `next` if its token is still `last`, and says whether it did.
    pub(crate) async fn stamp(
        &self,
        queue: &QueueKey,
        last: Option<&str>,
        next: &Stamped,
    ) -> Result<bool> {
        let dialect = self.dialect();
        let batch =
            serde_json::to_string(next).map_err(|error| Error::invalid(error.to_string()))?;
        let (queue, token, batch) =
            (dialect.text(queue), dialect.text(next.token()), dialect.text(batch));
        let sql = match last.map(|token| dialect.text(token)) {
            Some(last) => format!(
                "UPDATE rillwork_outbox_stamps SET token = {token}, batch = {batch} WHERE queue = {queue} AND token = {last}"
            ),
            None => dialect.insert_if_new(&format!(
                "rillwork_outbox_stamps (queue, token, batch) VALUES ({queue}, {token}, {batch})"
            )),
        };
        Ok(self.execute(sql).await? > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_stays_the_same() -> serde_json::Result<()> {
        let stored = r#"{"source":18446744073709551616,"first":5,"newest_ms":9,"rows":[[null,[3]],[17,[1,4]]]}"#;
        let batch: Stamped = serde_json::from_str(stored)?;
        let [home, later]: [Shard; 2] = serde_json::from_str("[null, 17]")?;
        let wanted = [(3, 5, home), (1, 6, later), (4, 7, later)];
        assert!(
            batch
                .stamps()
                .eq(wanted.map(|(id, number, shard)| (id, Stamp::new(1 << 64, number, shard))))
        );
        assert_eq!(serde_json::to_string(&batch)?, stored);
        Ok(())
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use testbed::fuzz::mutate;

    use super::*;

    proptest! {
        #![proptest_config(testbed::seeded!())]

        #[test]
        fn a_batch_that_is_read_has_a_stamp_for_each_row(seed: u64) {
            let valid = br#"{"source":7,"first":5,"newest_ms":9,"rows":[[null,[3]],[17,[1,4]]]}"#;
            if let Ok(batch) = serde_json::from_slice::<Stamped>(&mutate(valid, seed)) {
                let ids = batch.rows.iter().flat_map(|(_, ids)| ids.iter().copied());
                assert!(batch.stamps().map(|(id, _)| id).eq(ids));
            }
        }
    }
}
