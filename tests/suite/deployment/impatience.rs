//! Callers with deadlines of their own, and callers that share a connection.

use std::time::Duration;

use futures_util::future::join_all;
use rillwork::{Client, Confirm, ErrorKind, Job};
use serde::{Deserialize, Serialize};
use testbed::{Cluster, Server, eventually};
use tokio::time::timeout;

use crate::support::Task;

#[derive(Serialize, Deserialize, Job)]
#[job(shards = 2)]
struct Spread;

#[tokio::test]
async fn callers_that_give_up_early_still_move_to_the_new_primary() {
    let cluster = Cluster::builder().replicas().start();
    let client = Client::connect(cluster.url()).await.unwrap();
    // A key fixes the shard, and only the first shard's server is also asked in the background.
    let home = cluster.owner(Spread::KIND);
    let mut keys = (0..).map(|number| format!("key{number}"));
    let key = loop {
        let key = keys.next().unwrap();
        if client.enqueue(Spread).key(&key).await.unwrap().shard() == 1 {
            break key;
        }
    };
    let mut others = cluster.primaries().into_iter().filter(|&primary| primary != home);
    others.find(|primary| !primary.keys().iter().all(|key| !key.contains('#'))).unwrap().freeze();

    eventually("an enqueue succeeds within its caller's timeout", async || {
        let enqueue = client.enqueue(Spread).key(&key);
        timeout(Duration::from_secs(1), enqueue).await.is_ok_and(|outcome| outcome.is_ok())
    })
    .await;
}

#[tokio::test]
async fn a_confirmation_that_cannot_be_met_holds_up_no_other_kind() {
    let primary = Server::start();
    let replica = Server::builder().replica_of(&primary).start();
    replica.wait_until_synced_with(&primary);
    let client = Client::builder().url(primary.url()).timeout(Duration::from_secs(5));
    let client = client.connect().await.unwrap();
    let hopeless =
        tokio::spawn(client.enqueue(Task(0)).confirm(Confirm::replicas(2)).into_future());
    eventually("it waits", async || primary.info::<u32>("blocked_clients") == 1).await;

    for number in 1..=20 {
        client.enqueue(Task(number)).confirm(Confirm::replicas(1)).await.unwrap();
    }

    assert!(!hopeless.is_finished());
    assert_eq!(hopeless.await.unwrap().unwrap_err().kind(), ErrorKind::Unconfirmed);
}

#[tokio::test]
async fn jobs_with_a_key_do_not_skew_where_the_others_go() {
    let server = Server::start();
    let client = Client::connect(server.url()).await.unwrap();
    let mut shards = Vec::new();
    for _ in 0..10 {
        client.enqueue(Spread).key("one").await.unwrap();
        shards.push(client.enqueue(Spread).await.unwrap().shard());
    }
    let together = join_all((0..4000).map(|_| client.enqueue(Spread).into_future())).await;

    assert_eq!(shards.iter().sum::<usize>(), 5);
    let on_second: usize = together.into_iter().map(|handle| handle.unwrap().shard()).sum();
    assert!((1749..=2251).contains(&on_second), "{on_second} of 4000");
}
