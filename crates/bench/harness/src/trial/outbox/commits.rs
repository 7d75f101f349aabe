//! A trickle of transactions, each timed from its start until the handler of its job starts.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use tokio::time::{self, MissedTickBehavior};

use super::{Stager, beside_relay, execute};
use crate::contender::Queue;
use crate::metric::Sample;
use crate::payload::Payload;
use crate::tally::{Behaviour, Tally};
use crate::trial::latency::{CONCURRENCY, WARM_UP, percentiles};
use crate::trial::{acknowledged, beside_worker};

/// Time for the worker to start, and for the relay to take its lease and listen for nudges.
const START: Duration = Duration::from_millis(500);
/// The time between transactions. It shares no factor with the relay's 250 ms poll, so commits fall evenly between
/// polls.
const GAP: Duration = Duration::from_millis(11);
const ORDERS: &str = "CREATE TABLE orders (id BIGINT PRIMARY KEY, customer TEXT NOT NULL)";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Commits {
    pub(crate) count: usize,
    pub(crate) route: Route,
}

/// How a transaction's job gets to Redis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Route {
    /// Enqueued after the commit, with no relay running.
    Direct,
    Nudged,
    Polled,
}

impl Commits {
    pub(super) async fn measure<S: Stager, Q: Queue>(
        self,
        url: &str,
        database: &str,
    ) -> Result<Sample> {
        let total = WARM_UP + self.count;
        let tally = Tally::new(Behaviour::RecordLateness, total);
        let measure = beside_worker(Q::work(url.to_owned(), CONCURRENCY, tally), tally, async {
            let mut queue = Q::connect(url, false).await?;
            self.trickle::<S>(url, database, &mut queue, tally).await?;
            acknowledged(&mut queue, tally, 0).await?;
            let runs = tally.succeeded();
            ensure!(runs == total, "{total} jobs succeeded {runs} times");
            Ok(percentiles(tally))
        });
        if self.route == Route::Direct {
            return measure.await;
        }
        beside_relay::<S, _>(url, PgPool::connect_lazy(database)?, measure).await
    }

    async fn trickle<S: Stager>(
        self,
        url: &str,
        database: &str,
        queue: &mut impl Queue,
        tally: &Tally,
    ) -> Result<()> {
        let (stager, pool) = (S::connect(url).await?, PgPool::connect(database).await?);
        execute(&mut *pool.acquire().await?, ORDERS).await?;
        time::sleep(START).await;
        let mut ticks = time::interval(GAP);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        for id in 0..WARM_UP + self.count {
            let mut job = Payload::new(id);
            ticks.tick().await;
            job.due = tally.now();
            let mut tx = pool.begin().await?;
            let order = sqlx::query("INSERT INTO orders VALUES ($1, 'user@example.com')");
            order.bind(i64::try_from(id)?).execute(&mut *tx).await?;
            if self.route == Route::Direct {
                tx.commit().await?;
                queue.enqueue(job).await?;
            } else {
                stager.stage(&mut tx, job).await?;
                tx.commit().await?;
                if self.route == Route::Nudged {
                    stager.nudge();
                }
            }
        }
        Ok(())
    }
}
