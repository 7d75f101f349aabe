//! Staging from Rust.

use std::time::{Duration, SystemTime};

use rillwork::{
    Backoff, Client, Context, DeadReason, Encryption, Job, JobResult, JobState, NewJob, Priority,
    outbox::Parcel,
};
use rillwork_sql::{Dialect, ErrorKind, Outbox};
use serde::{Deserialize, Serialize};
use testbed::{DEADLINE, Proxy, eventually};

use crate::support::{QUEUE, Running, Site, Task, Tx, assert_says, run_dry, whichever, worker};

const HOUR: Duration = Duration::from_secs(3600);

on_each_database!(
    a_job_exists_if_its_transaction_commits_though_redis_was_down,
    many_jobs_keep_their_order_and_a_bad_one_stages_none,
    large_jobs_go_whole,
);

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "double", queue = "sums", output = u32, priority = "high", shards = 3, groups = ["workers", "audit"])]
#[job(tenant = "shop-{number}", tags = ["number-{number}"])]
struct Double {
    number: u32,
}

async fn a_job_exists_if_its_transaction_commits_though_redis_was_down(dialect: Dialect) {
    let site = Site::new(dialect).await;
    site.redis.kill();
    let relay = Running::start(site.relay());
    let mut tx = site.begin().await;
    tx.stage(&site.outbox, Task(1)).await;
    tx.rollback().await.unwrap();
    let mut tx = site.begin().await;
    let kept = whichever!(Tx, &mut tx, |tx| site.outbox.stage(&mut **tx, Task(2)).await.unwrap());
    tx.commit().await.unwrap();
    site.outbox.nudge();
    assert_eq!(site.rows().await, 1);

    site.redis.start_again();
    site.rows_become(0).await;
    assert_eq!(site.client.find(QUEUE, kept.id()).await.unwrap().unwrap().id(), kept.id());
    assert_eq!(site.work_off().await, [2]);
    drop(relay);
}

async fn many_jobs_keep_their_order_and_a_bad_one_stages_none(dialect: Dialect) {
    let site = Site::new(dialect).await;
    let mut tx = site.begin().await;
    let jobs = (0..500).map(|n| NewJob::new(Task(n)).key(if n == 499 { "" } else { "a" }));
    let error = whichever!(Tx, &mut tx, |tx| site.outbox.stage_all(tx, jobs).await.unwrap_err());
    assert_eq!(error.kind(), ErrorKind::Rillwork(rillwork::ErrorKind::InvalidInput));
    tx.commit().await.unwrap();
    assert_eq!(site.rows().await, 0);

    assert_eq!(site.commit((0..2500).map(Task)).await.len(), 2500);
    site.drain().await;
    assert_eq!(site.work_off().await, (0..2500).collect::<Vec<_>>());
}

