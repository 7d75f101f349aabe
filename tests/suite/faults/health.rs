//! Health reads bad while a worker cannot work, and says why.

use std::time::Duration;

use rillwork::{Client, Context, Health};
use testbed::{Proxy, Server, eventually};
use tokio::time::{Instant, sleep};

use crate::support::{Running, Seen, Task, server_and_client, worker};

async fn complains_of(health: &Health, text: &str) {
    let says_so = async || health.check().is_err_and(|error| error.to_string().contains(text));
    eventually(&format!("health mentions `{text}`"), says_so).await;
}

async fn stays_bad(health: &Health, period: Duration) {
    let end = Instant::now() + period;
    while Instant::now() < end {
        assert!(!health.is_ready());
        sleep(Duration::from_millis(10)).await;
    }
}

async fn works_again(running: Running, client: &Client, seen: &Seen) {
    eventually("health is good again", async || running.health.is_ready()).await;
    client.enqueue(Task(1)).await.unwrap();
    seen.reaches(1).await;
    running.stop().await;
}

#[tokio::test]
async fn health_is_bad_while_redis_is_down() {
    let ((server, client), seen) = (server_and_client().await, Seen::new());
    let running = Running::start(worker(&client).register(seen.clone())).await;
    server.stop();
    complains_of(&running.health, &server.port().to_string()).await;
    // Three of the reader's blocking periods.
    stays_bad(&running.health, Duration::from_secs(3)).await;
    server.start_again();
    works_again(running, &client, &seen).await;
}

#[tokio::test]
async fn health_is_bad_while_the_network_swallows_everything() {
    let (server, seen) = (Server::start(), Seen::new());
    let proxy = Proxy::start(server.port());
    let client = Client::connect(proxy.url()).await.unwrap();
    let running = Running::start(worker(&client).register(seen.clone())).await;
    proxy.blackhole();
    complains_of(&running.health, "answer").await;
    stays_bad(&running.health, Duration::from_secs(1)).await;
    proxy.restore();
    works_again(running, &client, &seen).await;
}

#[tokio::test]
async fn health_is_bad_while_the_primary_is_demoted() {
    let ((server, client), seen) = (server_and_client().await, Seen::new());
    let running = Running::start(worker(&client).register(seen.clone())).await;
    let other = Server::start();
    server.run(&["REPLICAOF", "127.0.0.1", &other.port().to_string()]);
    complains_of(&running.health, "READONLY").await;
    stays_bad(&running.health, Duration::from_millis(1500)).await;
    server.run(&["REPLICAOF", "NO", "ONE"]);
    works_again(running, &client, &seen).await;
}

#[tokio::test]
async fn a_worker_started_during_an_outage_waits_for_redis() {
    let ((server, client), seen) = (server_and_client().await, Seen::new());
    server.stop();
    let worker = worker(&client).register(seen.clone());
    let health = worker.health();
    let outage = async {
        complains_of(&health, "cannot connect").await;
        server.start_again();
    };
    let (running, ()) = tokio::join!(Running::start(worker), outage);
    works_again(running, &client, &seen).await;
}

#[tokio::test]
async fn health_is_good_while_busy_and_bad_from_the_start_of_shutdown() {
    let ((_server, client), started) = (server_and_client().await, Seen::new());
    let seen = started.clone();
    let worker = worker(&client).concurrency(1).shutdown_timeout(Duration::from_millis(500));
    let worker = worker.register(move |job: Task, _: Context| {
        seen.add(job.0);
        std::future::pending()
    });
    let health = worker.health();
    complains_of(&health, "not been run").await;
    client.enqueue_all((0..5).map(Task)).await.unwrap();
    let running = Running::start(worker).await;
    started.reaches(1).await;
    sleep(Duration::from_millis(1200)).await;
    health.check().unwrap();
    tokio::join!(running.stop(), complains_of(&health, "shutting down"));
    complains_of(&health, "has stopped").await;
}
