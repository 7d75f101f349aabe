//! Trouble with one queue, or one transaction, holds back nothing else.

use std::time::Duration;

use rillwork::{Client, Job, NewJob};
use rillwork_sql::{Dialect, Relay};
use serde::{Deserialize, Serialize};
use testbed::{Cluster, eventually};

use crate::support::{GROUP, POLL, QUEUE, Running, Site, Task, assert_says, work_off};

on_each_database!(a_full_queue_holds_back_only_its_own_rows);

#[derive(Serialize, Deserialize, Job)]
struct Other(u32);

async fn a_full_queue_holds_back_only_its_own_rows(dialect: Dialect) {
    let site = Site::new(dialect).await;
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    site.client.set_max_backlog(QUEUE, Some(400)).await.unwrap();
    site.commit((0..1500).map(Task)).await;
    let relay = Running::start(site.relay());
    site.rows_become(1100).await;
    site.commit((0..1200).map(Other)).await;
    site.rows_become(1100).await;
    assert_eq!(site.client.stats(QUEUE, GROUP).await.unwrap().waiting(), 400);
    assert!(relay.health.is_ready());

    drop(relay);
    site.end_lease().await;
    let (_relay, mut numbers) = (Running::start(site.relay()), Vec::new());
    eventually("all have run", async || {
        numbers.extend(site.work_off().await);
        numbers.len() >= 1500
    })
    .await;
    // A drain that ends as more jobs arrive hands back those that it has read ahead, so they run later.
    numbers.sort_unstable();
    assert_eq!(numbers, (0..1500).collect::<Vec<_>>());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_queue_keeps_its_rows_and_the_report_says_why() {
    let site = Site::new(Dialect::Sqlite).await;
    site.redis.run(&["SET", "rill:{task}:stream", "mine"]);
    site.commit([NewJob::new(Task(1)), NewJob::new(Other(2))]).await;
    let relay = Running::start(site.relay());
    site.rows_become(1).await;
    let trouble = || Some(relay.health.report()?.trouble()?.to_owned());
    eventually("it reports the trouble", async || trouble().is_some()).await;
    assert_says(&trouble().unwrap(), "the rows for queue \"task\" are held back, since");

    site.redis.run(&["DEL", "rill:{task}:stream"]);
    site.rows_become(0).await;
    assert_eq!(site.work_off().await, [1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_node_of_a_cluster_holds_back_only_the_rows_for_its_queues() {
    let (site, cluster) = (Site::new(Dialect::Sqlite).await, Cluster::start());
    let client = Client::builder()
        .url(cluster.url())
        .timeout(Duration::from_secs(60))
        .connect()
        .await
        .unwrap();
    let frozen = cluster.owner("{task}");
    let is_elsewhere = |queue: &String| cluster.owner(queue).port() != frozen.port();
    let elsewhere = (0..100).map(|n| format!("queue-{n}")).find(is_elsewhere).unwrap();
    let other = || NewJob::json(&elsewhere, "other", "1").unwrap();
    let _relay = Running::start(Relay::new(&client, site.database.clone()).poll(POLL));
    site.commit([NewJob::new(Task(1)), other()]).await;
    site.rows_become(0).await;

    frozen.freeze();
    site.commit([NewJob::new(Task(2)), other()]).await;
    site.rows_become(1).await;
    site.commit([other()]).await;
    site.rows_become(1).await;
    frozen.thaw();
    site.rows_become(0).await;
    assert_eq!(work_off(&client).await, [1, 2]);
}

async fn a_row_that_commits_late_is_neither_skipped_nor_waited_for(dialect: Dialect) {
    let site = Site::new(dialect).await;
    site.commit((0..20).map(Task)).await;
    let mut slow = site.begin().await;
    slow.stage(&site.outbox, NewJob::new(Task(100)).key("a")).await;
    site.commit((20..40).map(Task)).await;
    let _relay = Running::start(site.relay());
    site.rows_become(0).await;

    slow.commit().await.unwrap();
    site.commit([NewJob::new(Task(101)).key("a")]).await;
    site.rows_become(0).await;
    assert_eq!(site.work_off().await, (0..40).chain([100, 101]).collect::<Vec<_>>());
}

// SQLite has one writer at a time.
#[tokio::test(flavor = "multi_thread")]
async fn postgres_sends_a_row_that_commits_late() {
    a_row_that_commits_late_is_neither_skipped_nor_waited_for(Dialect::Postgres).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn mysql_sends_a_row_that_commits_late() {
    a_row_that_commits_late_is_neither_skipped_nor_waited_for(Dialect::MySql).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_another_transaction_has_locked_hold_back_only_their_queues() {
    for dialect in [Dialect::Postgres, Dialect::MySql] {
        let site = Site::new(dialect).await;
        site.commit((0..5).map(|n| NewJob::json(&format!("locked-{n}"), "any", "1").unwrap()))
            .await;
        let mut operator = site.begin().await;
        for id in 1..=5 {
            operator
                .run(&format!("UPDATE rillwork_outbox SET kind = 'other' WHERE id = {id}"))
                .await
                .unwrap();
        }
        let relay = Running::start(site.relay());
        let trouble = || {
            Some(relay.health.report()?.trouble()?.to_owned()).filter(|it| it.contains("4 more"))
        };
        eventually("it reports them", async || trouble().is_some()).await;
        assert_says(&trouble().unwrap(), "another transaction holds a lock");
        site.commit([Task(1)]).await;
        site.rows_become(5).await;

        operator.rollback().await.unwrap();
        site.rows_become(0).await;
        assert_eq!(site.redis.query::<u32>(&["XLEN", "rill:{locked-0}:stream"]), 1);
    }
}
