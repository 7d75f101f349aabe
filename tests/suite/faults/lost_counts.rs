//! Redis 7.0 and 7.2 neither log nor replicate how many entries a group has read.

use std::{future, time::Duration};

use rillwork::{Client, Context, ErrorKind};
use testbed::{Server, eventually};

use crate::support::{GROUP, QUEUE, Running, Seen, Task, drain, worker};

const HOUR: Duration = Duration::from_secs(3600);

async fn run(client: &Client, jobs: u32) {
    client.enqueue_all((0..jobs).map(Task)).await.unwrap();
    drain(worker(client).register(Seen::new())).await;
}

async fn assert_counts_are_right(client: &Client) {
    let mut stored = 0;
    for more in [1, 600] {
        client.enqueue_all((0..more).map(Task)).await.unwrap();
        stored += u64::from(more);
        let stats = client.stats(QUEUE, GROUP).await.unwrap();
        assert_eq!((stats.waiting(), stats.waiting_is_exact()), (stored, true));
    }
    client.set_max_backlog(QUEUE, stored + 1).await.unwrap();
    client.enqueue(Task(0)).await.unwrap();
    assert_eq!(client.enqueue(Task(0)).await.unwrap_err().kind(), ErrorKind::QueueFull);
}

async fn restarted_with_a_stale_count(retention: Duration) -> (Server, Client) {
    let server = Server::builder().arg("--appendonly", "yes").start();
    let client = Client::connect(server.url()).await.unwrap();
    client.set_retention(QUEUE, retention).await.unwrap();
    run(&client, 10).await;
    server.run(&["BGREWRITEAOF"]);
    eventually("the log is rewritten", async || {
        server.info::<u32>("aof_rewrites") > 0 && server.info::<u32>("aof_rewrite_in_progress") == 0
    })
    .await;
    run(&client, 3000).await;

    server.restart();
    (server, client)
}

#[tokio::test]
async fn counts_and_the_cap_are_right_after_a_restart() {
    for retention in [Duration::ZERO, HOUR] {
        let (_server, client) = restarted_with_a_stale_count(retention).await;
        assert_counts_are_right(&client).await;
    }
}

#[tokio::test]
async fn memory_behind_a_slow_job_is_freed_after_a_restart() {
    let (server, client) = restarted_with_a_stale_count(Duration::ZERO).await;
    let first_never_ends = |task: Task, _: Context| async move {
        if task.0 == 0 {
            future::pending::<()>().await;
        }
        Ok(())
    };
    let _running = Running::start(worker(&client).register(first_never_ends)).await;

    client.enqueue_all((0..2000).map(Task)).await.unwrap();

    // The last entry delivered stays too.
    eventually("two entries are left", async || {
        server.query::<u64>(&["XLEN", "rill:{task}:stream"]) == 2
    })
    .await;
}

#[tokio::test]
async fn counts_and_the_cap_are_right_after_a_failover() {
    for retention in [Duration::ZERO, HOUR] {
        let primary = Server::start();
        let client = Client::connect(primary.url()).await.unwrap();
        client.set_retention(QUEUE, retention).await.unwrap();
        run(&client, 10).await;
        let replica = Server::builder().replica_of(&primary).start();
        run(&client, 3000).await;

        replica.wait_until_synced_with(&primary);
        replica.run(&["REPLICAOF", "NO", "ONE"]);
        assert_counts_are_right(&Client::connect(replica.url()).await.unwrap()).await;
    }
}
