//! Workers and servers.

use std::time::{Duration, SystemTime};

use rillwork::{Client, Context, ErrorKind, Worker};
use testbed::{Cluster, Proxy, Server, ServerBinary, eventually};

use crate::support::{GROUP, QUEUE, Running, Seen, Task, counts_become, server_and_client, worker};

fn holding(client: &Client, name: &str) -> Worker {
    worker(client).name(name).register(async |_: Task, ctx: Context| {
        ctx.cancelled().await;
        Ok(())
    })
}

#[tokio::test]
async fn workers_are_listed_by_name_with_their_jobs_until_they_stop() {
    let (_server, client) = server_and_client().await;
    let (start, lease) = (SystemTime::now() - Duration::from_secs(1), Duration::from_secs(20));
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.raise_shards(QUEUE, 3).await.unwrap();
    for number in 0..6 {
        client.enqueue(Task(number)).key(number.to_string()).await.unwrap();
    }
    let busy = Running::start(holding(&client, "busy").lease(lease)).await;
    counts_become(&client, QUEUE, GROUP, [0, 6, 0, 0]).await;
    let idle = Running::start(holding(&client, "an-idle").lease(lease)).await;

    let workers = client.workers(QUEUE, GROUP).await.unwrap();
    assert_eq!(workers.len(), 2);
    for (worker, (name, jobs)) in workers.iter().zip([("an-idle", 0), ("busy", 6)]) {
        assert!(worker.name().starts_with(name) && worker.is_alive(), "{worker:?}");
        assert_eq!((worker.running(), worker.lease()), (jobs, lease));
        let times = [start, worker.in_contact_since(), worker.last_seen(), SystemTime::now()];
        assert!(times.is_sorted(), "{times:?}");
    }
    idle.stop().await;
    busy.stop().await;
    assert!(client.workers(QUEUE, GROUP).await.unwrap().is_empty());
    assert_eq!(client.workers(QUEUE, "wrokers").await.unwrap_err().kind(), ErrorKind::UnknownGroup);
}

#[tokio::test]
async fn a_silent_worker_is_listed_until_its_jobs_are_taken_over() {
    let (server, client) = server_and_client().await;
    let (proxy, lease) = (Proxy::start(server.port()), Duration::from_secs(1));
    let cut_off = Client::connect(proxy.url()).await.unwrap();
    client.enqueue(Task(1)).await.unwrap();
    let _silent = Running::start(holding(&cut_off, "silent").lease(lease)).await;
    counts_become(&client, QUEUE, GROUP, [0, 1, 0, 0]).await;
    proxy.blackhole();

    let workers = async || client.workers(QUEUE, GROUP).await.unwrap();
    eventually("its lease has passed", async || !workers().await[0].is_alive()).await;
    assert_eq!(workers().await[0].running(), 1);
    let heir =
        Running::start(worker(&client).name("heir").lease(lease).register(Seen::new())).await;
    eventually(
        "only the heir is left",
        async || matches!(&workers().await[..], [only] if only.name().starts_with("heir")),
    )
    .await;
    heir.stop().await;
}

#[tokio::test]
async fn a_server_tells_what_puts_jobs_at_risk() {
    let (server, client) = server_and_client().await;
    let facts = async || {
        let [info] = &client.servers().await.unwrap()[..] else { panic!("there is one server") };
        assert_eq!(info.address(), format!("127.0.0.1:{}", server.port()));
        assert_eq!(info.version(), Some(ServerBinary::find().unwrap().version()));
        assert!(info.used_memory() > Some(100_000));
        let policy = info.eviction_policy().unwrap().to_owned();
        (policy, info.max_memory(), info.has_append_only_file(), info.saves_snapshots())
    };
    assert_eq!(facts().await, ("noeviction".into(), None, Some(false), Some(false)));

    server.run(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru", "maxmemory", "100000000"]);
    server.run(&["CONFIG", "SET", "appendonly", "yes", "save", "3600 1"]);
    assert_eq!(facts().await, ("allkeys-lru".into(), Some(100_000_000), Some(true), Some(true)));
}

#[tokio::test]
async fn a_server_that_forbids_config_tells_the_rest() {
    let server = Server::start();
    server.run(&["ACL", "SETUSER", "default", "-config"]);
    let servers = Client::connect(server.url()).await.unwrap().servers().await.unwrap();
    assert_eq!(
        (servers[0].saves_snapshots(), servers[0].eviction_policy()),
        (None, Some("noeviction"))
    );
}

#[tokio::test]
async fn each_primary_of_a_cluster_is_described_once() {
    let cluster = Cluster::builder().replicas().start();
    let mut wanted = Vec::new();
    for (primary, bytes) in cluster.primaries().into_iter().zip(100_000_000u64..) {
        primary.run(&["CONFIG", "SET", "maxmemory", &bytes.to_string()]);
        wanted.push((format!("127.0.0.1:{}", primary.port()), Some(bytes)));
    }
    let servers = Client::connect(cluster.url()).await.unwrap().servers().await.unwrap();
    let mut found: Vec<_> =
        servers.iter().map(|info| (info.address().to_owned(), info.max_memory())).collect();
    found.sort_by_key(|&(_, bytes)| bytes);
    assert_eq!(found, wanted);
}
