use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use rillwork::{Client, Context, ErrorKind, Job, JobHandle, JobResult, NewJob};
use serde::{Deserialize, Serialize};
use testbed::{Cluster, Fault, Proxy, Server, eventually};

use super::{assert_error, connect};
use crate::support::{
    GROUP, QUEUE, Running, Seen, Task, counts, counts_become, drain, server_and_client, worker,
};

/// [`Task`], as a release that asks for more shards has it.
#[derive(Serialize, Deserialize, Job)]
#[job(kind = "task", shards = 6)]
struct WideTask(u32);

async fn shards_of_keys(client: &Client, keys: u32) -> Vec<usize> {
    let calls = (0..keys).map(|n| client.enqueue(Task(n)).key(format!("tenant-{n}")).into_future());
    try_join_all(calls).await.unwrap().iter().map(rillwork::JobHandle::shard).collect()
}

#[tokio::test]
async fn a_sharded_queue_loads_three_primaries_evenly() {
    let cluster = Cluster::start();
    let client = connect(cluster.url()).await;
    let streams = |node: &Server| node.query::<Vec<String>>(&["KEYS", "*:stream"]).len();
    let added = || cluster.nodes().iter().map(|node| node.calls("xadd")).collect::<Vec<_>>();

    try_join_all((0..9000).map(|n| client.enqueue(WideTask(n)).into_future())).await.unwrap();
    assert!(cluster.nodes().iter().map(streams).eq([2; 3]));
    // Each of the six shards is within one batch of the others.
    assert!(added().iter().all(|jobs| (2300..=3700).contains(jobs)), "{:?}", added());

    cluster.nodes().iter().for_each(Server::reset_stats);
    shards_of_keys(&client, 3000).await;
    assert!(added().iter().all(|jobs| (850..1150).contains(jobs)), "{:?}", added());

    cluster.nodes().iter().for_each(Server::reset_stats);
    // A call of this size is three chunks of different sizes, which must not fall in step.
    for _ in 0..9 {
        client.enqueue_all((0..1000).map(WideTask)).await.unwrap();
    }
    assert!(added().iter().all(|jobs| (2000..=4000).contains(jobs)), "{:?}", added());

    let seen = Seen::new();
    drain(worker(&client).concurrency(100).register(seen.clone())).await;
    assert_eq!(seen.len(), 21_000);
}

#[tokio::test]
async fn code_that_disagrees_about_the_count_strands_nothing() {
    let (server, narrow) = server_and_client().await;
    let seen = Seen::new();
    let running = Running::start(worker(&narrow).register(seen.clone())).await;
    let wide = connect(server.url()).await;
    let mut shards = BTreeSet::new();
    for n in 0..6 {
        shards.insert(wide.enqueue(WideTask(n)).await.unwrap().shard());
    }
    assert_eq!(shards.len(), 6);
    seen.reaches(6).await;
    running.stop().await;

    // The count in Redis wins over the lower one in this code, and so does it for keys.
    let by_key = shards_of_keys(&narrow, 60).await;
    assert_eq!(by_key.iter().copied().collect::<BTreeSet<_>>(), shards);
    assert_eq!(wide.enqueue(WideTask(0)).key("tenant-7").await.unwrap().shard(), by_key[7]);
    assert_eq!(counts(&narrow, QUEUE, GROUP).await, [61, 0, 0, 0]);
    drain(worker(&narrow).register(seen.clone())).await;
    assert_eq!((seen.len(), narrow.shards(QUEUE).await.unwrap()), (67, 6));
}

#[tokio::test]
async fn shards_are_raised_on_a_live_queue_and_no_key_moves() {
    let cluster = Cluster::start();
    let (client, operator) = (connect(cluster.url()).await, connect(cluster.url()).await);
    operator.create_group(QUEUE, GROUP).await.unwrap();
    operator.create_group(QUEUE, "offline").await.unwrap();
    operator.raise_shards(QUEUE, 3).await.unwrap();
    let seen = Seen::new();
    let running = Running::start(worker(&client).register(seen.clone())).await;
    let before = shards_of_keys(&client, 50).await;
    assert_eq!(before.iter().collect::<BTreeSet<_>>().len(), 3);

    let raises = [6, 6].map(|shards| operator.raise_shards(QUEUE, shards));
    try_join_all(raises).await.unwrap();
    let (mut used, mut sent) = (BTreeSet::new(), 150);
    eventually("the producer uses the new shards", async || {
        used.insert(client.enqueue(Task(0)).await.unwrap().shard());
        sent += 1;
        used.len() == 6
    })
    .await;
    assert_eq!(shards_of_keys(&client, 50).await, before);
    assert_eq!(shards_of_keys(&connect(cluster.url()).await, 50).await, before);

    counts_become(&client, QUEUE, GROUP, [0; 4]).await;
    assert_eq!(seen.len() as u64, sent);
    assert_eq!(counts(&client, QUEUE, "offline").await, [sent, 0, 0, 0]);
    let streams = |node: &Server| node.query::<Vec<String>>(&["KEYS", "*:stream"]).len();
    assert!(cluster.nodes().iter().map(streams).eq([2; 3]));
    let lowered = operator.raise_shards(QUEUE, 2).await.unwrap_err();
    assert_error(&lowered, ErrorKind::InvalidInput, "none can be removed");
    running.stop().await;
}

