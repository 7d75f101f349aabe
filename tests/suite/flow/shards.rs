//! What works on a queue with several shards, and what is refused there.

use std::time::Duration;

use futures_util::future::join_all;
use rillwork::{Client, Error, ErrorKind, Limits, Priority};
use testbed::{Cluster, Proxy, eventually};

use super::{
    probe::Probe,
    rig::{HOUR, Rig, one_per_key, over_keys, stop_all, tasks},
};
use crate::support::{
    GROUP, QUEUE, Running, Task, counts_become, drain, server_and_client, worker,
};

fn fleet_limits() -> [(Limits, &'static str); 3] {
    let none = Limits::new();
    [
        (none.rate(1, HOUR), "a rate limit"),
        (none.concurrency(1), "a concurrency limit"),
        (none.strict_priority(HOUR), "strict priority"),
    ]
}

#[track_caller]
fn assert_refused(error: &Error, name: &str) {
    let text = error.to_string();
    let is_named = text.contains(name) && text.contains("several shards");
    assert!(error.kind() == ErrorKind::Sharded && is_named, "{error:?}");
    assert!(!text.contains("script"), "{error:?}");
}

/// Enqueues until each shard has a job, and says how many that took.
async fn add_to_every_shard(client: &Client, priority: Priority) -> usize {
    let (mut unused, mut sent): (Vec<_>, _) =
        ((0..client.shards(QUEUE).await.unwrap()).collect(), 0);
    eventually("every shard has a job", async || {
        let shard = client.enqueue(Task(0)).priority(priority).await.unwrap().shard();
        unused.retain(|&each| each != shard);
        sent += 1;
        unused.is_empty()
    })
    .await;
    sent
}

#[tokio::test]
async fn a_sharded_queue_refuses_fleet_limits_by_name() {
    let rig = Rig::new().await;
    rig.client.raise_shards(QUEUE, 2).await.unwrap();
    for (limits, name) in fleet_limits() {
        assert_refused(&rig.limits().set_override(limits).await.unwrap_err(), name);
        let worker = rig.worker(&Probe::instant()).limits(QUEUE, limits);
        assert_refused(&worker.drain().await.unwrap_err(), name);
        assert_eq!(rig.limits().get().await.unwrap(), Limits::new());
    }
}

#[tokio::test]
async fn a_queue_with_fleet_limits_refuses_shards_by_name() {
    let rig = Rig::new().await;
    let declare = |limits| drain(rig.worker(&Probe::instant()).limits(QUEUE, limits));
    for (limits, name) in fleet_limits() {
        rig.limits().set_override(limits).await.unwrap();
        assert_refused(&rig.client.raise_shards(QUEUE, 2).await.unwrap_err(), name);
        rig.limits().set_override(Limits::new()).await.unwrap();
        // Declared limits would be back in force as soon as the override is cleared.
        declare(limits).await;
        assert_refused(&rig.client.raise_shards(QUEUE, 2).await.unwrap_err(), name);
        declare(Limits::new()).await;
        assert_eq!(rig.client.shards(QUEUE).await.unwrap(), 1);
    }

    rig.limits().clear_override().await.unwrap();
    rig.client.raise_shards(QUEUE, 2).await.unwrap();
    for _ in 0..5 {
        add_to_every_shard(&rig.client, Priority::Normal).await;
    }
    drain(rig.worker(&Probe::instant())).await;
}

#[tokio::test]
async fn limits_for_each_key_reach_shards_that_are_added_later() {
    for limits in [one_per_key(), Limits::new().per_key_rate(1, HOUR)] {
        let (rig, probe) = (Rig::with(limits).await, Probe::holding());
        let running = rig.start(&probe).await;
        rig.client.raise_shards(QUEUE, 4).await.unwrap();
        let jobs = rig.client.enqueue_all(over_keys(20, 0..60)).await.unwrap();
        assert!((0..4).all(|shard| jobs.iter().any(|job| job.shard() == shard)));
        probe.stops_at(&rig, 20).await;
        assert!(probe.started.sorted().into_iter().eq(0..20));

        rig.limits().clear_override().await.unwrap();
        probe.release_all();
        rig.empties().await;
        running.stop().await;
    }
}

#[tokio::test]
async fn a_pause_and_priorities_reach_shards_that_are_added_later() {
    let (rig, probe) = (Rig::new().await, Probe::instant());
    rig.client.pause(QUEUE, GROUP).await.unwrap();
    rig.add_with(Priority::Low, 0..1).await;
    let running = rig.start(&probe).await;
    rig.client.raise_shards(QUEUE, 4).await.unwrap();
    let producer = Client::connect(rig.server.url()).await.unwrap();
    let sent = 1
        + add_to_every_shard(&producer, Priority::High).await
        + add_to_every_shard(&producer, Priority::Normal).await;
    let newcomer = rig.start(&probe).await;
    probe.stops_at(&rig, 0).await;
    newcomer.stop().await;

    rig.client.resume(QUEUE, GROUP).await.unwrap();
    probe.stops_at(&rig, sent).await;
    running.stop().await;
}

#[tokio::test]
async fn a_pause_that_comes_before_the_groups_first_worker_reaches_later_shards() {
    let ((server, client), probe) = (server_and_client().await, Probe::instant());
    let rig = Rig { server, client };
    rig.add(0..1).await;
    rig.client.pause(QUEUE, GROUP).await.unwrap();
    rig.client.raise_shards(QUEUE, 3).await.unwrap();
    let producer = Client::connect(rig.server.url()).await.unwrap();
    add_to_every_shard(&producer, Priority::Normal).await;
    let running = rig.start(&probe).await;
    probe.stops_at(&rig, 0).await;
    running.stop().await;
}

#[tokio::test]
async fn an_older_worker_does_not_bring_back_its_limits_when_shards_are_added() {
    let (rig, probe) = (Rig::new().await, Probe::instant());
    let (old, new) = (Limits::new().per_key_concurrency(5), one_per_key());
    let older = Running::start(rig.worker(&probe).limits(QUEUE, old)).await;
    drain(rig.worker(&probe).limits(QUEUE, new)).await;
    rig.client.raise_shards(QUEUE, 2).await.unwrap();
    add_to_every_shard(&rig.client, Priority::Normal).await;
    rig.empties().await;

    assert_eq!(rig.limits().get().await.unwrap(), new);
    older.stop().await;
}

#[tokio::test]
async fn high_priority_goes_first_on_every_shard() {
    let (rig, probe) = (Rig::new().await, Probe::instant());
    rig.client.raise_shards(QUEUE, 3).await.unwrap();
    for (priority, numbers) in [(Priority::Low, 1000..1300), (Priority::High, 0..300)] {
        rig.add_all(over_keys(300, numbers).map(|job| job.priority(priority))).await;
    }
    drain(rig.worker(&probe).concurrency(1)).await;

    let order = probe.started.in_order();
    let low = order[..80].iter().filter(|&&number| number >= 1000).count();
    assert!(order.len() == 600 && (1..=8).contains(&low), "{order:?}");
}

#[tokio::test]
async fn keys_priorities_and_a_pause_work_on_a_cluster() {
    let (cluster, probe) = (Cluster::start(), Probe::taking(Duration::from_millis(1)));
    let client = Client::connect(cluster.url()).await.unwrap();
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.raise_shards(QUEUE, 6).await.unwrap();
    let start = |_| {
        Running::start(worker(&client).register::<Task>(probe.clone()).limits(QUEUE, one_per_key()))
    };
    let workers = join_all((0..2).map(start)).await;
    client.pause(QUEUE, GROUP).await.unwrap();
    client
        .enqueue_all(over_keys(30, 0..600).map(|job| job.priority(Priority::High)))
        .await
        .unwrap();
    probe.stops_at(&cluster, 0).await;

    client.resume(QUEUE, GROUP).await.unwrap();
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;
    assert_eq!((probe.started.len(), probe.peak_for_a_key()), (600, 1));
    assert!(probe.by_key().values().all(|numbers| numbers.is_sorted()));
    stop_all(workers).await;
}

#[tokio::test]
async fn fleet_limits_work_on_a_cluster_for_a_queue_with_one_shard() {
    let (cluster, probe) = (Cluster::start(), Probe::holding());
    let client = Client::connect(cluster.url()).await.unwrap();
    let limits = Limits::new().rate(1, HOUR).burst(5).concurrency(2).strict_priority(HOUR);
    client.enqueue_all((100..110).map(Task)).await.unwrap();
    client.enqueue_all(tasks(0..10).map(|job| job.priority(Priority::High))).await.unwrap();
    let worker = worker(&client).register::<Task>(probe.clone()).limits(QUEUE, limits);
    let running = Running::start(worker).await;
    probe.stops_at(&cluster, 2).await;
    probe.release_all();
    probe.stops_at(&cluster, 5).await;
    assert_eq!(probe.started.sorted(), [0, 1, 2, 3, 4]);
    running.stop().await;
}

#[tokio::test]
async fn bringing_a_shard_back_keeps_the_limits_that_a_worker_has_restored_there() {
    let rig = Rig::new().await;
    rig.client.raise_shards(QUEUE, 2).await.unwrap();
    drain(rig.worker(&Probe::instant()).limits(QUEUE, one_per_key())).await;
    let tag: String = rig.server.query(&["HGET", "rill:{task}:meta", "shards"]);
    let state = format!("rill:{{task#{tag}}}:group:workers:state");
    let limits = || rig.server.query::<String>(&["HGET", &state, "limits"]);
    let restored = limits();
    // This is the first shard as a producer leaves it after a loss of data.
    rig.server.run(&["HDEL", "rill:{task}:meta", "shards"]);
    rig.server.run(&["DEL", "rill:{task}:group:workers:state"]);

    rig.client.raise_shards(QUEUE, 2).await.unwrap();
    assert!(!restored.is_empty() && limits() == restored);
}

#[tokio::test]
async fn a_look_at_a_queue_waits_for_shards_that_are_coming_back() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.raise_shards(QUEUE, 2).await.unwrap();
    let keys = ["a", "b", "c", "d"];
    let jobs = keys.map(|key| client.enqueue(Task(1)).unique(key).tag(key));
    let jobs = join_all(jobs.map(IntoFuture::into_future)).await;
    let on_second = jobs.into_iter().position(|job| job.unwrap().shard() == 1).unwrap();
    let key = keys[on_second];
    let proxy = Proxy::start(server.port());
    let looker = Client::connect(proxy.url()).await.unwrap();
    // After a loss of data the second shard takes jobs a moment before the first lists it.
    let meta = "rill:{task}:meta";
    let shards: String = server.query(&["HGET", meta, "shards"]);
    let list_shard_late = async || {
        proxy.clear_commands();
        server.run(&["HDEL", meta, "shards"]);
        server.run(&["HSET", meta, "planned_shards", &shards]);
        eventually("the caller looks again", async || proxy.commands().len() > 8).await;
        server.run(&["HSET", meta, "shards", &shards]);
    };

    let ((), holder) = tokio::join!(biased; list_shard_late(), looker.find_unique::<Task>(key));
    assert!(holder.unwrap().is_some());
    let ((), freed) = tokio::join!(biased; list_shard_late(), looker.free_unique::<Task>(key));
    assert!(freed.unwrap().is_some());
    let ((), erased) = tokio::join!(biased; list_shard_late(), looker.jobs(QUEUE).tag(key).erase());
    assert_eq!(erased.unwrap(), 1);
}