async fn large_jobs_go_whole(dialect: Dialect) {
    #[derive(Serialize, Deserialize, Job)]
    struct Text(String);

    let mut site = Site::new(dialect).await;
    site.outbox = Outbox::new(
        &Client::builder().url(site.redis.url()).max_payload(4 << 20).connect_lazy().unwrap(),
    );
    let texts = [900_000, 3 << 20, 10, 900_000, 900_000].map(|size| "é".repeat(size / 2));
    let staged = site.commit(texts.clone().map(Text)).await;
    site.drain().await;
    for (staged, text) in staged.iter().zip(texts) {
        let job = staged.find().await.unwrap().unwrap().job().await.unwrap().unwrap();
        assert!(job.decode::<Text>().unwrap().0 == text);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_staged_job_has_no_handle_until_it_is_in_redis_and_then_gives_its_result() {
    let site = Site::new(Dialect::Sqlite).await;
    let staged = site.commit([Double { number: 21 }]).await.remove(0);
    assert!(staged.find().await.unwrap().is_none());
    site.client.create_group("sums", "workers").await.unwrap();
    assert!(site.client.find("sums", staged.id()).await.unwrap().is_none());
    assert_says(&staged.handle(Duration::from_millis(20)).await.unwrap_err(), "not yet relayed");

    let _relay = Running::start(site.relay());
    let handle = staged.handle(DEADLINE).await.unwrap();
    assert_eq!(
        (handle.id(), handle.status().await.unwrap().state()),
        (staged.id(), JobState::Waiting)
    );
    run_dry(
        worker(&site.client)
            .register(async |job: Double, _: Context| JobResult::Ok(2 * job.number)),
    )
    .await;
    assert_eq!(handle.result().timeout(DEADLINE).await.unwrap(), 42);
    assert_eq!(
        staged.handle(DEADLINE).await.unwrap().result().timeout(DEADLINE).await.unwrap(),
        42
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_options_of_a_type_reach_a_relay_that_does_not_have_it() {
    let site = Site::new(Dialect::Sqlite).await;
    let staged = site.commit((0..12).map(|number| Double { number })).await;
    site.drain().await;

    assert_eq!(site.client.groups("sums").await.unwrap(), ["workers", "audit"]);
    let mut shards = std::collections::BTreeSet::new();
    for (number, staged) in (0..).zip(staged) {
        let job = staged.find().await.unwrap().unwrap().job().await.unwrap().unwrap();
        assert_eq!((job.kind(), job.priority()), (Some("double"), Priority::High));
        assert!(job.tags().eq([format!("number-{number}")]));
        assert_eq!(job.shard(), site.client.enqueue(Double { number }).await.unwrap().shard());
        shards.insert(job.shard());
    }
    assert_eq!(shards.len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_options_of_a_call_are_stored_as_an_enqueue_stores_them() {
    let site = Site::new(Dialect::Sqlite).await;
    let (soon, later) = (SystemTime::now() + HOUR, SystemTime::now() + 2 * HOUR);
    let job = || {
        let job = NewJob::new(Task(7))
            .at(soon)
            .expires_at(later)
            .priority(Priority::Low)
            .key("k")
            .tenant("t");
        let job = job.tag("x").unique("u").unique_for(HOUR).track_for(HOUR).header("a", "b");
        job.max_retries(3).backoff(Backoff::fixed(HOUR)).timeout(HOUR)
    };
    let direct = Client::builder().url(site.redis.url()).prefix("direct").connect().await.unwrap();
    direct.enqueue_all([job()]).await.unwrap();
    site.commit([job()]).await;
    site.drain().await;

    let [staged, enqueued] = ["rill", "direct"].map(|prefix| {
        let mut stored = site
            .redis
            .query::<Vec<Vec<u8>>>(&["HVALS", &format!("{prefix}:{{task}}:delayed:jobs")])
            .remove(0);
        stored.drain(4..20);
        let due = site.redis.query::<Vec<String>>(&[
            "ZRANGE",
            &format!("{prefix}:{{task}}:delayed"),
            "0",
            "0",
            "WITHSCORES",
        ]);
        (stored, due[1].clone())
    });
    assert_eq!(staged, enqueued);
}

#[tokio::test(flavor = "multi_thread")]
async fn unique_and_debounced_jobs_meet_their_twins_in_redis() {
    let site = Site::new(Dialect::Sqlite).await;
    site.client.enqueue(Task(0)).unique("a").await.unwrap();
    let unique = [(1, "a"), (2, "b"), (3, "b")].map(|(n, key)| NewJob::new(Task(n)).unique(key));
    let debounced = [4, 5].map(|n| NewJob::new(Task(n)).unique("c").debounce(HOUR));
    let staged = site.commit(unique.into_iter().chain(debounced)).await;
    site.drain().await;

    assert!(staged[0].find().await.unwrap().is_none());
    let delayed = staged[3].find().await.unwrap().unwrap().job().await.unwrap().unwrap();
    assert_eq!(delayed.decode::<Task>().unwrap().0, 5);
    assert_eq!(site.work_off().await, [0, 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn delays_and_deadlines_count_from_the_staging() {
    let site = Site::new(Dialect::Sqlite).await;
    let (moment, start) = (Duration::from_millis(50), SystemTime::now());
    let late = [NewJob::new(Task(1)), NewJob::new(Task(2)).delay(moment)]
        .map(|job| job.expires_in(10 * moment));
    let staged = site.commit(late.into_iter().chain([NewJob::new(Task(3)).delay(HOUR)])).await;
    let end = SystemTime::now();
    eventually("the deadlines have passed", async || end.elapsed().unwrap() > 13 * moment).await;
    site.drain().await;

    assert_eq!(site.work_off().await, [0_u32; 0]);
    let status = async |n: usize| staged[n].find().await.unwrap().unwrap().status().await.unwrap();
    assert_eq!(
        [status(0).await.dead_reason(), status(1).await.dead_reason()],
        [Some(DeadReason::Expired); 2]
    );
    let due = status(2).await.due_at().unwrap();
    assert!(due > start + HOUR - moment && due < end + HOUR + moment);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stager_that_heard_the_servers_time_late_shortens_no_delay() {
    let site = Site::new(Dialect::Sqlite).await;
    let proxy = Proxy::start(site.redis.port());
    proxy.set_delay(Duration::from_millis(100));
    let outbox = Outbox::new(&Client::connect(proxy.url()).await.unwrap());

    let (mut tx, start) = (site.begin().await, SystemTime::now());
    let staged = tx.stage(&outbox, NewJob::new(Task(1)).delay(HOUR)).await;
    tx.commit().await.unwrap();
    site.drain().await;

    let job = site.client.find(QUEUE, staged.id()).await.unwrap().unwrap();
    let due = job.status().await.unwrap().due_at().unwrap();
    assert!(due >= start + HOUR, "it is due {:?} early", (start + HOUR).duration_since(due));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_payload_is_encrypted_in_the_row_and_the_relay_needs_no_key() {
    #[derive(Serialize, Deserialize, Job)]
    struct Secret(String);

    let mut site = Site::new(Dialect::Sqlite).await;
    let keys = Encryption::new("k1", [7; 32]).unwrap();
    let keyed = Client::builder().url(site.redis.url()).codec(keys).connect_lazy().unwrap();
    let holding =
        "SELECT count(*) FROM rillwork_outbox WHERE instr(job, CAST('marmalade' AS BLOB)) > 0";
    site.commit([Secret("marmalade".into())]).await;
    site.outbox = Outbox::new(&keyed);
    let staged = site.commit([Secret("marmalade".into())]).await.remove(0);
    assert_eq!(site.pool.numbers(holding).await, [1]);

    site.drain().await;
    let job = staged.find().await.unwrap().unwrap().job().await.unwrap().unwrap();
    assert_eq!(
        (job.encryption_key_id(), job.decode::<Secret>().unwrap().0),
        (Some("k1".into()), "marmalade".into())
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn another_driver_stages_with_the_statement() {
    let site = Site::new(Dialect::Postgres).await;
    let (mut db, connection) =
        tokio_postgres::connect(&site.url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    let mut ids = Vec::new();
    for number in 0..3 {
        let (tx, insert) = (
            db.transaction().await.unwrap(),
            site.outbox.statement(site.dialect, Task(number)).unwrap(),
        );
        let (queue, kind, id, job) = insert.values();
        assert_eq!(Parcel::from_bytes(job.to_vec()).unwrap().id().to_string(), id);
        tx.execute(insert.sql(), &[&queue, &kind, &id, &job]).await.unwrap();
        if number == 1 { tx.rollback().await } else { tx.commit().await }.unwrap();
        ids.push(insert.staged().clone());
    }
    site.drain().await;
    assert!(ids[0].find().await.unwrap().is_some() && ids[1].find().await.unwrap().is_none());
    assert_eq!(site.work_off().await, [0, 2]);
}