#[tokio::test]
async fn sharding_adds_few_commands_per_job() {
    const JOBS: u32 = 30_000;
    async fn commands(shards: usize) -> u64 {
        let (server, client) = server_and_client().await;
        client.create_group(QUEUE, GROUP).await.unwrap();
        client.raise_shards(QUEUE, shards).await.unwrap();
        server.reset_stats();
        client.enqueue_all((0..JOBS).map(Task)).await.unwrap();
        let idle = async |_: Task, _: Context| JobResult::Ok(());
        drain(worker(&client).concurrency(1000).register(idle)).await;
        assert_eq!(server.calls("xadd"), u64::from(JOBS));
        server.total_calls()
    }
    let (unsharded, sharded) = (commands(1).await, commands(6).await);
    assert!(sharded * 10 <= unsharded * 12, "{sharded} commands against {unsharded}");
}

#[tokio::test]
async fn keys_keep_their_shards_when_the_first_shard_is_back_before_the_others() {
    let (server, early) = server_and_client().await;
    let late = connect(server.url()).await;
    for client in [&early, &late] {
        client.enqueue(WideTask(0)).await.unwrap();
    }
    let before = shards_of_keys(&early, 50).await;

    server.run(&["FLUSHALL"]);
    server.run(&["HSET", "rill:{task}:meta", "format", "1"]);

    assert_eq!(shards_of_keys(&late, 50).await, before);
}

#[tokio::test]
async fn a_resend_that_finds_its_queue_gone_is_still_stored_once() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let client = connect(proxy.url()).await;
    client.enqueue(WideTask(0)).await.unwrap();
    server.run(&["FLUSHALL"]);
    let first_copy = proxy.fail_on(Fault::HoldAndCut, |request| request.contains("doubtful"));

    let jobs = (1..=2).map(|number| NewJob::new(WideTask(number)).header("note", "doubtful"));
    client.enqueue_all(jobs).await.unwrap();
    first_copy.release();

    assert_eq!(counts(&client, QUEUE, GROUP).await, [2, 0, 0, 0]);
}

#[tokio::test]
async fn a_key_that_comes_while_a_new_queue_gets_its_shards_is_spread_over_them() {
    let (server, narrow) = server_and_client().await;
    let proxy = Proxy::start(server.port());
    let wide = connect(proxy.url()).await;
    let later_shard = proxy.fail_on(Fault::Hold, |request| request.contains("{task#"));
    let declaring = tokio::spawn(wide.enqueue(WideTask(0)).into_future());
    eventually("only the first shard exists", async || later_shard.fired()).await;

    let shards = shards_of_keys(&narrow, 60).await;
    later_shard.release();

    declaring.await.unwrap().unwrap();
    assert_eq!(shards.into_iter().collect::<BTreeSet<_>>().len(), 6);
}

#[tokio::test]
async fn a_producer_learns_that_keys_were_spread_anew_after_a_loss_of_data() {
    let (server, old) = server_and_client().await;
    assert_eq!(shards_of_keys(&old, 20).await, [0; 20]);
    old.raise_shards(QUEUE, 6).await.unwrap();
    eventually("it knows the shards", async || old.enqueue(Task(0)).await.unwrap().shard() > 0)
        .await;
    assert_eq!(shards_of_keys(&old, 20).await, [0; 20]);

    server.run(&["HDEL", "rill:{task}:meta", "key_shards"]);
    let anew = shards_of_keys(&connect(server.url()).await, 20).await;

    assert_ne!(anew, [0; 20]);
    eventually("both agree", async || shards_of_keys(&old, 20).await == anew).await;
}

/// Has the creator of a sharded queue die once its first shard is there.
async fn begin_to_create(server: &Server) {
    let proxy = Proxy::start(server.port());
    let creator = connect(proxy.url()).await;
    proxy.refuse_commands(|request| request.contains("{task#").then(|| "ERR it has died".into()));
    creator.enqueue(WideTask(0)).await.unwrap_err();
    assert!(server.keys().contains(&"rill:{task}:meta".to_owned()));
}

#[tokio::test]
async fn a_first_key_is_spread_over_the_shards_that_a_dead_creator_had_planned() {
    let (server, client) = server_and_client().await;
    begin_to_create(&server).await;

    let jobs = (0..40).map(|number| NewJob::new(Task(number)).key(number.to_string()));
    let handles = client.enqueue_all(jobs).await.unwrap();
    let shards: BTreeSet<_> = handles.iter().map(JobHandle::shard).collect();
    assert_eq!((shards, client.shards(QUEUE).await.unwrap()), ((0..6).collect(), 6));
}

#[tokio::test]
async fn planned_shards_that_are_refused_hold_up_only_those_who_ask_for_them() {
    let (server, client) = server_and_client().await;
    begin_to_create(&server).await;
    // As from a caller that had declared the queue before Redis lost it.
    server.run(&["SET", "rill:{task}:cap", "100"]);

    assert_eq!(client.enqueue(Task(1)).key("a").await.unwrap().shard(), 0);
    assert_eq!(client.enqueue(WideTask(2)).await.unwrap_err().kind(), ErrorKind::Sharded);
    assert_eq!(client.shards(QUEUE).await.unwrap(), 1);
}
