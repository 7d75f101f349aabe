//! A full outbox table, timed from when the relay or the bare loop connects until the last row is gone.

use std::hint;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use sqlx::{Connection, PgConnection, PgPool, Row};
use tokio::time;

use super::{Stager, beside_relay, execute};
use crate::contender::Queue;
use crate::metric::{Metric, Sample};
use crate::payload::Payload;
use crate::trial::usage;

const FILL_CHUNK: usize = 5_000;
const CHECK_EVERY: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Backlog {
    pub(crate) count: usize,
    pub(crate) rows: Rows,
    pub(crate) mover: Mover,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rows {
    /// Staged from Rust.
    Packed,
    /// A queue and a payload, as any language can insert them.
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mover {
    Relay,
    /// Reads and deletes packed rows, and sends them nowhere.
    BareLoop,
}

impl Backlog {
    pub(super) async fn fill<S: Stager>(
        self,
        url: &str,
        database: &mut PgConnection,
    ) -> Result<()> {
        let stager = S::connect(url).await?;
        for first in (0..self.count).step_by(FILL_CHUNK) {
            let jobs = (first..self.count.min(first + FILL_CHUNK)).map(Payload::new).collect();
            let mut tx = database.begin().await?;
            match self.rows {
                Rows::Packed => stager.stage_all(&mut tx, jobs).await?,
                Rows::Json => insert_json(&mut tx, S::QUEUE, &jobs).await?,
            }
            tx.commit().await?;
        }
        // Autovacuum would do this to a backlog, but at a moment that differs between trials.
        execute(database, "VACUUM ANALYZE rillwork_outbox").await
    }

    pub(super) async fn measure<S: Stager, Q: Queue>(
        self,
        url: &str,
        database: &str,
    ) -> Result<Sample> {
        let mut watcher = PgConnection::connect(database).await?;
        let last = sqlx::query_scalar("SELECT max(id) FROM rillwork_outbox");
        let last: i64 = last.fetch_one(&mut watcher).await?;

        let (client_cpu, start) = (usage::cpu(), Instant::now());
        let read = match self.mover {
            Mover::Relay => {
                let pool = PgPool::connect_lazy(database)?;
                beside_relay::<S, _>(url, pool, deleted(&mut watcher, last)).await?;
                None
            }
            Mover::BareLoop => Some(bare_loop(database).await?),
        };
        let count = self.count as f64;
        let mut sample = Sample::from([
            (Metric::Rate, count / start.elapsed().as_secs_f64()),
            (Metric::ClientCpu, (usage::cpu() - client_cpu) * 1e6 / count),
        ]);
        sample.extend(usage::peak_memory().map(|peak| (Metric::RelayMemory, peak)));

        let left = sqlx::query_scalar("SELECT count(*) FROM rillwork_outbox");
        let left: i64 = left.fetch_one(&mut watcher).await?;
        ensure!(left == 0, "{left} rows are left");
        let moved = match read {
            Some(read) => read,
            None => Q::connect(url, false).await?.unfinished().await?,
        };
        ensure!(moved == self.count, "{} rows became {moved} jobs", self.count);
        Ok(sample)
    }
}

async fn insert_json(tx: &mut PgConnection, queue: &str, jobs: &[Payload]) -> Result<()> {
    let payloads = jobs.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
    let insert = "INSERT INTO rillwork_outbox (queue, payload) SELECT $1, unnest($2::text[])";
    sqlx::query(insert).bind(queue).bind(payloads).execute(tx).await?;
    Ok(())
}

/// Waits until the row `id` is deleted. Asking whether any row is left would scan the deleted ones and slow the relay.
async fn deleted(watcher: &mut PgConnection, id: i64) -> Result<()> {
    loop {
        let row = sqlx::query_scalar("SELECT error FROM rillwork_outbox WHERE id = $1").bind(id);
        let error: Option<Option<String>> = row.fetch_optional(&mut *watcher).await?;
        let Some(error) = error else { return Ok(()) };
        ensure!(error.is_none(), "the last row is set aside: {error:?}");
        time::sleep(CHECK_EVERY).await;
    }
}

/// Reads and deletes every row, and says how many there were. It keeps no cursor, since ids can commit out of order.
async fn bare_loop(database: &str) -> Result<usize> {
    let mut connection = PgConnection::connect(database).await?;
    let mut read = 0;
    loop {
        let mut tx = connection.begin().await?;
        let select = sqlx::query("SELECT id, job FROM rillwork_outbox ORDER BY id LIMIT 1000");
        let rows = select.fetch_all(&mut *tx).await?;
        if rows.is_empty() {
            return Ok(read);
        }
        let mut ids = Vec::<i64>::with_capacity(rows.len());
        for row in &rows {
            ids.push(row.try_get(0)?);
            hint::black_box(row.try_get::<&[u8], _>(1)?);
        }
        let delete = sqlx::query("DELETE FROM rillwork_outbox WHERE id = ANY($1)");
        delete.bind(ids).execute(&mut *tx).await?;
        tx.commit().await?;
        read += rows.len();
    }
}
