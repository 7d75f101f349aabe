//! One fault at a time, at the worst moment for it.

use std::time::Duration;

use rillwork::{Client, NewJob};
use rillwork_sql::{Dialect, Relay};
use testbed::{Fault, FaultHandle, Proxy, SqlProxy, eventually, eventually_within};

use crate::support::{POLL, Pool, Running, Site, Task, assert_says, client_of};

on_each_database!(
    a_successor_resends_what_redis_has_taken_and_no_job_doubles,
    a_relay_that_wakes_after_its_successor_adds_nothing,
    an_emptied_table_whose_ids_start_again_loses_no_row,
    nor_does_one_that_is_emptied_while_a_batch_is_on_its_way,
);

/// Rows from Rust and rows of JSON, whose ids the relay makes.
async fn commit_both_sorts(site: &Site) {
    site.commit((0..3).map(Task)).await;
    site.pool
        .run("INSERT INTO rillwork_outbox (queue, payload) VALUES ('task', '3'), ('task', '4')")
        .await;
}

/// Starts a relay whose first delivery meets this fault.
async fn relay_with(site: &Site, fault: Fault) -> (Running, Proxy, FaultHandle) {
    let proxy = Proxy::start(site.redis.port());
    // The script has to be loaded, or the fault would meet a call that does nothing.
    site.commit([NewJob::json("first", "first", "1").unwrap()]).await;
    site.drain().await;
    let fault = proxy.fail_on(fault, |request| request.contains("2592000000"));
    commit_both_sorts(site).await;
    let relay =
        Running::start(Relay::new(&client_of(&proxy.url()), site.database.clone()).poll(POLL));
    eventually("the fault has come", async || fault.fired()).await;
    (relay, proxy, fault)
}

async fn a_successor_resends_what_redis_has_taken_and_no_job_doubles(dialect: Dialect) {
    let site = Site::new(dialect).await;
    let (relay, _proxy, held) = relay_with(&site, Fault::Hold).await;
    drop(relay);
    held.release();
    eventually("Redis has the jobs", async || {
        site.redis.query::<u32>(&["XLEN", "rill:{task}:stream"]) == 5
    })
    .await;
    assert_eq!(site.rows().await, 5);

    site.commit([Task(5)]).await;
    site.end_lease().await;
    site.drain().await;
    assert_eq!(site.work_off().await, [0, 1, 2, 3, 4, 5]);
}

async fn a_relay_that_wakes_after_its_successor_adds_nothing(dialect: Dialect) {
    let site = Site::new(dialect).await;
    let (old, _proxy, held) = relay_with(&site, Fault::Hold).await;
    let new = Running::start(site.relay());
    eventually("the other has taken over", async || {
        site.end_lease().await;
        new.health.is_active() && site.rows().await == 0
    })
    .await;

    site.commit((5..1200).map(Task)).await;
    held.release();
    site.rows_become(0).await;
    eventually("only one is active", async || old.health.is_active() != new.health.is_active())
        .await;
    assert_eq!(site.work_off().await, (0..1200).collect::<Vec<_>>());
}

async fn an_emptied_table_whose_ids_start_again_loses_no_row(dialect: Dialect) {
    let site = Site::new(dialect).await;
    site.commit([Task(1)]).await;
    site.drain().await;
    site.pool.run("DROP TABLE rillwork_outbox").await;
    site.database.create_tables().await.unwrap();
    site.commit([Task(2)]).await;
    site.drain().await;
    assert_eq!(site.work_off().await, [1, 2]);
}

