use std::time::Duration;

use rillwork::{Client, Confirm, Context, ErrorKind, Job, JobResult, Worker};
use serde::{Deserialize, Serialize};
use testbed::{Cluster, Server, eventually, eventually_within};
use tokio::time::Instant;

use super::{
    assert_error, connect,
    load::{Load, Stored, courier},
};
use crate::support::{GROUP, Running, Seen, Task, counts_become, worker};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn work_goes_on_after_the_only_seed_is_killed_and_another_primary_freezes() {
    let cluster = Cluster::builder().replicas().start();
    let [seed, other, _] = cluster.primaries()[..] else { panic!("there are three primaries") };
    let client = connect(cluster.url_via(&[seed.port()])).await;
    let (running, done) = courier(&client).await;
    let mut load = Load::start(&client, Confirm::none());
    let mut confirmed = Load::start(&client, Confirm::replicas(1));
    confirmed.flows("at first", &done).await;

    seed.kill();
    cluster.wait_until_recovered();
    load.flows("after a kill", &done).await;
    other.freeze();
    cluster.wait_until_recovered();
    load.flows("after a freeze", &done).await;
    eventually("the worker is ready", async || running.health.is_ready()).await;

    other.thaw();
    seed.start_again();
    confirmed.accepts(20).await;
    let (plain, confirmed) = (load.stop().await, confirmed.stop().await);
    let stored = Stored::on(&cluster.primaries());
    assert_eq!(stored.missing(&confirmed), [0; 0]);
    assert!(stored.missing(&plain).len() < plain.len());
    stored.all_end_done(&client, &done).await;
    running.stop().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn resharding_and_a_manual_failover_lose_no_job_and_cross_no_reply() {
    let cluster = Cluster::builder().replicas().node_timeout(Duration::from_secs(5)).start();
    let (client, idle) = (connect(cluster.url()).await, connect(cluster.url()).await);
    let (running, done) = courier(&client).await;
    let mut load = Load::start(&client, Confirm::none());
    load.flows("at first", &done).await;

    for source in cluster.primaries() {
        let streams: Vec<String> = source.query(&["KEYS", "rill:{parcel*}:stream"]);
        let target = cluster.primaries().into_iter().find(|&other| other != source).unwrap();
        let migration = cluster.begin_migration(cluster.slot(&streams[0]), target);
        source.reset_stats();
        assert!(migration.move_key(&streams[0]));
        let refused = || source.info::<u32>("total_error_replies");
        eventually("requests meet the half-moved slot", async || refused() > 20).await;
        migration.finish();
        load.flows("after a migration", &done).await;
    }

    cluster.failover(cluster.owner("task"));
    load.flows("after a failover", &done).await;
    // This client still takes the demoted node for the primary.
    idle.enqueue(Task(1)).confirm(Confirm::replicas(1)).await.unwrap();

    let (receipts, stored) = (load.stop().await, Stored::on(&cluster.primaries()));
    assert!(load.errors().is_empty(), "{:?}", load.errors());
    assert_eq!(stored.missing(&receipts), [0; 0]);
    stored.all_end_done(&client, &done).await;
    running.stop().await;
}

/// One of a hundred kinds, each with its own queue.
#[derive(Serialize, Deserialize)]
struct Nth<const TENS: u8, const ONES: u8>;

impl<const TENS: u8, const ONES: u8> Job for Nth<TENS, ONES> {
    const KIND: &'static str = match std::str::from_utf8(&[b'q', b'0' + TENS, b'0' + ONES]) {
        Ok(kind) => kind,
        Err(_) => panic!("digits are UTF-8"),
    };
    type Output = ();
}

/// Registers the kind, and makes a way to enqueue it.
fn add_kind<J: Job<Output = ()>>(
    worker: Worker,
    job: fn() -> J,
    seen: &Seen<String>,
    kinds: &mut Kinds,
) -> Worker {
    kinds.push((J::KIND, Box::new(move || rillwork::NewJob::new(job()))));
    let seen = seen.clone();
    worker.register(move |_: J, ctx: Context| {
        seen.add(ctx.queue().to_owned());
        std::future::ready(JobResult::Ok(()))
    })
}

