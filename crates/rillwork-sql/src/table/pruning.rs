//! Deleting the inbox's old records.

use crate::{Database, Dialect, error::Result};

const RECORDS_AT_ONCE: u64 = 1000;

impl Database {
    /// Deletes the inbox's records whose time is over, a thousand at a time, and gives their number. An
    /// [`Inbox`](crate::Inbox) that is in use does that each minute, and so does the active relay.
    #[doc(hidden)]
    pub async fn prune_inbox(&self) -> Result<u64> {
        let old = format!(
            "FROM rillwork_inbox WHERE keep_until_ms < {} ORDER BY keep_until_ms LIMIT {RECORDS_AT_ONCE}",
            self.dialect().now_ms()
        );
        let sql = match self.dialect() {
            Dialect::Postgres => {
                format!("DELETE FROM rillwork_inbox WHERE ctid = ANY (ARRAY (SELECT ctid {old}))")
            }
            Dialect::MySql => format!("DELETE {old}"),
            Dialect::Sqlite => {
                format!("DELETE FROM rillwork_inbox WHERE rowid IN (SELECT rowid {old})")
            }
        };
        let mut pruned = 0;
        loop {
            let count = self.execute(sql.clone()).await?;
            pruned += count;
            if count < RECORDS_AT_ONCE {
                return Ok(pruned);
            }
        }
    }
}