async fn nor_does_one_that_is_emptied_while_a_batch_is_on_its_way(dialect: Dialect) {
    let site = Site::new(dialect).await;
    let (_relay, _proxy, held) = relay_with(&site, Fault::Hold).await;
    site.pool.run("DROP TABLE rillwork_outbox").await;
    site.database.create_tables().await.unwrap();
    site.commit((10..20).map(Task)).await;
    held.release();
    site.rows_become(0).await;
    let mut numbers = site.work_off().await;
    numbers.sort_unstable();
    assert_eq!(numbers, (0..5).chain(10..20).collect::<Vec<_>>());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_reply_from_redis_doubles_no_job() {
    let site = Site::new(Dialect::Sqlite).await;
    let _relay = relay_with(&site, Fault::DropReply).await;
    site.rows_become(0).await;
    assert_eq!(site.work_off().await, [0, 1, 2, 3, 4]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_reply_from_the_database_doubles_no_job() {
    for dialect in [Dialect::Postgres, Dialect::MySql] {
        let site = Site::new(dialect).await;
        let server = site.server.as_ref().unwrap();
        let proxy = SqlProxy::start(server.port());
        let database = Pool::at(dialect, &server.url_at(proxy.port())).database();
        let _relay = Running::start(Relay::new(&site.client, database).poll(POLL));
        for marker in ["INTO rillwork_outbox_stamps", "UPDATE rillwork_outbox_stamps", "DELETE "] {
            // The first DELETE is of the inbox's old records.
            eventually("it has pruned", async || proxy.count("FROM rillwork_inbox") > 0).await;
            let fault = proxy.drop_reply_to(marker);
            commit_both_sorts(&site).await;
            eventually(marker, async || fault.fired()).await;
            site.rows_become(0).await;
            let mut numbers = site.work_off().await;
            numbers.sort_unstable();
            assert_eq!(numbers, [0, 1, 2, 3, 4], "{marker}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn stamped_rows_go_to_a_queue_that_redis_has_lost() {
    #[derive(serde::Serialize, serde::Deserialize, rillwork::Job)]
    #[job(kind = "task", shards = 3, priority = "low")]
    struct Wide(u32);

    let site = Site::new(Dialect::Sqlite).await;
    let proxy = Proxy::start(site.redis.port());
    let held = proxy.fail_on(Fault::Hold, |request| request.contains("2592000000"));
    site.commit((0..30).map(|n| NewJob::new(Wide(n)).key(n.to_string()))).await;
    let relay = Running::start(Relay::new(&client_of(&proxy.url()), site.database.clone()));
    eventually("the rows are stamped", async || held.fired()).await;
    drop(relay);

    site.redis.run(&["FLUSHALL"]);
    site.end_lease().await;
    site.drain().await;
    let mut numbers = site.work_off().await;
    numbers.sort_unstable();
    assert_eq!(
        (numbers, site.client.shards("task").await.unwrap()),
        ((0..30).collect::<Vec<_>>(), 3)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_database_that_is_restored_under_a_running_relay_loses_no_new_row() {
    let site = Site::new(Dialect::Postgres).await;
    let _relay = Running::start(site.relay());
    site.commit([Task(1)]).await;
    site.rows_become(0).await;
    site.pool.run("CREATE TABLE backup AS SELECT * FROM rillwork_outbox_stamps").await;
    site.commit([Task(2), Task(3)]).await;
    site.rows_become(0).await;

    let restore = "TRUNCATE rillwork_outbox_stamps; INSERT INTO rillwork_outbox_stamps SELECT * FROM backup; \
                   ALTER TABLE rillwork_outbox ALTER id RESTART WITH 2";
    site.pool.run(restore).await;
    site.commit([Task(4)]).await;
    site.rows_become(0).await;
    assert_eq!(site.work_off().await, [1, 2, 3, 4]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stamped_row_that_a_successor_cannot_read_waits_for_one_that_can() {
    let site = Site::new(Dialect::Sqlite).await;
    site.client.create_group("task", "workers").await.unwrap();
    site.client.set_max_backlog("task", Some(1)).await.unwrap();
    site.pool
        .run("INSERT INTO rillwork_outbox (queue, payload) VALUES ('task', '1'), ('task', '22')")
        .await;
    let first = Running::start(site.relay());
    site.rows_become(1).await;
    drop(first);
    site.end_lease().await;

    let strict = Client::builder().url(site.redis.url()).max_payload(1).connect_lazy().unwrap();
    let strict = Running::active(Relay::new(&strict, site.database.clone())).await;
    let trouble = || Some(strict.health.report()?.trouble()?.to_owned());
    eventually("it reports the row", async || trouble().is_some()).await;
    assert_says(&trouble().unwrap(), "row 2 is partly sent");

    site.client.set_max_backlog("task", None).await.unwrap();
    site.drain().await;
    assert_eq!(site.work_off().await, [1, 22]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_relay_that_cannot_reach_redis_gives_way_to_one_that_can() {
    let site = Site::new(Dialect::Sqlite).await;
    let proxy = Proxy::start(site.redis.port());
    proxy.refuse();
    let cut_off = Client::builder()
        .url(proxy.url())
        .timeout(Duration::from_millis(200))
        .connect_lazy()
        .unwrap();
    let cut_off = Running::active(Relay::new(&cut_off, site.database.clone())).await;
    let _other = Running::start(site.relay());
    site.commit([Task(1)]).await;

    eventually_within("the row is sent", Duration::from_secs(60), async || site.rows().await == 0)
        .await;
    assert_says(&cut_off.health.check().unwrap_err(), "Redis");
    assert_eq!(site.work_off().await, [1]);
}
