//! An order and its job in one transaction, and a handler whose effect happens once.
//!
//! It uses SQLite, so it needs no other server. With PostgreSQL or MySQL only the pool is another.

use std::error::Error;

use rillwork::{Client, Context, Handler, Job, JobResult, Worker, async_trait};
use rillwork_sql::{Database, Inbox, Outbox, Relay};
use serde::{Deserialize, Serialize};
use sqlx::{
    SqlitePool,
    sqlite::{SqliteConnectOptions, SqliteJournalMode},
};

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "award_points", backoff = "100ms")]
struct AwardPoints {
    order: i64,
}

struct Loyalty {
    pool: SqlitePool,
    inbox: Inbox,
}

#[async_trait]
impl Handler<AwardPoints> for Loyalty {
    async fn handle(&self, job: AwardPoints, ctx: Context) -> JobResult {
        let mut tx = self.pool.begin().await?;
        let is_new = self.inbox.record(&mut tx, &ctx).await?;
        if is_new {
            let award = sqlx::query("UPDATE orders SET points = points + 10 WHERE id = ?");
            award.bind(job.order).execute(&mut *tx).await?;
        }
        tx.commit().await?;
        let outcome = if is_new { "awarded" } else { "already awarded" };
        println!("order {}, attempt {}: {outcome}", job.order, ctx.attempt());
        // Failing after the commit repeats the job, just as a crash here would.
        if ctx.attempt() == 1 { Err("the worker is cut off".into()) } else { Ok(()) }
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let dir = tempfile::tempdir()?;
    let file =
        SqliteConnectOptions::new().filename(dir.path().join("shop.db")).create_if_missing(true);
    let pool = SqlitePool::connect_with(file.journal_mode(SqliteJournalMode::Wal)).await?;
    sqlx::query("CREATE TABLE orders (id INTEGER PRIMARY KEY, points INTEGER DEFAULT 0)")
        .execute(&pool)
        .await?;
    Database::from(pool.clone()).create_tables().await?;

    let client = Client::from_env().await?;
    let outbox = Outbox::new(&client);
    for (order, is_paid) in [(1, true), (2, false)] {
        let mut tx = pool.begin().await?;
        sqlx::query("INSERT INTO orders (id) VALUES (?)").bind(order).execute(&mut *tx).await?;
        outbox.stage(&mut tx, AwardPoints { order }).await?;
        if is_paid {
            tx.commit().await?;
            println!("order {order} is committed, with its job");
        } else {
            tx.rollback().await?;
            println!("order {order} is rolled back, with its job");
        }
    }

    // A service would keep both running: `relay.run_until(worker.run())`.
    Relay::new(&client, pool.clone()).drain().await?;
    let loyalty = Loyalty { pool: pool.clone(), inbox: Inbox::new(pool.clone()) };
    Worker::new("loyalty").client(client).register(loyalty).drain().await?;

    let points: i64 = sqlx::query_scalar("SELECT sum(points) FROM orders").fetch_one(&pool).await?;
    println!("points: {points}");
    Ok(())
}
