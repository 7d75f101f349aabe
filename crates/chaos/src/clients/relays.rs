//! Keeps two relays on the SQL outbox, and injects faults into the active one for as long as the other faults go on.
//!
//! Each *round* stops the active relay, ends its lease, or both. Every other round first *jams* the outbox, which makes
//! deletes fail, so that the relay is stopped with rows that it has sent and not deleted.

use std::{
    mem,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use fastrand::Rng;
use rillwork::{Client, Confirm};
use rillwork_sql::{Health, Relay};
use sqlx::SqlitePool;
use tokio::{sync::watch, task::JoinHandle, time::sleep};

use super::producer::Forecast;
use crate::{
    database,
    time::{Micros, SECOND},
};

/// How long a jam waits for the relay to send a batch, which in an outage it cannot.
const JAM_AT_MOST: Duration = Duration::from_secs(2);
/// How long a takeover may take when a stopped relay's lease has to run out: the lease, the next relay's wait for it,
/// and some to spare.
const TAKEOVER: Micros = 10 * SECOND;
/// One round in this many lets the stopped relay's lease run out by itself, which stalls the outbox for that long.
const ROUNDS_PER_LAPSE: usize = 12;

pub(crate) struct Site {
    pub(crate) url: String,
    pub(crate) confirm: Confirm,
    pub(crate) dir: PathBuf,
}

struct Running {
    health: Health,
    task: JoinHandle<rillwork_sql::Result<()>>,
}

/// Goes on until the sender of `stop` is dropped. It gives how often a relay was stopped with rows that it had sent and
/// not deleted.
pub(crate) async fn run_and_trouble(
    site: Site,
    mut rng: Rng,
    forecast: Arc<Forecast>,
    mut stop: watch::Receiver<()>,
) -> Result<usize> {
    let (pool, mut relays) = (database::outbox(&site.dir), [site.start()?, site.start()?]);
    let (mut round, mut caught) = (0, 0);
    while forecast.time_left() > 0 {
        sleep(Duration::from_millis(rng.u64(500..1500))).await;
        if !relays.iter().any(|relay| relay.health.is_active()) {
            continue;
        }
        round += 1;
        // Without a jam, a relay would hardly ever be stopped between a send and its delete.
        let began = Instant::now();
        // Every run must have one such stop, even if outages take up most of it.
        let may_wait =
            || began.elapsed() < JAM_AT_MOST || (caught == 0 && stop.has_changed().is_ok());
        let has_sent = round % 2 == 1 && jam(&pool, may_wait).await?;
        // In one round of four the active relay is not stopped. It only loses its lease, and works on beside the relay
        // that gets it.
        if round % 4 != 2 {
            for relay in relays.iter_mut().filter(|relay| relay.health.is_active()) {
                mem::replace(relay, site.start()?).stop().await?;
                caught += usize::from(has_sent);
            }
        }
        sqlx::query("DELETE FROM jam").execute(&pool).await?;
        if round % ROUNDS_PER_LAPSE != 5 || forecast.time_left() < TAKEOVER {
            sqlx::query("UPDATE rillwork_outbox_lease SET until_ms = 0").execute(&pool).await?;
        }
    }
    let _ = stop.changed().await;
    for relay in relays {
        relay.stop().await?;
    }
    Ok(caught)
}

/// Makes deletes from the outbox fail from here on, and says whether a relay tried one while `may_wait` held.
async fn jam(pool: &SqlitePool, may_wait: impl Fn() -> bool) -> Result<bool> {
    sqlx::query("INSERT INTO jam VALUES (0)").execute(pool).await?;
    while may_wait() {
        if sqlx::query_scalar("SELECT refusals > 0 FROM jam").fetch_one(pool).await? {
            return Ok(true);
        }
        sleep(Duration::from_millis(10)).await;
    }
    Ok(false)
}

impl Site {
    /// Starts a relay with connections of its own, as a new process would have.
    fn start(&self) -> Result<Running> {
        let client = Client::builder().url(&self.url).confirm(self.confirm).connect_lazy()?;
        let relay = Relay::new(&client, database::outbox(&self.dir));
        Ok(Running { health: relay.health(), task: tokio::spawn(relay.run()) })
    }
}

impl Running {
    /// Aborts the relay wherever it is, as a crash would, so that it does not hand over its lease.
    async fn stop(self) -> Result<()> {
        self.task.abort();
        match self.task.await {
            Err(error) if error.is_cancelled() => Ok(()),
            outcome => bail!("a relay has ended by itself: {outcome:?}"),
        }
    }
}
