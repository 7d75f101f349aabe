//! Running a statement in a user's transaction.

use sqlx::{AssertSqlSafe, Connection, pool::PoolConnection};

use super::failure;
use crate::{Dialect, error::Result};

/// A transaction of sqlx, or the connection that has one: `&mut tx` and `&mut *tx` both do. It is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a transaction of sqlx 0.9",
    note = "pass `&mut tx` from `pool.begin()`, and turn on rillwork-sql's feature `postgres`, `mysql` or `sqlite`"
)]
pub trait Transaction: Run {}

/// Not exported, which seals [`Transaction`].
pub trait Run: Send {
    fn dialect(&self) -> Dialect;

    fn is_open(&self) -> bool;

    /// Gives how many rows have changed.
    fn run(
        &mut self,
        sql: String,
        values: &[Value<'_>],
    ) -> impl Future<Output = Result<u64>> + Send;
}

#[derive(Debug, Clone, Copy)]
pub enum Value<'a> {
    Text(&'a str),
    Bytes(&'a [u8]),
}

macro_rules! transactions {
    ($database:ty, $connection:ty, $dialect:expr) => {
        transactions!(@ $connection, $database, $connection, $dialect);
        transactions!(@ PoolConnection<$database>, $database, $connection, $dialect);
        transactions!(@ sqlx::Transaction<'_, $database>, $database, $connection, $dialect);
    };
    (@ $owner:ty, $database:ty, $connection:ty, $dialect:expr) => {
        impl Transaction for $owner {}

        impl Run for $owner {
            fn dialect(&self) -> Dialect {
                $dialect
            }

            fn is_open(&self) -> bool {
                self.is_in_transaction()
            }

            async fn run(&mut self, sql: String, values: &[Value<'_>]) -> Result<u64> {
                // PgBouncer may give the next transaction a server that lacks a prepared statement.
                let mut query = sqlx::query::<$database>(AssertSqlSafe(sql)).persistent(false);
                for value in values {
                    query = match *value {
                        Value::Text(text) => query.bind(text),
                        Value::Bytes(bytes) => query.bind(bytes),
                    };
                }
                let connection: &mut $connection = self;
                let done = query.execute(connection).await.map_err(|error| failure::explain(error, $dialect))?;
                Ok(done.rows_affected())
            }
        }
    };
}

#[cfg(feature = "postgres")]
transactions!(sqlx::Postgres, sqlx::PgConnection, Dialect::Postgres);
#[cfg(feature = "mysql")]
transactions!(sqlx::MySql, sqlx::MySqlConnection, Dialect::MySql);
#[cfg(feature = "sqlite")]
transactions!(sqlx::Sqlite, sqlx::SqliteConnection, Dialect::Sqlite);
