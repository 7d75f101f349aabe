//! Enqueue [rillwork]'s jobs inside a SQL transaction, and apply their effects once.
//!
//! A crash between a commit and an enqueue loses the job. So an [`Outbox`] writes the job as a row, in your own
//! transaction, and a `Relay` moves the committed rows to Redis. At the other end, an `Inbox` tells a handler whether
//! its job has changed the database before.
//!
//! ```no_run
//! use rillwork::{Client, Job};
//! use rillwork_sql::{Outbox, Relay};
//!
//! #[derive(serde::Serialize, serde::Deserialize, Job)]
//! struct Welcome {
//!     user: i64,
//! }
//!
//! # async fn example(pool: sqlx::PgPool) -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::builder().connect_lazy()?;
//! tokio::spawn(Relay::new(&client, pool.clone()).run());
//!
//! let outbox = Outbox::new(&client);
//! let mut tx = pool.begin().await?;
//! sqlx::query("INSERT INTO users (id) VALUES (7)").execute(&mut *tx).await?;
//! outbox.stage(&mut tx, Welcome { user: 7 }).await?;
//! tx.commit().await?;
//! outbox.nudge();
//! # Ok(()) }
//! ```
//!
//! Turn on the feature `postgres`, `mysql` or `sqlite` for sqlx. With another driver, run [`Outbox::statement`] and
//! [`InboxStatement`] yourself. [`Dialect::schema`] has the tables.

mod dialect;
mod error;
mod outbox;
mod staged;
mod statement;

pub use crate::{
    dialect::Dialect,
    error::{Error, ErrorKind, Result},
    outbox::Outbox,
    staged::Staged,
    statement::{InboxStatement, Statement},
};

#[cfg(any(feature = "postgres", feature = "mysql", feature = "sqlite"))]
mod driver;
#[cfg(any(feature = "postgres", feature = "mysql", feature = "sqlite"))]
mod inbox;
#[cfg(any(feature = "postgres", feature = "mysql", feature = "sqlite"))]
mod relay;
#[cfg(any(feature = "postgres", feature = "mysql", feature = "sqlite"))]
mod staging;
#[cfg(any(feature = "postgres", feature = "mysql", feature = "sqlite"))]
mod table;

#[cfg(any(feature = "postgres", feature = "mysql", feature = "sqlite"))]
pub use crate::{
    driver::{Database, Transaction},
    inbox::Inbox,
    relay::{Health, Relay},
    table::SetAside,
};
