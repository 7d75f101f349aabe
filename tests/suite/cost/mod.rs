//! What a job costs in commands. Allocations are counted in `tests/allocations.rs`.

mod crowds;
mod hoarding;
mod large_jobs;
mod many_queues;

use std::time::Duration;

use futures_util::future::try_join_all;
use rillwork::{Client, Context, Job, JobResult, Worker};
use serde::{Deserialize, Serialize};
use testbed::{Proxy, Server, eventually};

use crate::support::{GROUP, QUEUE, Running, Seen, Task, counts, drain, server_and_client, worker};

fn scripts(server: &Server) -> u64 {
    server.calls("evalsha") + server.calls("eval")
}

/// The server counts the commands inside scripts too.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_drained_job_costs_a_small_fraction_of_a_command() {
    const JOBS: u32 = 50_000;
    let (server, client) = server_and_client().await;
    client.enqueue_all((0..JOBS).map(Task)).await.unwrap();
    let (before, seen) = (server.total_calls(), Seen::new());

    drain(worker(&client).concurrency(100).register(seen.clone())).await;

    let commands = server.total_calls() - before;
    assert_eq!(seen.len(), JOBS as usize);
    // A busy machine reads less far ahead.
    assert!(commands < u64::from(JOBS) / 10, "{commands} commands for {JOBS} jobs");
}

#[tokio::test]
async fn a_bulk_enqueue_costs_an_xadd_a_job_and_a_script_a_chunk() {
    let (server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();
    let (commands, scripts_before) = (server.total_calls(), scripts(&server));

    client.enqueue_all((0..10_000).map(Task)).await.unwrap();

    assert!(scripts(&server) - scripts_before <= 25);
    assert!(server.total_calls() - commands < 10_100);
}

#[tokio::test]
async fn concurrent_enqueues_share_scripts() {
    let (server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();
    let before = scripts(&server);

    let callers = (0..64).map(|_| {
        let client = client.clone();
        tokio::spawn(async move {
            for number in 0..100 {
                client.enqueue(Task(number)).await.unwrap();
            }
        })
    });
    try_join_all(callers).await.unwrap();

    let scripts = scripts(&server) - before;
    assert!(scripts < 6400 / 10, "{scripts} scripts for 6400 jobs");
    assert_eq!(counts(&client, QUEUE, GROUP).await, [6401, 0, 0, 0]);
}

#[tokio::test]
async fn a_lone_enqueue_is_one_request_of_at_most_four_commands() {
    let (server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();
    let before = server.total_calls();

    for number in 0..1000 {
        client.enqueue(Task(number)).await.unwrap();
    }

    let has_idempotent_add = server
        .query::<Vec<testbed::redis::Value>>(&["COMMAND", "INFO", "XCFGSET"])
        != [testbed::redis::Value::Nil];
    let (commands, each) = (server.total_calls() - before, if has_idempotent_add { 1 } else { 4 });
    assert!(commands < 1000 * each + 50, "{commands} commands for 1000 jobs");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_retry_costs_little_more_than_its_xadd() {
    const JOBS: u32 = 10_000;
    let (server, client) = server_and_client().await;
    client.enqueue_all((0..JOBS).map(Task)).await.unwrap();
    let before = (server.calls("xpending"), server.calls("xack"), scripts(&server));
    let fail_once = async |_: Task, ctx: Context| -> JobResult {
        if ctx.attempt() == 1 { Err("once".into()) } else { Ok(()) }
    };

    drain(worker(&client).concurrency(100).register(fail_once)).await;

    // Each call of the script lists once and acknowledges once, whatever the size of its batch.
    let scripts = scripts(&server) - before.2;
    let (checks, acks) = (server.calls("xpending") - before.0, server.calls("xack") - before.1);
    assert_eq!(server.calls("xadd"), 2 * u64::from(JOBS));
    assert!(scripts < u64::from(JOBS) / 4, "{scripts} scripts");
    assert!(checks + acks < u64::from(JOBS) / 2, "{checks} checks and {acks} acks");
}

#[derive(Serialize, Deserialize)]
struct Numbered<const N: usize>;

macro_rules! kinds {
    ($($number:literal)*) => {
        $(impl Job for Numbered<$number> {
            const KIND: &'static str = concat!("kind", $number);
            type Output = ();
        })*

        fn with_all_kinds(worker: Worker) -> Worker {
            worker$(.register(async |_: Numbered<$number>, _: Context| Ok(())))*
        }
    };
}

kinds!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19);

#[tokio::test]
async fn an_idle_worker_sends_few_requests_however_many_kinds_it_has() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let client = Client::connect(proxy.url()).await.unwrap();
    let running = Running::start(with_all_kinds(worker(&client))).await;
    let subscribed = || server.query::<Vec<String>>(&["PUBSUB", "SHARDCHANNELS"]).len() == 2 * 20;
    eventually("the worker has subscribed", async || subscribed()).await;
    let requests = || proxy.commands().len() as u64;
    let (before, start) = (requests(), std::time::Instant::now());

    tokio::time::sleep(Duration::from_secs(3)).await;

    let (sent, seconds) = (requests() - before, start.elapsed().as_secs() + 1);
    assert!(sent < 5 * seconds, "{sent} requests in {seconds} s");
    running.stop().await;
}

#[derive(Serialize, Deserialize, Job)]
struct Large(#[serde(with = "serde_bytes")] Vec<u8>);

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn reading_ahead_is_bounded_in_bytes() {
    let (server, client) = server_and_client().await;
    client.enqueue_all((0..1000).map(|_| Large(vec![0; 64 << 10]))).await.unwrap();

    drain(worker(&client).register(async |_: Large, _: Context| Ok(()))).await;

    // No read may bring more than about 2 MiB, though the handler could take hundreds at a time.
    assert!(server.calls("xreadgroup") >= 1000 / 32);
}
