//! rillwork-sql on its defaults.

use anyhow::Result;
use harness::{Payload, Stager};
use rillwork::{Client, Job};
use rillwork_sql::{Dialect, Outbox, Relay};
use sqlx::{PgConnection, PgPool};

use crate::one_kind::Mail;

pub(crate) struct MailOutbox(Outbox);

impl Stager for MailOutbox {
    const QUEUE: &str = Mail::KIND;

    fn schema() -> &'static str {
        Dialect::Postgres.schema()
    }

    async fn connect(url: &str) -> Result<Self> {
        Ok(Self(Outbox::new(&Client::connect(url).await?)))
    }

    async fn stage(&self, tx: &mut PgConnection, job: Payload) -> Result<()> {
        self.0.stage(tx, Mail(job)).await?;
        Ok(())
    }

    async fn stage_all(&self, tx: &mut PgConnection, jobs: Vec<Payload>) -> Result<()> {
        self.0.stage_all(tx, jobs.into_iter().map(Mail)).await?;
        Ok(())
    }

    fn nudge(&self) {
        self.0.nudge();
    }

    async fn relay(url: String, pool: PgPool) -> Result<()> {
        Ok(Relay::new(&Client::connect(&url).await?, pool).run().await?)
    }
}
