//! What a relay asks of the database while it has no rows.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sqlx::postgres::PgConnectOptions;
use sqlx::{Connection, PgConnection, PgPool};
use testbed::{SqlProxy, SqlServer};
use tokio::time;

use super::{Stager, beside_relay, execute};
use crate::metric::{Metric, Sample};

/// The setting that [`idle_queries`] needs.
pub(crate) const STATEMENT_LOG: (&str, &str) = ("log_statement", "all");

const START: Duration = Duration::from_secs(2);
/// How long queries are counted: a multiple of each of the relay's periods, and long enough that one query is 1%.
const WINDOW: Duration = Duration::from_secs(20);
/// These mark the window in the server's log.
const OPENS: &str = "SELECT 'the window opens'";
const CLOSES: &str = "SELECT 'the window closes'";
/// The protocol's Sync, with which sqlx's pool checks a connection. The server does not log it.
const PING: &str = "S\0\0\0\x04";

pub(super) async fn measure<S: Stager>(url: &str, database: &str) -> Result<Sample> {
    let options: PgConnectOptions = database.parse()?;
    let mut marker = PgConnection::connect_with(&options).await?;
    let proxy = SqlProxy::start(options.get_port());
    let pool = PgPool::connect_lazy_with(options.port(proxy.port()));
    beside_relay::<S, _>(url, pool, async {
        time::sleep(START).await;
        execute(&mut marker, OPENS).await?;
        let before = proxy.count(PING);
        time::sleep(WINDOW).await;
        let pings = proxy.count(PING) - before;
        execute(&mut marker, CLOSES).await?;

        // The relay must hold the lease, since a relay on standby sends fewer queries.
        let holders = sqlx::query_scalar("SELECT count(*) FROM rillwork_outbox_lease");
        let holders: i64 = holders.fetch_one(&mut marker).await?;
        ensure!(holders == 1, "the relay never took the lease");
        Ok(Sample::from([(Metric::IdlePings, pings as f64 / WINDOW.as_secs_f64())]))
    })
    .await
}

/// The queries per second in the idle trial that has just ended on this server.
pub(crate) fn idle_queries(server: &SqlServer) -> Result<f64> {
    testbed::wait_until("the window's end in the log", || server.log().contains(CLOSES));
    let queries = queries_in_window(&server.log()).context("the log has no window")?;
    Ok(queries as f64 / WINDOW.as_secs_f64())
}

fn queries_in_window(log: &str) -> Option<usize> {
    let (window, _) = log.split_once(OPENS)?.1.split_once(CLOSES)?;
    let logged = window.matches("LOG:  statement: ").chain(window.matches("LOG:  execute "));
    // The last match is the start of the closing mark's own line, so it does not count.
    logged.count().checked_sub(1)
}

#[cfg(test)]
mod tests {
    use super::{CLOSES, OPENS, queries_in_window};

    #[test]
    fn plain_and_prepared_queries_between_the_marks_count() {
        let log = format!(
            "LOG:  statement: SELECT 0\nLOG:  statement: {OPENS}\n\
             LOG:  statement: SELECT 1\nLOG:  checkpoint starting: time\n\
             LOG:  execute sqlx_s_1: SELECT $1\nDETAIL:  parameters: $1 = '2'\n\
             LOG:  statement: {CLOSES}\nLOG:  statement: SELECT 3\n"
        );
        assert_eq!(queries_in_window(&log), Some(2));
        assert_eq!(queries_in_window("LOG:  statement: SELECT 0\n"), None);
    }
}