type Kinds = Vec<(&'static str, Box<dyn Fn() -> rillwork::NewJob>)>;

macro_rules! worker_of {
    ($client:expr, $seen:expr, $($tens:literal)*) => {{
        let (mut worker, mut kinds) = (worker($client), Kinds::new());
        $(worker_of!(@ten worker, $seen, kinds, $tens, 0 1 2 3 4 5 6 7 8 9);)*
        (worker, kinds)
    }};
    (@ten $worker:ident, $seen:expr, $kinds:ident, $tens:literal, $($ones:literal)*) => {
        $($worker = add_kind($worker, || Nth::<$tens, $ones>, $seen, &mut $kinds);)*
    };
}

#[tokio::test]
async fn a_hundred_queues_share_a_few_connections_and_hear_of_new_jobs() {
    let cluster = Cluster::builder().node_timeout(Duration::from_secs(10)).start();
    let plain = Client::connect(cluster.nodes()[0].url()).await.unwrap_err();
    assert_error(&plain, ErrorKind::InvalidUrl, "start the URL with `redis+cluster://`");

    cluster.nodes().iter().for_each(Server::reset_stats);
    let (client, seen) = (connect(cluster.url()).await, Seen::new());
    let (worker, kinds) = worker_of!(&client, &seen, 0 1 2 3 4 5 6 7 8 9);
    let running = Running::start(worker).await;
    let channels = |node: &Server| node.query::<Vec<String>>(&["PUBSUB", "SHARDCHANNELS"]).len();
    let subscribed = async || cluster.nodes().iter().map(channels).sum::<usize>() == 2 * 100;
    eventually("the worker listens on every queue", subscribed).await;

    // By polling alone, one after another, these would take about 50 s.
    eventually_within("each job runs in turn", Duration::from_secs(20), async || {
        for (index, (_, job)) in kinds.iter().enumerate() {
            client.enqueue_all([job()]).await.unwrap();
            seen.reaches(index + 1).await;
        }
        true
    })
    .await;
    assert!(seen.in_order().iter().eq(kinds.iter().map(|(kind, _)| kind)));
    for node in cluster.nodes() {
        // The worker has three, and its client one. Asking for the slots takes one for a moment.
        assert!(node.connected_clients() <= 4, "{}", node.query::<String>(&["CLIENT", "LIST"]));
        assert!(node.info::<u32>("total_connections_received") <= 8);
    }
    running.stop().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_dead_node_stalls_no_queue_on_the_others() {
    let cluster = Cluster::builder().arg("--cluster-require-full-coverage", "no").start();
    // The worst one to lose, since every process adds its queues to the list that it holds.
    let mut prefixes = ["a", "b", "c", "d"].into_iter();
    let holder = |prefix: &str| cluster.owner(format!("{prefix}:queues"));
    let prefix = prefixes.find(|prefix| holder(prefix) != cluster.owner("task")).unwrap();
    let (lost, builder) = (holder(prefix), Client::builder().url(cluster.url()).prefix(prefix));
    let (old, seen) = (builder.clone().connect().await.unwrap(), Seen::new());
    let (worker, mut kinds) = worker_of!(&old, &seen, 0);
    let (stuck, _) = kinds.iter().find(|(kind, _)| cluster.owner(kind) == lost).unwrap();
    let stuck = *stuck;
    kinds.retain(|(kind, _)| cluster.owner(kind) != lost);
    let running = Running::start(worker.shutdown_timeout(Duration::ZERO)).await;

    lost.freeze();
    let frozen_at = Instant::now();
    while frozen_at.elapsed() < Duration::from_secs(4) || running.health.is_ready() {
        assert!(frozen_at.elapsed() < testbed::DEADLINE, "the worker does not notice");
        let wanted = seen.len() + kinds.len();
        old.enqueue_all(kinds.iter().map(|(_, job)| job()).collect::<Vec<_>>()).await.unwrap();
        seen.reaches(wanted).await;
    }

    let (new, tasks) = (builder.connect().await.unwrap(), Seen::new());
    new.enqueue(Task(1)).await.unwrap();
    let newcomer = Running::start(crate::support::worker(&new).register(tasks.clone())).await;
    tasks.reaches(1).await;
    newcomer.stop().await;

    lost.thaw();
    counts_become(&old, stuck, GROUP, [0; 4]).await;
    let listed = async || new.queues().await.unwrap().contains(&"task".to_owned());
    eventually("the new queue is listed after all", listed).await;
    eventually("the worker is ready", async || running.health.is_ready()).await;
    running.stop().await;
}
