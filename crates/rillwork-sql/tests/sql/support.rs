//! What the tests share.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use rillwork::{Client, Context, IntoNewJob, Job, Worker};
use rillwork_sql::{Database, Dialect, Health, Outbox, Relay, Staged};
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Row};
use tempfile::TempDir;
use testbed::{DEADLINE, Server, SqlServer, eventually};
use tokio::{task::JoinHandle, time::timeout};

pub(crate) const QUEUE: &str = "task";
pub(crate) const GROUP: &str = "workers";
pub(crate) const POLL: Duration = Duration::from_millis(20);

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "task")]
pub(crate) struct Task(pub(crate) u32);

#[derive(Clone)]
pub(crate) enum Pool {
    Postgres(sqlx::PgPool),
    MySql(sqlx::MySqlPool),
    Sqlite(sqlx::SqlitePool),
}

pub(crate) enum Tx {
    Postgres(sqlx::Transaction<'static, sqlx::Postgres>),
    MySql(sqlx::Transaction<'static, sqlx::MySql>),
    Sqlite(sqlx::Transaction<'static, sqlx::Sqlite>),
}

/// Evaluates the same code for whichever database a [`Pool`] or a [`Tx`] has.
macro_rules! whichever {
    ($type:ident, $value:expr, |$inner:pat_param| $work:expr) => {
        match $value {
            $type::Postgres($inner) => $work,
            $type::MySql($inner) => $work,
            $type::Sqlite($inner) => $work,
        }
    };
}
pub(crate) use whichever;

impl Pool {
    pub(crate) fn at(dialect: Dialect, url: &str) -> Self {
        match dialect {
            Dialect::Postgres => Self::Postgres(sqlx::Pool::connect_lazy(url).unwrap()),
            Dialect::MySql => Self::MySql(sqlx::Pool::connect_lazy(url).unwrap()),
            _ => {
                let options: sqlx::sqlite::SqliteConnectOptions = url.parse().unwrap();
                let options = options
                    .journal_mode(sqlx::sqlite::SqliteJournalMode::Wal)
                    .busy_timeout(DEADLINE);
                Self::Sqlite(sqlx::Pool::connect_lazy_with(options))
            }
        }
    }

    pub(crate) fn database(&self) -> Database {
        whichever!(Self, self.clone(), |pool| pool.into())
    }

    pub(crate) async fn begin(&self) -> sqlx::Result<Tx> {
        Ok(match self {
            Self::Postgres(pool) => Tx::Postgres(pool.begin().await?),
            Self::MySql(pool) => Tx::MySql(pool.begin().await?),
            Self::Sqlite(pool) => Tx::Sqlite(pool.begin_with("BEGIN IMMEDIATE").await?),
        })
    }

    pub(crate) async fn run(&self, sql: &str) {
        let query = sqlx::raw_sql(AssertSqlSafe(sql));
        whichever!(Self, self, |pool| drop(query.execute(pool).await.expect(sql)));
    }

    pub(crate) async fn numbers(&self, sql: &str) -> Vec<i64> {
        let query = sqlx::raw_sql(AssertSqlSafe(sql));
        whichever!(Self, self, |pool| query
            .fetch_all(pool)
            .await
            .expect(sql)
            .iter()
            .map(|row| row.get(0))
            .collect())
    }
}

impl Tx {
    pub(crate) async fn stage<J: IntoNewJob>(
        &mut self,
        outbox: &Outbox,
        job: J,
    ) -> Staged<J::Output> {
        whichever!(Self, self, |tx| outbox.stage(tx, job).await.unwrap())
    }

    pub(crate) async fn run(&mut self, sql: &str) -> sqlx::Result<()> {
        let query = sqlx::raw_sql(AssertSqlSafe(sql));
        whichever!(Self, self, |tx| query.execute(&mut **tx).await.map(drop))
    }

    pub(crate) async fn commit(self) -> sqlx::Result<()> {
        whichever!(Self, self, |tx| tx.commit().await)
    }

    pub(crate) async fn rollback(self) -> sqlx::Result<()> {
        whichever!(Self, self, |tx| tx.rollback().await)
    }
}

/// A database with the tables, and a Redis.
pub(crate) struct Site {
    pub(crate) dialect: Dialect,
    pub(crate) pool: Pool,
    pub(crate) database: Database,
    pub(crate) url: String,
    pub(crate) client: Client,
    pub(crate) outbox: Outbox,
    pub(crate) redis: Server,
    /// SQLite has none.
    pub(crate) server: Option<SqlServer>,
    _dir: TempDir,
}

impl Site {
    pub(crate) async fn new(dialect: Dialect) -> Self {
        Self::on(dialect, Server::start()).await
    }

    pub(crate) async fn on(dialect: Dialect, redis: Server) -> Self {
        let site = Self::without_tables(dialect, redis);
        site.database.create_tables().await.unwrap();
        site
    }

    pub(crate) fn without_tables(dialect: Dialect, redis: Server) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let server = match dialect {
            Dialect::Postgres => Some(SqlServer::postgres()),
            Dialect::MySql => Some(SqlServer::mysql()),
            _ => None,
        };
        let url = server.as_ref().map_or_else(
            || format!("sqlite:{}/app?mode=rwc", dir.path().display()),
            SqlServer::url,
        );
        let (pool, client) = (Pool::at(dialect, &url), client_of(&redis.url()));
        let (database, outbox) = (pool.database(), Outbox::new(&client));
        Self { dialect, pool, database, url, client, outbox, redis, server, _dir: dir }
    }

    pub(crate) async fn begin(&self) -> Tx {
        self.pool.begin().await.unwrap()
    }

    pub(crate) async fn commit<J: IntoNewJob>(
        &self,
        jobs: impl IntoIterator<Item = J>,
    ) -> Vec<Staged<J::Output>> {
        let mut tx = self.begin().await;
        let staged = whichever!(Tx, &mut tx, |tx| self.outbox.stage_all(tx, jobs).await.unwrap());
        tx.commit().await.unwrap();
        staged
    }

    pub(crate) fn relay(&self) -> Relay {
        Relay::new(&self.client, self.database.clone()).poll(POLL)
    }

    pub(crate) async fn drain(&self) {
        drain(self.relay()).await;
    }

    pub(crate) async fn rows(&self) -> i64 {
        self.pool.numbers("SELECT count(*) FROM rillwork_outbox").await[0]
    }

    pub(crate) async fn rows_become(&self, wanted: i64) {
        eventually(&format!("the outbox has {wanted} rows"), async || self.rows().await == wanted)
            .await;
    }

    /// Lets the next relay start at once.
    pub(crate) async fn end_lease(&self) {
        self.pool.run("UPDATE rillwork_outbox_lease SET until_ms = 0").await;
    }

    pub(crate) async fn work_off(&self) -> Vec<u32> {
        work_off(&self.client).await
    }
}

pub(crate) fn client_of(url: &str) -> Client {
    Client::builder().url(url).connect_lazy().unwrap()
}

pub(crate) async fn drain(relay: Relay) {
    let health = relay.health();
    let drained = timeout(DEADLINE, relay.drain()).await;
    drained.unwrap_or_else(|_| panic!("the relay did not end: {health:?}")).unwrap();
}

pub(crate) fn worker(client: &Client) -> Worker {
    Worker::new(GROUP).client(client.clone())
}

pub(crate) async fn run_dry(worker: Worker) {
    timeout(DEADLINE, worker.drain()).await.expect("the worker did not end").unwrap();
}

/// Runs the ready [`Task`]s, and gives their numbers in order.
pub(crate) async fn work_off(client: &Client) -> Vec<u32> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = Arc::clone(&seen);
    let handler = move |Task(number), _: Context| {
        record.lock().unwrap().push(number);
        async { Ok(()) }
    };
    run_dry(worker(client).concurrency(1).register(handler)).await;
    seen.lock().unwrap().clone()
}

/// A relay that ends without a word when this is dropped.
pub(crate) struct Running {
    pub(crate) health: Health,
    task: JoinHandle<rillwork_sql::Result<()>>,
}

impl Running {
    pub(crate) fn start(relay: Relay) -> Self {
        Self { health: relay.health(), task: tokio::spawn(relay.run()) }
    }

    pub(crate) async fn active(relay: Relay) -> Self {
        let running = Self::start(relay);
        eventually("the relay is active", async || running.health.is_active()).await;
        running
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[track_caller]
pub(crate) fn assert_says(text: &impl ToString, words: &str) {
    assert!(text.to_string().contains(words), "no {words:?} in {:?}", text.to_string());
}
