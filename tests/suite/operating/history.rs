//! A group's outcomes by the minute.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rillwork::{Client, Context, JobError, Limits, Minute, NewJob, Worker};
use testbed::{Fault, Proxy, Request, Server, eventually};

use super::{HOUR, run_in_order};
use crate::support::{GROUP, QUEUE, Running, Seen, Task, drain, server_and_client, worker};

const KEY: &str = "rill:{task}:group:workers:history";
const MINUTE: Duration = Duration::from_secs(60);

/// Done, failed and dead.
async fn totals(client: &Client, group: &str) -> [u64; 3] {
    let minutes = client.history(QUEUE, group, HOUR).await.unwrap();
    [Minute::done, Minute::failed, Minute::dead].map(|count| minutes.iter().map(count).sum())
}

async fn done_becomes(client: &Client, jobs: u64) {
    eventually(&format!("{jobs} are done"), async || totals(client, GROUP).await[0] >= jobs).await;
}

/// Of every four tasks one succeeds, one fails once, one is rejected and one always fails.
fn mixed(client: &Client) -> Worker {
    worker(client).register(async |Task(number), ctx: Context| match (number % 4, ctx.attempt()) {
        (1, 1) | (3, _) => Err("it failed".into()),
        (2, _) => Err(JobError::permanent("never")),
        _ => Ok(()),
    })
}

#[tokio::test]
async fn the_counts_are_exact_over_shards_and_workers_and_apart_for_each_group() {
    let (_server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.create_group(QUEUE, "audit").await.unwrap();
    client.raise_shards(QUEUE, 3).await.unwrap();
    let jobs = (0..400).map(|number| NewJob::new(Task(number)).key(number.to_string()));
    client.enqueue_all(jobs).await.unwrap();

    tokio::join!(drain(mixed(&client)), drain(mixed(&client)));

    assert_eq!(totals(&client, GROUP).await, [200, 500, 200]);
    assert_eq!(totals(&client, "audit").await, [0; 3]);
}

#[tokio::test]
async fn a_worker_that_stops_sends_its_last_counts() {
    let (_server, client) = server_and_client().await;
    let started = Seen::new();
    let seen = started.clone();
    let running = Running::start(worker(&client).register(move |Task(number), ctx: Context| {
        seen.add(number);
        async move {
            ctx.cancelled().await;
            Ok(())
        }
    }))
    .await;
    client.enqueue_all((0..5).map(Task)).await.unwrap();
    started.reaches(5).await;
    running.stop().await;
    assert_eq!(totals(&client, GROUP).await, [5, 0, 0]);
}

#[tokio::test]
async fn an_expired_job_counts_as_dead_with_or_without_limits() {
    for limits in [Limits::new(), Limits::new().concurrency(5)] {
        let (_server, client) = server_and_client().await;
        client.create_group(QUEUE, GROUP).await.unwrap();
        client.limits(QUEUE, GROUP).set_override(limits).await.unwrap();
        client.enqueue(Task(1)).expires_at(SystemTime::now() - MINUTE).await.unwrap();
        run_in_order(&client).await;
        assert_eq!(totals(&client, GROUP).await, [0, 0, 1]);
    }
}

/// Whether this is a heartbeat that reports one job done.
fn reports_a_job(request: &Request<'_>) -> bool {
    let counts = String::from_utf8_lossy(request.args().last().unwrap_or(&[].as_slice()));
    counts.split(' ').skip(2).take(3).eq(["1", "0", "0"])
}

#[tokio::test]
async fn a_heartbeat_counts_once_when_it_is_lost_unanswered_or_late() {
    for fault in [Fault::DropRequest, Fault::DropReply, Fault::HoldAndCut] {
        let server = Server::start();
        let proxy = Proxy::start(server.port());
        let client = Client::connect(server.url()).await.unwrap();
        let proxied = worker(&Client::connect(proxy.url()).await.unwrap());
        let running =
            Running::start(proxied.lease(Duration::from_secs(2)).register(Seen::new())).await;
        let heartbeat = proxy.fail_on(fault, reports_a_job);
        for jobs in 1..=2 {
            client.enqueue(Task(0)).await.unwrap();
            done_becomes(&client, jobs).await;
        }
        assert!(heartbeat.fired());
        if matches!(fault, Fault::HoldAndCut) {
            heartbeat.release();
        }
        running.stop().await;
        assert_eq!(totals(&client, GROUP).await, [2, 0, 0], "{fault:?}");
    }
}

#[tokio::test]
async fn it_has_a_row_for_each_minute_of_at_most_a_day() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    let now = UNIX_EPOCH.elapsed().unwrap().as_secs() / 60;
    // The older minute is of yesterday, and shares its field with a recent one.
    for minute in [now - 10, now - 1445] {
        server.run(&["HSET", KEY, &(minute % 1440).to_string(), &format!("{minute} 3 2 1")]);
    }
    assert_eq!(totals(&client, GROUP).await, [3, 2, 1]);
    for span in [HOUR, 12 * HOUR, 24 * HOUR] {
        let minutes = client.history(QUEUE, GROUP, span).await.unwrap();
        let busy = minutes.iter().filter(|minute| minute.done() > 0);
        let busy: Vec<_> =
            busy.map(|row| (row.start(), row.done(), row.failed(), row.dead())).collect();
        assert_eq!(busy, [(UNIX_EPOCH + Duration::from_secs((now - 10) * 60), 3, 2, 1)]);
    }

    for (span, rows) in
        [(Duration::ZERO, 1), (MINUTE * 3 / 2, 2), (HOUR, 60), (Duration::MAX, 1440)]
    {
        let minutes = client.history(QUEUE, GROUP, span).await.unwrap();
        assert_eq!(minutes.len(), rows);
        assert!(minutes.windows(2).all(|pair| pair[0].start() + MINUTE == pair[1].start()));
        assert!(minutes[rows - 1].start().elapsed().unwrap() < MINUTE * 2);
    }
}

#[tokio::test]
async fn it_expires_by_itself_and_goes_with_its_group() {
    let (server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();
    run_in_order(&client).await;
    assert!((86_000..=86_400).contains(&server.query::<i64>(&["TTL", KEY])));
    client.delete_group(QUEUE, GROUP).await.unwrap();
    assert!(!server.query::<bool>(&["EXISTS", KEY]));
}

#[tokio::test]
async fn a_damaged_history_is_named_and_stops_no_work() {
    let (server, client) = server_and_client().await;
    server.run(&["SET", KEY, "text"]);
    client.enqueue(Task(1)).await.unwrap();
    assert_eq!(run_in_order(&client).await, [1]);
    let error = client.history(QUEUE, GROUP, HOUR).await.unwrap_err();
    assert!(error.to_string().contains(KEY), "{error}");
}

#[tokio::test]
async fn a_history_that_could_not_expire_is_not_written() {
    let (server, client) = server_and_client().await;
    client.enqueue(Task(1)).await.unwrap();
    server.run(&["ACL", "SETUSER", "default", "-pexpire"]);
    assert_eq!(run_in_order(&client).await, [1]);
    assert!(!server.keys().iter().any(|key| key.ends_with(":history")));
}
