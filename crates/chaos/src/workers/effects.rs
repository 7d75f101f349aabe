//! The *effect* of a job from the SQL outbox: a row that its handler writes to a database. Every run tries to write it,
//! and the inbox must let only one do so in each group.

use std::path::Path;

use anyhow::{Context as _, Result};
use rillwork::{Context, JobResult};
use rillwork_sql::Inbox;
use sqlx::SqlitePool;

use crate::{database, workload::GROUPS};

pub(crate) struct Effects {
    pool: SqlitePool,
    inbox: Inbox,
}

impl Effects {
    pub(super) fn open(dir: &Path) -> Self {
        let pool = database::inbox(dir);
        Self { inbox: Inbox::new(pool.clone()), pool }
    }

    pub(super) async fn apply(&self, job: u32, ctx: &Context) -> JobResult {
        let mut tx = self.pool.begin().await?;
        if self.inbox.record(&mut tx, ctx).await? {
            let insert = sqlx::query("INSERT INTO effects VALUES (?, ?)");
            insert.bind(job).bind(ctx.group()).execute(&mut *tx).await?;
        }
        Ok(tx.commit().await?)
    }
}

/// The job and the group of each effect that was committed.
pub(crate) async fn read(dir: &Path) -> Result<Vec<(u32, usize)>> {
    let select = sqlx::query_as("SELECT job, job_group FROM effects");
    let rows: Vec<(u32, String)> = select.fetch_all(&database::inbox(dir)).await?;
    let index = |group: &str| GROUPS.iter().position(|&name| name == group);
    rows.iter().map(|(job, group)| Ok((*job, index(group).context("an unknown group")?))).collect()
}
