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
use crate::{
    Database, Dialect,
    error::{Error, Result},
};

/// How many rows one statement changes.
pub(crate) const ROWS_AT_ONCE: usize = 1000;

impl Database {
    /// Creates whichever tables are missing, for a program that has no migrations. See
    /// [`Dialect::schema`](crate::Dialect::schema).
    pub async fn create_tables(&self) -> Result<()> {
        self.execute(self.dialect().schema().to_owned()).await.map(drop)
    }

    /// Fails unless the relay can read and write what it needs.
    pub(crate) async fn check_tables(&self) -> Result<()> {
        self.rows(&[0]).await?;
        self.stamped(&QueueKey::default()).await?;
        self.active_relay().await?;
        for change in [
            "DELETE FROM rillwork_outbox",
            "UPDATE rillwork_outbox_lease SET id = 1",
            "UPDATE rillwork_outbox_stamps SET token = ''",
        ] {
            self.execute(format!("{change} WHERE FALSE")).await?;
        }
        if self.dialect() == Dialect::MySql
            && self.fetch("SELECT 1 FROM DUAL WHERE @@autocommit".to_owned()).await?.is_empty()
        {
            let message = "the pool's connections have autocommit off, so the relay's writes would be undone; \
                           give it a pool of its own, from `Database::connect`";
            return Err(Error::invalid(message));
        }
        Ok(())
    }
}
