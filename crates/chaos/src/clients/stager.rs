//! Stages jobs in SQL transactions, and sees when their rows have left the outbox.

use std::{collections::HashSet, path::Path, time::Duration};

use anyhow::{Context, Result};
use rillwork::{Client, JobId, NewJob};
use rillwork_sql::{Database, Outbox, Staged};
use sqlx::SqlitePool;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::{
    database,
    time::{Micros, SECOND, now},
};

const LOOK_EVERY: Duration = Duration::from_millis(25);
/// How long to wait for rows to leave the outbox. After that they are taken to be stuck, and `rows_left` reports any
/// that stay.
const PATIENCE: Duration = Duration::from_secs(90);

pub(crate) struct Stager {
    pool: SqlitePool,
    outbox: Outbox,
    unsent: watch::Receiver<Unsent>,
}

/// The result of one look at the outbox: when the look began, and the ids of the jobs that were still unsent.
#[derive(Default)]
struct Unsent {
    at: Micros,
    ids: HashSet<String>,
}

impl Stager {
    pub(crate) fn new(client: &Client, dir: &Path) -> Self {
        let (pool, (looks, unsent)) = (database::outbox(dir), watch::channel(Unsent::default()));
        tokio::spawn(keep_looking(pool.clone(), looks));
        Self { pool, outbox: Outbox::new(client), unsent }
    }

    pub(super) async fn transact(&self, jobs: Vec<NewJob>, commits: bool) -> Result<Vec<JobId>> {
        let mut tx = self.pool.begin().await?;
        let staged = self.outbox.stage_all(&mut tx, jobs).await.context("cannot stage jobs")?;
        if commits {
            tx.commit().await?;
        } else {
            tx.rollback().await?;
        }
        self.outbox.nudge();
        Ok(staged.iter().map(Staged::id).collect())
    }

    /// Waits until these jobs' rows have left the outbox, and gives that time. Until then a relay may send them, so
    /// their enqueue counts as in flight. For stuck rows it gives a day from now, since those may be sent at any point
    /// in the rest of the run.
    pub(super) async fn wait_until_sent(&self, ids: &[JobId]) -> Micros {
        let (since, mut unsent) = (now(), self.unsent.clone());
        let ids: HashSet<_> = ids.iter().map(JobId::to_string).collect();
        let sent = unsent.wait_for(|unsent| unsent.at > since && unsent.ids.is_disjoint(&ids));
        let is_sent = timeout(PATIENCE, sent).await.is_ok();
        now() + if is_sent { 0 } else { 24 * 3600 * SECOND }
    }

    /// Describes each row that is still there.
    pub(crate) async fn rows_left(&self) -> Result<Vec<String>> {
        let set_aside = Database::from(self.pool.clone()).set_aside(None, 1000).await?;
        let set_aside = set_aside
            .iter()
            .map(|row| format!("a row for {} is set aside: {}", row.queue(), row.reason()));
        let select = sqlx::query_scalar("SELECT queue FROM rillwork_outbox WHERE NOT set_aside");
        let unsent: Vec<String> = select.fetch_all(&self.pool).await?;
        let unsent = unsent.iter().map(|queue| format!("a row for {queue} is not sent"));
        Ok(set_aside.chain(unsent).collect())
    }
}

/// Polls the outbox, so that one query serves every call of `wait_until_sent`.
async fn keep_looking(pool: SqlitePool, looks: watch::Sender<Unsent>) {
    while !looks.is_closed() {
        let select = sqlx::query_scalar("SELECT job_id FROM rillwork_outbox WHERE NOT set_aside");
        let at = now();
        if let Ok(ids) = select.fetch_all(&pool).await {
            looks.send_replace(Unsent { at, ids: ids.into_iter().collect() });
        }
        sleep(LOOK_EVERY).await;
    }
}
