//! Starting, watching and stopping relays.

use std::time::Duration;

use rillwork::Cause;
use rillwork_sql::{Database, Dialect, ErrorKind, Outbox, Relay};
use testbed::{Server, SqlServer, eventually};
use tokio::sync::oneshot;

use crate::support::{Running, Site, Task, Tx, assert_says, client_of, drain, whichever, work_off};

on_each_database!(
    missing_tables_are_an_error_with_the_remedy,
    one_relay_is_active_and_hands_over_when_it_stops,
    unsent_rows_are_counted_while_redis_is_down,
);

async fn missing_tables_are_an_error_with_the_remedy(dialect: Dialect) {
    let site = Site::without_tables(dialect, Server::start());
    let mut tx = site.begin().await;
    let of_staging =
        whichever!(Tx, &mut tx, |tx| site.outbox.stage(tx, Task(1)).await.unwrap_err());
    tx.rollback().await.unwrap();
    for error in [
        of_staging,
        site.relay().run().await.unwrap_err(),
        site.database.count("a").await.unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Schema);
        assert_says(&error, &format!("`rillwork outbox schema {dialect}`"));
    }

    for _ in 0..2 {
        site.database.create_tables().await.unwrap();
    }
    site.pool.run("DROP TABLE rillwork_inbox").await;
    site.drain().await;
    site.pool.run("DROP TABLE rillwork_outbox_stamps").await;
    assert_eq!(site.relay().run().await.unwrap_err().kind(), ErrorKind::Schema);
}

async fn one_relay_is_active_and_hands_over_when_it_stops(dialect: Dialect) {
    let site = Site::new(dialect).await;
    let (first, (stop, stopped)) = (site.relay(), oneshot::channel());
    let health = first.health();
    assert_says(&health.check().unwrap_err(), "has not been run");
    let first = tokio::spawn(first.run_until(stopped));
    eventually("it has reported", async || site.client.outboxes().await.unwrap().len() == 1).await;
    let (holder, second) =
        (site.database.active_relay().await.unwrap(), Running::start(site.relay()));
    eventually("the second stands by", async || {
        second.health.is_ready() && second.health.report().is_some()
    })
    .await;
    assert!(health.is_active() && !second.health.is_active() && holder.is_some());
    assert_eq!(second.health.report().unwrap().name(), "app");

    stop.send(7).unwrap();
    assert_eq!(first.await.unwrap().unwrap(), Ok(7));
    assert_ne!(site.database.active_relay().await.unwrap(), holder);
    assert_says(&health.check().unwrap_err(), "has stopped");
    eventually("the second is active", async || second.health.is_active()).await;
}

async fn unsent_rows_are_counted_while_redis_is_down(dialect: Dialect) {
    let site = Site::new(dialect).await;
    site.redis.kill();
    site.commit((0..3).map(Task)).await;
    site.pool.run("INSERT INTO rillwork_outbox (queue, payload, created_at) VALUES ('task', '3', '2020-01-01 00:00:00')").await;
    let relay = Running::start(site.relay().name("shop"));
    eventually("it has counted", async || relay.health.report().is_some()).await;
    let report = relay.health.report().unwrap();
    assert_eq!((report.name(), report.unsent(), report.set_aside()), ("shop", 4, 0));
    let since_2020 = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() - 1_577_836_800;
    assert!(report.oldest_unsent().unwrap().as_secs().abs_diff(since_2020) < 60);
    assert!(report.findings().iter().map(rillwork::Finding::cause).eq([Cause::OutboxBacklog]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_url_names_the_remedy_and_no_password() {
    let mut cases = vec![
        ("redis://app:s3cret@127.0.0.1/app".to_owned(), ErrorKind::InvalidUrl, "write postgres://"),
        ("app:s3cret@127.0.0.1/app".to_owned(), ErrorKind::InvalidUrl, "write postgres://"),
        (
            "mysql://app:s3cret@127.0.0.1/app?ssl-mode=x".to_owned(),
            ErrorKind::InvalidUrl,
            "wrong option",
        ),
        ("sqlite:/no/such/folder/app.db".to_owned(), ErrorKind::InvalidUrl, "create it"),
    ];
    let (servers, stopped) = ([SqlServer::postgres(), SqlServer::mysql()], SqlServer::postgres());
    stopped.kill();
    cases.push((stopped.url(), ErrorKind::Unavailable, "check that it is running"));
    for server in &servers {
        let wrong_password = server.url().replace(SqlServer::PASSWORD, "s3cret");
        cases.push((wrong_password, ErrorKind::Auth, "check the user, the password"));
        cases.push((server.url() + "2", ErrorKind::InvalidUrl, "check its name"));
    }
    for (url, kind, remedy) in cases {
        let error = Database::connect(&url).await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert_says(&error, remedy);
        let shown = format!("{error} {error:?} {:?}", std::error::Error::source(&error));
        assert!(!shown.contains("s3cret") && !shown.contains(SqlServer::PASSWORD), "{shown}");
    }
    let relay = Relay::new(
        &client_of("redis://127.0.0.1:1"),
        Database::connect(&servers[0].url()).await.unwrap(),
    );
    assert!(!format!("{relay:?}").contains(SqlServer::PASSWORD));
    assert_says(&relay.poll(Duration::ZERO).run().await.unwrap_err(), "1 ms to 1 h");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_database_in_memory_outlives_its_relays_and_a_drain_leaves_a_true_report() {
    let (redis, options) = (Server::start(), sqlx::sqlite::SqlitePoolOptions::new());
    let pool = options.max_connections(1).connect("sqlite::memory:").await.unwrap();
    let (client, database) = (client_of(&redis.url()), Database::from(pool.clone()));
    database.create_tables().await.unwrap();
    for number in 0..20 {
        let mut tx = pool.begin().await.unwrap();
        Outbox::new(&client).stage(&mut tx, Task(number)).await.unwrap();
        tx.commit().await.unwrap();
        let soon = tokio::time::sleep(Duration::from_millis(number.into()) / 4);
        Relay::new(&client, database.clone()).run_until(soon).await.unwrap();
    }
    drain(Relay::new(&client, database)).await;
    assert_eq!(work_off(&client).await, (0..20).collect::<Vec<_>>());
    assert_eq!(client.outboxes().await.unwrap()[0].unsent(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_nudge_wakes_a_relay_that_shares_only_redis() {
    let site = Site::new(Dialect::Sqlite).await;
    let relay = Relay::new(&client_of(&site.redis.url()), site.database.clone());
    let _relay = Running::active(relay.poll(Duration::from_secs(3600))).await;
    let listens =
        async || !site.redis.query::<Vec<String>>(&["PUBSUB", "SHARDCHANNELS"]).is_empty();
    eventually("it listens", listens).await;
    for number in 0..20 {
        site.commit([Task(number)]).await;
        let outbox = site.outbox.clone();
        std::thread::spawn(move || outbox.nudge()).join().unwrap();
    }
    site.rows_become(0).await;
    assert_eq!(site.work_off().await, (0..20).collect::<Vec<_>>());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_relay_outlasts_its_database_and_says_so_meanwhile() {
    let site = Site::new(Dialect::Postgres).await;
    let server = site.server.as_ref().unwrap();
    let relay = Running::active(site.relay()).await;
    server.freeze();
    eventually("it is not ready", async || !relay.health.is_ready()).await;
    assert_says(&relay.health.check().unwrap_err(), "did not answer");

    server.restart();
    site.commit([Task(1)]).await;
    site.rows_become(0).await;
    eventually("it is ready", async || relay.health.is_ready()).await;
}
