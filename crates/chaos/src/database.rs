//! The run's two SQLite files: one with the outbox, and one with the inbox and the handlers' effects.
//!
//! The files are separate since a frozen worker may hold the inbox's lock, which in a shared file would keep jobs from
//! being staged.

use std::{path::Path, time::Duration};

use anyhow::Result;
use rillwork_sql::Dialect;
use sqlx::{
    SqlitePool,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

/// A busy machine can stall the holder of a lock for seconds.
const LOCK_WAIT: Duration = Duration::from_secs(20);

/// A trigger that holds a relay between its send and its delete. While `jam` has a row, each delete from the outbox is
/// refused and counted. `RAISE(FAIL)`, unlike `ABORT`, does not undo the counting.
const JAM: &str = "
    CREATE TABLE jam (refusals INTEGER NOT NULL);
    CREATE TRIGGER jammed BEFORE DELETE ON rillwork_outbox WHEN EXISTS (SELECT 1 FROM jam) BEGIN
        UPDATE jam SET refusals = refusals + 1;
        SELECT RAISE(FAIL, 'the outbox is jammed');
    END";
/// The table of effects has no unique constraint, so that only the inbox keeps an effect from being applied twice.
const EFFECTS: &str = "CREATE TABLE effects (job INTEGER NOT NULL, job_group TEXT NOT NULL)";

/// Must come before any worker starts.
pub(crate) async fn create(dir: &Path) -> Result<()> {
    for (pool, own) in [(outbox(dir), JAM), (inbox(dir), EFFECTS)] {
        sqlx::raw_sql(Dialect::Sqlite.schema()).execute(&pool).await?;
        sqlx::raw_sql(own).execute(&pool).await?;
        pool.close().await;
    }
    Ok(())
}

pub(crate) fn outbox(dir: &Path) -> SqlitePool {
    open(&dir.join("outbox.db"))
}

pub(crate) fn inbox(dir: &Path) -> SqlitePool {
    open(&dir.join("inbox.db"))
}

fn open(file: &Path) -> SqlitePool {
    let options = SqliteConnectOptions::new()
        .filename(file)
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        // No need to sync: a run kills processes, but never the machine.
        .synchronous(SqliteSynchronous::Off)
        .busy_timeout(LOCK_WAIT);
    SqlitePoolOptions::new().max_connections(4).connect_lazy_with(options)
}
