//! Jobs that reach Redis through a table in PostgreSQL.

mod backlog;
mod commits;
mod idle;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use sqlx::{Connection, PgConnection, PgPool};

pub(crate) use self::backlog::{Backlog, Mover, Rows};
pub(crate) use self::commits::{Commits, Route};
pub(crate) use self::idle::{STATEMENT_LOG, idle_queries};
use super::{Order, Stage, Trial};
use crate::contender::Queue;
use crate::metric::Sample;
use crate::payload::Payload;

/// A producer that writes jobs into transactions, and its relay.
pub trait Stager: Sized + Send + Sync + 'static {
    /// The queue of its jobs, for rows that are inserted with plain SQL.
    const QUEUE: &str;

    /// The statements that create its tables.
    fn schema() -> &'static str;

    /// Connects to Redis at `url`.
    fn connect(url: &str) -> impl Future<Output = Result<Self>> + Send;

    /// Adds a job to the transaction.
    fn stage(&self, tx: &mut PgConnection, job: Payload)
    -> impl Future<Output = Result<()>> + Send;

    /// Adds jobs through the bulk call.
    fn stage_all(
        &self,
        tx: &mut PgConnection,
        jobs: Vec<Payload>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Tells the relay to look for new rows at once.
    fn nudge(&self);

    /// Runs a relay on connections of its own to Redis, until it fails or the process ends.
    fn relay(url: String, pool: PgPool) -> impl Future<Output = Result<()>> + Send + 'static;
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outbox {
    Backlog(Backlog),
    Commits(Commits),
    Idle,
}

/// rillwork's outbox, which the release does not have.
#[derive(Clone, Copy, Debug)]
pub struct OutboxTrials(pub(super) fn(Outbox, Order) -> Trial);

impl OutboxTrials {
    /// The trials of this implementation, whose jobs are those of `Q`.
    pub fn of<S: Stager, Q: Queue>() -> Self {
        Self(|outbox, order| Box::pin(outbox.perform::<S, Q>(order)))
    }
}

impl Outbox {
    async fn perform<S: Stager, Q: Queue>(self, order: Order) -> Result<Sample> {
        let (url, database) = (&order.url, order.database_url.as_deref().context("no database")?);
        match (self, order.stage) {
            (_, Stage::Fill) => {
                let mut connection = PgConnection::connect(database).await?;
                execute(&mut connection, S::schema()).await?;
                if let Self::Backlog(backlog) = self {
                    backlog.fill::<S>(url, &mut connection).await?;
                }
                Ok(Sample::new())
            }
            (Self::Backlog(backlog), Stage::Measure) => {
                backlog.measure::<S, Q>(url, database).await
            }
            (Self::Commits(commits), Stage::Measure) => {
                commits.measure::<S, Q>(url, database).await
            }
            (Self::Idle, Stage::Measure) => idle::measure::<S>(url, database).await,
        }
    }
}

async fn execute(connection: &mut PgConnection, sql: &'static str) -> Result<()> {
    sqlx::Executor::execute(connection, sql).await?;
    Ok(())
}

/// Runs `measure` beside a relay, and fails if the relay stops.
async fn beside_relay<S: Stager, T>(
    url: &str,
    pool: PgPool,
    measure: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        measured = measure => measured,
        ended = tokio::spawn(S::relay(url.to_owned(), pool)) => {
            ended?.context("the relay failed")?;
            bail!("the relay stopped by itself");
        }
    }
}
