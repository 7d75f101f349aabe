//! A follow-up arrives once, whichever step of its way fails.

use rillwork::{Client, Context, JobResult};
use testbed::{Cluster, Fault, Proxy, Request, Sentinel, Server, eventually};

use super::fixtures::{Act, Actor, CHORES, Chore, Double, cut_off, keys_with, proxied};
use crate::support::{
    GROUP, QUEUE, Running, Task, counts, counts_become, drain, server_and_client, worker,
};

const SOURCE: &[u8] = b"rill:{task}:";
const TARGET: &[u8] = b"rill:{chore}:";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Step {
    Commit,
    ListTargets,
    ReadRows,
    Deliver,
    DropRows,
}

const STEPS: [Step; 5] =
    [Step::Commit, Step::ListTargets, Step::ReadRows, Step::Deliver, Step::DropRows];

fn step_of(request: &Request<'_>) -> Option<Step> {
    match request.args().get(3..).filter(|_| request.is("EVALSHA"))? {
        [SOURCE, rest @ ..] if rest.contains(&&b"done"[..]) => Some(Step::Commit),
        [SOURCE] => Some(Step::ListTargets),
        [SOURCE, TARGET, _] => Some(Step::ReadRows),
        [TARGET, SOURCE, ..] => Some(Step::Deliver),
        [SOURCE, TARGET, _, _] => Some(Step::DropRows),
        _ => None,
    }
}

async fn stage_two(task: Task, ctx: Context) -> JobResult {
    for number in [2 * task.0, 2 * task.0 + 1] {
        ctx.follow_up(Chore(number, Act::Succeed)).await?;
    }
    Ok(())
}

/// `source` is the server of the first queue. The proxies carry all of the worker's traffic.
async fn fail_each_step(client: &Client, source: &Server, proxies: &[Proxy]) {
    let running = Running::start(worker(client).register(stage_two)).await;
    let mut tasks = 0;
    let mut relay_one = async || {
        client.enqueue(Task(tasks)).await.unwrap();
        tasks += 1;
        counts_become(client, QUEUE, GROUP, [0; 4]).await;
        let is_empty = async || keys_with(source, ":outboxes").is_empty();
        eventually("the outbox is empty", is_empty).await;
    };
    // This loads the scripts.
    relay_one().await;
    for step in STEPS {
        for fault in [Fault::DropRequest, Fault::DropReply, Fault::HoldAndCut] {
            let arm = |proxy: &Proxy| proxy.fail_on(fault, move |sent| step_of(sent) == Some(step));
            let armed: Vec<_> = proxies.iter().map(arm).collect();
            relay_one().await;
            let fired = || armed.iter().find(|each| each.fired());
            eventually(&format!("{fault:?} at {step:?}"), async || fired().is_some()).await;
            proxies.iter().for_each(Proxy::disarm);
            if fault == Fault::HoldAndCut {
                relay_one().await;
                fired().unwrap().release();
            }
        }
    }
    running.stop().await;

    let actor = Actor::new();
    drain(actor.worker(client)).await;
    assert_eq!(actor.starts.sorted(), (0..2 * tasks).collect::<Vec<_>>());
}

#[tokio::test]
async fn follow_ups_cross_queues_once_whichever_call_is_lost_or_repeated() {
    let server = Server::start();
    let (proxy, client) = proxied(&server).await;
    fail_each_step(&client, &server, &[proxy]).await;
}

#[tokio::test]
async fn follow_ups_cross_cluster_nodes_once_whichever_call_is_lost_or_repeated() {
    let cluster = Cluster::start();
    let source = cluster.owner(SOURCE);
    assert!(source != cluster.owner(TARGET));
    let proxies: Vec<_> = cluster.nodes().iter().map(|node| Proxy::start(node.port())).collect();
    let ports: Vec<_> = proxies.iter().map(Proxy::port).collect();
    for (node, port) in cluster.nodes().iter().zip(&ports) {
        node.run(&["CONFIG", "SET", "cluster-announce-port", &port.to_string()]);
    }
    let knows_the_proxies = |node: &Server| {
        let view: String = node.query(&["CLUSTER", "NODES"]);
        ports.iter().all(|port| view.contains(&format!(":{port}@")))
    };
    eventually("the nodes name the proxies", async || {
        cluster.nodes().iter().all(knows_the_proxies)
    })
    .await;

    let client = Client::connect(cluster.url_via(&ports)).await.unwrap();
    fail_each_step(&client, source, &proxies).await;
}

#[tokio::test]
async fn another_worker_finishes_what_a_dead_one_was_delivering() {
    for step in [Step::Deliver, Step::DropRows] {
        let (server, client) = server_and_client().await;
        let (proxy, doomed) = proxied(&server).await;
        let held = proxy.fail_on(Fault::Hold, move |request| step_of(request) == Some(step));
        client.enqueue(Task(0)).await.unwrap();
        let _dead = tokio::spawn(worker(&doomed).register(stage_two).drain());
        eventually("the rows are on their way", async || held.fired()).await;
        cut_off(&proxy);

        drain(worker(&client).register(stage_two)).await;

        assert_eq!(counts(&client, CHORES, GROUP).await, [2, 0, 0, 0], "{step:?}");
    }
}

#[tokio::test]
async fn under_sentinel_follow_ups_that_only_a_deposed_primary_took_come_again() {
    let (server, client) = server_and_client().await;
    let (proxy, deployment) = (Proxy::start(server.port()), Sentinel::start());
    let sentinel = &deployment.sentinels()[0];
    sentinel.run(&["SENTINEL", "MONITOR", "proxied", "127.0.0.1", &proxy.port().to_string(), "9"]);
    let url = format!("redis+sentinel://127.0.0.1:{}/proxied", sentinel.port());
    let behind_sentinel = Client::connect(url).await.unwrap();
    let held = proxy.fail_on(Fault::Hold, |request| step_of(request) == Some(Step::DropRows));
    client.enqueue(Task(0)).await.unwrap();
    let running = Running::start(worker(&behind_sentinel).register(stage_two)).await;
    eventually("the rows have arrived", async || held.fired()).await;

    // This leaves the server as a successor would be that never got the delivery.
    assert_eq!(server.query::<u32>(&["DEL", "rill:{chore}:stream", "rill:{chore}:relayed"]), 2);
    held.release();
    eventually("the outbox is empty", async || keys_with(&server, ":outboxes").is_empty()).await;
    running.stop().await;

    let actor = Actor::new();
    drain(actor.worker(&client)).await;
    assert_eq!(actor.starts.sorted(), [0, 1]);
}

#[tokio::test]
async fn a_target_that_fails_holds_up_no_other_and_gets_its_jobs_later() {
    let (server, client) = server_and_client().await;
    let to_both = async |task: Task, ctx: Context| {
        ctx.follow_up(Chore(task.0, Act::Succeed)).await?;
        ctx.follow_up(Double(task.0, Act::Succeed)).await?;
        Ok(())
    };
    let running = Running::start(worker(&client).register(to_both)).await;
    server.run(&["SET", "rill:{chore}:relayed", "in the way"]);

    for count in 1..=2 {
        client.enqueue(Task(0)).await.unwrap();
        let waiting = async || client.stats("double", GROUP).await.map(|stats| stats.waiting());
        eventually("the other target has its job", async || waiting().await.ok() == Some(count))
            .await;
    }
    eventually("the worker reports the trouble", async || !running.health.is_ready()).await;
    server.run(&["DEL", "rill:{chore}:relayed"]);

    counts_become(&client, CHORES, GROUP, [2, 0, 0, 0]).await;
    running.stop().await;
}
