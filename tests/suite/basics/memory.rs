//! Finished jobs are freed, and no others.

use std::time::Duration;

use rillwork::{Client, Worker};
use testbed::{Server, eventually, eventually_within};
use tokio::time::sleep;

use super::fixtures::{Gate, STREAM, enqueue_tasks, instant, length, list, ms};
use crate::support::{
    GROUP, QUEUE, Running, Seen, Task, counts, counts_become, drain, server_and_client, worker,
};

/// About 5 seconds, with slack for a loaded machine.
pub(super) const FREED_WITHIN: Duration = Duration::from_secs(10);

async fn shrinks_to(server: &Server, stream: &str, most: u64) {
    let what = format!("{stream} has at most {most} entries");
    eventually_within(&what, FREED_WITHIN, async || length(server, stream) <= most).await;
}

fn auditor(client: &Client) -> Worker {
    Worker::new("audit").client(client.clone())
}

#[tokio::test]
async fn finished_jobs_and_their_retries_are_freed() {
    let (server, client) = server_and_client().await;
    let flaky = instant(|_: Task, ctx| if ctx.attempt() < 3 { Err("no".into()) } else { Ok(()) });
    let _running = Running::start(worker(&client).register(flaky)).await;
    enqueue_tasks(&client, 0..500).await;
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;

    shrinks_to(&server, STREAM, 0).await;
    shrinks_to(&server, "rill:{task}:group:workers:redo", 0).await;
}

#[tokio::test]
async fn a_worker_frees_what_it_finished_before_it_leaves() {
    let (server, client) = server_and_client().await;
    enqueue_tasks(&client, 0..500).await;
    drain(worker(&client).register(Seen::new())).await;

    assert_eq!(length(&server, STREAM), 0);
}

#[tokio::test]
async fn slow_jobs_keep_only_themselves_in_memory() {
    let (server, client) = server_and_client().await;
    let gate = Gate::closed();
    gate.let_through(|number| number % 4000 != 0);
    let running = Running::start(worker(&client).register(gate)).await;
    enqueue_tasks(&client, 0..10_000).await;
    counts_become(&client, QUEUE, GROUP, [0, 3, 0, 0]).await;

    // The last entry delivered stays too.
    shrinks_to(&server, STREAM, 4).await;

    running.stop().await;
    let seen = Seen::new();
    drain(worker(&client).register(seen.clone())).await;
    assert_eq!(seen.sorted(), [0, 4000, 8000]);
}

#[tokio::test]
async fn a_job_is_kept_while_any_group_holds_it() {
    let (server, client) = server_and_client().await;
    let (ours, theirs) = (Gate::closed(), Gate::closed());
    ours.let_through(|number| number % 3 != 0);
    theirs.let_through(|number| number % 5 != 0);
    let running = [
        Running::start(worker(&client).concurrency(1000).register(ours)).await,
        Running::start(auditor(&client).concurrency(1000).register(theirs)).await,
    ];
    enqueue_tasks(&client, 0..2101).await;
    counts_become(&client, QUEUE, GROUP, [0, 701, 0, 0]).await;
    counts_become(&client, QUEUE, "audit", [0, 421, 0, 0]).await;

    let held = (0..2101).filter(|number| number % 3 == 0 || number % 5 == 0).count() as u64;
    shrinks_to(&server, STREAM, held).await;
    sleep(ms(1500)).await;
    assert_eq!(length(&server, STREAM), held);
    for running in running {
        running.stop().await;
    }
}

#[tokio::test]
async fn a_job_is_kept_until_an_offline_group_has_run_it() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, "audit").await.unwrap();
    let _running = Running::start(worker(&client).register(Seen::new())).await;
    enqueue_tasks(&client, 0..500).await;
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;
    server.reset_stats();
    eventually("the worker has tried to trim", async || server.calls("xtrim") >= 4).await;
    assert_eq!(counts(&client, QUEUE, "audit").await, [500, 0, 0, 0]);

    let seen = Seen::new();
    drain(auditor(&client).register(seen.clone())).await;
    assert_eq!(seen.sorted(), list(0..500));
    shrinks_to(&server, STREAM, 0).await;
}

#[tokio::test]
async fn deleting_a_forgotten_group_frees_its_backlog() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, "forgotten").await.unwrap();
    let _running = Running::start(worker(&client).register(Seen::new())).await;
    enqueue_tasks(&client, 0..500).await;
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;

    client.delete_group(QUEUE, "forgotten").await.unwrap();
    shrinks_to(&server, STREAM, 0).await;
}

#[tokio::test]
async fn a_group_added_among_deleted_entries_never_counts_too_few() {
    let (server, client) = server_and_client().await;
    let gate = Gate::closed();
    gate.let_through(|number| number > 0);
    let _running = Running::start(worker(&client).register(gate)).await;
    enqueue_tasks(&client, 0..300).await;
    counts_become(&client, QUEUE, GROUP, [0, 1, 0, 0]).await;
    shrinks_to(&server, STREAM, 2).await;

    client.create_group(QUEUE, "audit").await.unwrap();
    enqueue_tasks(&client, 300..310).await;
    assert_eq!(counts(&client, QUEUE, "audit").await, [12, 0, 0, 0]);

    let seen = Seen::new();
    drain(auditor(&client).register(seen.clone())).await;
    assert_eq!(seen.sorted(), [vec![0], list(299..310)].concat());
    enqueue_tasks(&client, 310..315).await;
    let stats = client.stats(QUEUE, "audit").await.unwrap();
    assert_eq!((stats.waiting(), stats.waiting_is_exact()), (5, true));
}
