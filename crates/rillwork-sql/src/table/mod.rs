//! The SQL for the tables in `schema/`, other than the two INSERTs of `statement.rs`.

mod counts;
mod fragments;
mod lease;
mod pruning;
mod row;
mod set_aside;
mod stamps;
mod unsent;

pub use self::set_aside::SetAside;
pub(crate) use self::{lease::LEASE, row::OutboxRow, stamps::Stamped, unsent::QueueKey};
use crate::{Database, error::Result};

/// How many rows one statement reads or changes.
const ROWS_AT_ONCE: usize = 1000;

impl Database {
    /// Creates whichever tables are missing, for a program that has no migrations. See
    /// [`Dialect::schema`](crate::Dialect::schema).
    pub async fn create_tables(&self) -> Result<()> {
        self.execute(self.dialect().schema().to_owned()).await.map(drop)
    }

    /// Fails unless the relay can read what it needs.
    pub(crate) async fn check_tables(&self) -> Result<()> {
        self.rows(&[0]).await?;
        self.stamped(&QueueKey::default()).await?;
        self.active_relay().await.map(drop)
    }
}
