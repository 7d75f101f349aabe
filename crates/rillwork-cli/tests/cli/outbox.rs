//! `rillwork outbox`, with relays as processes.

use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use rillwork::NewJob;
use rillwork_sql::{Database, Outbox};
use serde_json::json;
use sqlx::{AssertSqlSafe, PgPool};
use testbed::{Process, Signal, SqlServer, eventually, eventually_within, redis::Value};
use tokio::time::sleep;

use crate::support::{
    Mail, NOT_FOUND, PROBLEMS, REFUSED, Ran, SET_ASIDE, Site, UNREACHABLE, USAGE, assert_has,
    column, without_redis,
};

async fn run_sql(pool: &PgPool, sql: &str) {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(pool).await.unwrap();
}

/// With the tables that the command prints.
async fn database() -> (SqlServer, PgPool) {
    let server = SqlServer::postgres();
    let pool = PgPool::connect(&server.url()).await.unwrap();
    run_sql(&pool, &without_redis("outbox schema PostgreSQL").ok().stdout).await;
    (server, pool)
}

fn relay(site: &Site, server: &SqlServer) -> Process {
    Process::spawn(site.command("outbox relay --poll 20ms").env("DATABASE_URL", server.url()))
}

async fn rows(pool: &PgPool) -> i64 {
    sqlx::query_scalar("SELECT count(*) FROM rillwork_outbox").fetch_one(pool).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_are_relayed_and_bad_ones_are_listed_retried_and_discarded() {
    let (site, (server, pool)) = (Site::new().await, database().await);
    let at = format!("--database {}", server.url());
    let rows = r#"('mail', '{"to": "ada"}'), ('mail', 'oops'), (E'\x1b[2J', '1'), ('mail', '{')"#;
    run_sql(&pool, &format!("INSERT INTO rillwork_outbox (queue, payload) VALUES {rows}")).await;
    let status = without_redis(&format!("outbox status --json {at}")).ok().json();
    assert_has(
        &status[0],
        &json!({ "outbox": "app", "unsent": 4, "set_aside": 0, "active_relay": "none" }),
    );

    site.run(&format!("outbox relay --drain {at}")).fails(SET_ASIDE, "`rillwork outbox list`");
    assert_eq!(site.work_off().await, [json!({ "to": "ada" })]);
    let listed = without_redis(&format!("outbox list -n 2 {at}"));
    listed.fails(0, "--after 3").prints("the payload is not JSON");
    assert!(!listed.stdout.contains('\x1b'));

    run_sql(&pool, "UPDATE rillwork_outbox SET payload = '7' WHERE id = 2").await;
    without_redis(&format!("outbox retry --all {at}")).ok().prints("3 rows");
    site.run(&format!("outbox relay --drain {at}")).fails(SET_ASIDE, "");
    assert_eq!(site.work_off().await, [json!(7)]);
    assert_eq!(column(&site.json(&format!("outbox list {at}")), "id"), json!([3, 4]));

    without_redis(&format!("outbox discard 3 {at}")).fails(REFUSED, "--yes");
    without_redis(&format!("outbox discard 2,3 4 --yes {at}"))
        .fails(NOT_FOUND, "1 of the ids")
        .prints("Deleted 2 rows");
    site.run(&format!("outbox relay --drain {at}")).ok();
}

#[tokio::test(flavor = "multi_thread")]
async fn doctor_shows_rows_that_wait_or_are_set_aside_and_a_silent_relay() {
    let (site, (server, pool)) = (Site::new().await, database().await);
    let doctor = |words: &str| site.run(&format!("doctor --ignore no-worker,persistence {words}"));
    let rows = "('mail', '1', now() - interval '5 minutes'), ('mail', 'oops', now())";
    run_sql(
        &pool,
        &format!("INSERT INTO rillwork_outbox (queue, payload, created_at) VALUES {rows}"),
    )
    .await;
    doctor("").ok();
    let counted = doctor(&format!("--database {}", server.url()));
    counted
        .fails(PROBLEMS, "1 problem")
        .prints("outbox-backlog: outbox app")
        .prints("2 unsent rows, and the oldest has waited 5m");

    let running = relay(&site, &server);
    // A count can fall between setting the bad row aside and sending the good one.
    eventually("it has reported on both rows", async || {
        let status = site.json("outbox status");
        status[0]["set_aside"] == 1 && status[0]["unsent"] == 0
    })
    .await;
    doctor("").fails(PROBLEMS, "1 problem").prints("rows-set-aside: outbox app");
    running.signal(Signal::Term);
    assert!(running.wait().success() && running.stderr().contains("is now the active one"));

    site.server.run(&["HSET", "rill:outboxes", "app", r#"1000 {"unsent": 3}"#]);
    doctor("").fails(PROBLEMS, "1 problem").prints("no-relay: outbox app").prints("3 unsent rows");
    site.run("outbox forget app").ok();
    site.run("outbox forget app").fails(NOT_FOUND, "no report");
    doctor("").ok();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_database_is_an_error_with_the_remedy_and_no_password() {
    let (site, server) = (Site::new().await, SqlServer::postgres());
    let url = server.url();
    let cases = [
        (format!("outbox relay --database {url}"), NOT_FOUND, "`rillwork outbox schema postgres`"),
        (format!("outbox relay --database {url}x"), USAGE, "check its name"),
        (
            format!("outbox list --database {}", url.replace("app:", "who:")),
            UNREACHABLE,
            "check the user",
        ),
        (
            format!("doctor --database {}", url.replace("postgres:", "redis:")),
            USAGE,
            "write postgres://",
        ),
        (format!("outbox relay {url}"), USAGE, "unexpected argument"),
        (format!("outbox schema {url}"), USAGE, "postgres, mysql"),
    ];
    for (words, code, remedy) in cases {
        let ran = Ran::of(site.command(&words).env_remove("DATABASE_URL"));
        assert!(!format!("{:?}", ran.fails(code, remedy)).contains(SqlServer::PASSWORD), "{ran:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn another_relay_takes_over_from_one_that_is_frozen() {
    let (site, (server, pool)) = (Site::new().await, database().await);
    let (first, database) = (relay(&site, &server), Database::from(pool.clone()));
    eventually("the first is active", async || database.active_relay().await.unwrap().is_some())
        .await;
    let _second = relay(&site, &server);
    first.signal(Signal::Stop);
    let left =
        "SELECT until_ms - (date_part('epoch', now()) * 1000)::bigint FROM rillwork_outbox_lease";
    assert!(sqlx::query_scalar::<_, i64>(left).fetch_one(&pool).await.unwrap() <= 6100);

    run_sql(&pool, "INSERT INTO rillwork_outbox (queue, payload) VALUES ('mail', '1')").await;
    eventually("the second has sent the row", async || rows(&pool).await == 0).await;
    first.signal(Signal::Cont);
    eventually("the first stands by", async || first.stderr().contains("has lost its lease")).await;
    assert_eq!(site.work_off().await, [json!(1)]);
}

const WRITERS: u64 = 8;
const ROWS_EACH: u64 = 12_500;

/// Stages a writer's numbers under its key, and gives those that it has committed. Its transactions linger for different
/// times, so that they commit out of the order of their ids.
async fn write(pool: &PgPool, outbox: &Outbox, writer: u64) -> Vec<u64> {
    let mut committed = Vec::new();
    for (round, first) in (0..).zip((writer * ROWS_EACH..(writer + 1) * ROWS_EACH).step_by(100)) {
        let mut tx = pool.begin().await.unwrap();
        if round % 2 == 0 {
            let jobs = (first..first + 100)
                .map(|number| NewJob::new(Mail(number.into())).key(writer.to_string()));
            outbox.stage_all(&mut tx, jobs).await.unwrap();
        } else {
            let rows = format!(
                "SELECT 'mail', n, '{writer}' FROM generate_series({first}, {first} + 99) n"
            );
            let sql = format!("INSERT INTO rillwork_outbox (queue, payload, job_key) {rows}");
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut *tx).await.unwrap();
        }
        sleep(Duration::from_millis((round * 7 + writer * 13) % 60)).await;
        if (round + writer).is_multiple_of(7) {
            tx.rollback().await.unwrap();
        } else {
            tx.commit().await.unwrap();
            committed.extend(first..first + 100);
        }
    }
    committed
}

#[tokio::test(flavor = "multi_thread")]
async fn of_100_000_rows_exactly_the_committed_ones_become_jobs_while_relays_are_killed_and_frozen()
{
    let (site, (server, pool)) = (Site::new().await, database().await);
    let (outbox, arrived) =
        (Outbox::new(&site.client), || site.server.query::<u64>(&["XLEN", "rill:{mail}:stream"]));
    let faults = async {
        let (mut active, mut frozen, mut interruptions) =
            (relay(&site, &server), None::<Process>, 0);
        while arrived() < 75_000 {
            // Redis has just taken a batch, whose rows are about to be deleted.
            let (before, began) = (arrived(), Instant::now());
            while arrived() < before + 2000 {
                assert!(
                    began.elapsed() < testbed::DEADLINE,
                    "no relay is sending: {}",
                    active.output()
                );
                sleep(Duration::from_millis(1)).await;
            }
            interruptions += 1;
            active.signal(if interruptions % 3 == 0 { Signal::Stop } else { Signal::Kill });
            // This spares the wait for the lease, and lets a relay that thaws believe that it is still active.
            run_sql(&pool, "UPDATE rillwork_outbox_lease SET is_offered = TRUE").await;
            let stopped = std::mem::replace(&mut active, relay(&site, &server));
            match interruptions % 3 {
                0 => frozen = Some(stopped),
                1 => frozen.iter().for_each(|relay| relay.signal(Signal::Cont)),
                _ => {}
            }
        }
        assert!(interruptions >= 10, "only {interruptions} relays were stopped");
        active
    };
    let (_relay, committed) =
        tokio::join!(faults, join_all((0..WRITERS).map(|writer| write(&pool, &outbox, writer))));
    eventually_within("all rows are sent", 2 * testbed::DEADLINE, async || rows(&pool).await == 0)
        .await;

    let entries: Vec<(Value, (String, Vec<u8>))> =
        site.server.query(&["XRANGE", "rill:{mail}:stream", "-", "+"]);
    let (mut by_writer, mut ids) = (HashMap::<u64, Vec<u64>>::new(), BTreeSet::new());
    for (_, (_, job)) in &entries {
        // The header has 28 bytes, and 4 for the key.
        let number = match &job[32..] {
            text if job[3] & 3 == 2 => str::from_utf8(text).unwrap().parse().unwrap(),
            [small] => u64::from(*small),
            wide => wide[1..].iter().fold(0, |number, &byte| number << 8 | u64::from(byte)),
        };
        by_writer.entry(number / ROWS_EACH).or_default().push(number);
        ids.insert(&job[4..20]);
    }
    for (writer, committed) in (0..).zip(committed) {
        assert!(
            by_writer[&writer] == committed,
            "writer {writer}: {} of {}",
            by_writer[&writer].len(),
            committed.len()
        );
    }
    assert_eq!(ids.len(), entries.len());
}
