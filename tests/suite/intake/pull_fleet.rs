//! Consumers among others, under limits, and through faults.

use std::time::Duration;

use rillwork::{Client, Consumer, ErrorKind, Limits, NewJob};
use testbed::{Cluster, Fault, Proxy, Server, eventually};
use tokio::time::Instant;

use super::{SOON, assert_refused, consumer, deaths, has_none, shard, take};
use crate::support::{GROUP, QUEUE, Task, counts, counts_become, server_and_client, worker};

const LEASE: Duration = Duration::from_secs(1);

async fn short_leased(client: &Client) -> Consumer<Task> {
    worker(client).lease(LEASE).pull().await.unwrap()
}

async fn behind_proxy(server: &Server) -> (Proxy, Consumer<Task>) {
    let proxy = Proxy::start(server.port());
    let client = Client::builder().url(proxy.url()).timeout(2 * LEASE).connect().await.unwrap();
    (proxy, short_leased(&client).await)
}

#[tokio::test]
async fn a_held_job_outlasts_its_lease_and_its_timeout() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Task(0)).timeout(SOON).await.unwrap();
    let (holder, peer) = (short_leased(&client).await, short_leased(&client).await);
    let job = take(&holder).await;
    assert!(peer.next(3 * LEASE).await.unwrap().is_none());
    assert!(!job.context().is_cancelled());
    job.ack().await.unwrap();
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
}

#[tokio::test]
async fn a_silent_consumers_job_is_taken_over_and_its_late_nack_is_refused() {
    let (server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();
    let ((proxy, silent), peer) = (behind_proxy(&server).await, short_leased(&client).await);
    let lost = take(&silent).await;
    proxy.refuse();
    proxy.cut();

    let job = take(&peer).await;
    assert_eq!((job.context().id(), job.context().attempt()), (lost.context().id(), 1));
    proxy.accept();
    eventually("the first holder is told", async || lost.context().is_cancelled()).await;
    assert_refused(lost.nack("late").await, ErrorKind::LeaseLost, "no longer holds");
    job.ack().await.unwrap();
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
}

#[tokio::test]
async fn an_outcome_is_refused_after_a_takeover_that_the_consumer_has_not_noticed() {
    let (server, client) = server_and_client().await;
    let consumer = consumer(&client).await;
    for number in 0..3 {
        let entry = client.enqueue(Task(number)).await.unwrap().entry_id().unwrap();
        let job = take(&consumer).await;
        if number == 0 {
            job.context().follow_up(Task(9)).await.unwrap();
        }
        server.run(&["XCLAIM", "rill:{task}:stream", GROUP, "other", "0", &entry]);
        let outcome = if number < 2 { job.ack().await } else { job.nack("late").await };
        assert_refused(outcome, ErrorKind::LeaseLost, "no longer holds");
    }
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0, 3, 0, 0]);
}

#[tokio::test]
async fn an_ack_whose_reply_is_lost_still_succeeds() {
    let (server, client) = server_and_client().await;
    let (proxy, consumer) = behind_proxy(&server).await;
    client.enqueue_all([Task(0), Task(1)]).await.unwrap();
    // The server then has the script.
    take(&consumer).await.ack().await.unwrap();

    let job = take(&consumer).await;
    let lost = proxy.fail_on(Fault::DropReply, |request| request.args().contains(&&b"done"[..]));
    job.ack().await.unwrap();
    assert!(lost.fired());
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
}

#[tokio::test]
async fn a_job_that_keeps_killing_its_consumers_is_given_up() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    let entry = client.enqueue(Task(0)).await.unwrap().entry_id().unwrap();
    let stream = "rill:{task}:stream";
    server.run(&["XREADGROUP", "GROUP", GROUP, "dead", "STREAMS", stream, ">"]);
    server.run(&["XCLAIM", stream, GROUP, "dead", "0", &entry, "IDLE", "60000", "RETRYCOUNT", "5"]);

    let consumer = short_leased(&client).await;
    eventually("the job is dead", async || {
        assert!(has_none(&consumer).await);
        deaths(&client, QUEUE).await == ["crashed: the job's worker died 5 times"]
    })
    .await;
}

#[tokio::test]
async fn a_job_whose_delivery_is_lost_or_abandoned_comes_again() {
    let (server, client) = server_and_client().await;
    let (proxy, consumer) = behind_proxy(&server).await;
    assert!(has_none(&consumer).await);
    // Only a look has a count of one after the consumer's name, and then three more arguments.
    let is_look = |request: &testbed::Request<'_>| {
        request.is("EVALSHA")
            && matches!(request.args(), [_, _, _, _, _, _, most, _, _, _] if most == b"1")
    };

    client.enqueue(Task(0)).await.unwrap();
    let lost = proxy.fail_on(Fault::DropReply, is_look);
    take(&consumer).await.ack().await.unwrap();
    assert!(lost.fired());

    client.enqueue(Task(1)).await.unwrap();
    let held = proxy.fail_on(Fault::Hold, is_look);
    tokio::select! {
        job = consumer.try_next() => panic!("the look was not held: {job:?}"),
        () = eventually("the look is on its way", async || held.fired()) => {}
    }
    held.release();
    let job = take(&consumer).await;
    assert_eq!((job.0, job.context().attempt()), (1, 1));
}

#[tokio::test]
async fn through_an_outage_calls_fail_by_name_and_an_ack_still_arrives() {
    let (server, client) = server_and_client().await;
    client.enqueue_all([Task(0), Task(1)]).await.unwrap();
    let (proxy, consumer) = behind_proxy(&server).await;
    let job = take(&consumer).await;
    proxy.refuse();
    proxy.cut();
    let (next, ack) = tokio::join!(consumer.next(SOON), job.ack());
    assert_eq!(next.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_refused(ack, ErrorKind::Unavailable, "keeps sending it");

    proxy.accept();
    let job = take(&consumer).await;
    assert_eq!(job.0, 1);
    counts_become(&client, QUEUE, GROUP, [0, 1, 0, 0]).await;
}

#[tokio::test]
async fn a_limit_on_concurrency_holds_across_consumers() {
    let (_server, client) = server_and_client().await;
    client.enqueue_all((0..3).map(Task)).await.unwrap();
    let declaring = worker(&client).limits(QUEUE, Limits::new().concurrency(2));
    let (one, other) = (declaring.pull::<Task>().await.unwrap(), consumer(&client).await);
    let (first, _second) = (take(&one).await, take(&other).await);
    assert!(has_none(&one).await && has_none(&other).await);
    first.ack().await.unwrap();
    assert_eq!(other.try_next().await.unwrap().unwrap().0, 2);
}

#[tokio::test]
async fn a_busy_key_is_stepped_over_and_keeps_its_order_through_a_hand_back() {
    let (_server, client) = server_and_client().await;
    let busy = (0..1200).map(|number| NewJob::new(Task(number)).key("busy"));
    client.enqueue_all(busy.chain([NewJob::new(Task(9999)).key("quiet")])).await.unwrap();
    let limits = Limits::new().per_key_concurrency(1);
    let consumer = worker(&client).limits(QUEUE, limits).pull::<Task>().await.unwrap();
    let first = take(&consumer).await;
    let quiet = consumer.try_next().await.unwrap().unwrap();
    assert_eq!((first.0, quiet.0), (0, 9999));

    drop(first);
    for number in 0..3 {
        let job = take(&consumer).await;
        assert_eq!(job.0, number);
        job.ack().await.unwrap();
    }
}

#[tokio::test]
async fn a_rate_and_a_pause_are_obeyed() {
    let (_server, client) = server_and_client().await;
    client.enqueue_all((0..5).map(Task)).await.unwrap();
    let limits = Limits::new().rate(1, 2 * SOON);
    let consumer = worker(&client).limits(QUEUE, limits).pull::<Task>().await.unwrap();
    let start = Instant::now();
    for _ in 0..4 {
        take(&consumer).await.ack().await.unwrap();
    }
    assert!(start.elapsed() >= 5 * SOON);

    client.pause(QUEUE, GROUP).await.unwrap();
    assert!(consumer.next(4 * SOON).await.unwrap().is_none());
    let (job, resumed) = tokio::join!(take(&consumer), client.resume(QUEUE, GROUP));
    resumed.unwrap();
    assert_eq!(job.0, 4);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_shard_is_served_on_one_server_and_on_a_cluster() {
    let (server, cluster) = (Server::start(), Cluster::start());
    for url in [server.url(), cluster.url()] {
        let client = Client::connect(url).await.unwrap();
        shard(&client, 6).await;
        let consumer = consumer(&client).await;
        let jobs = || (0..60).map(|number| NewJob::new(Task(number)).unique(number.to_string()));
        client.enqueue_all(jobs().chain(jobs())).await.unwrap();

        let mut taken = Vec::new();
        while let Some(job) = consumer.try_next().await.unwrap() {
            taken.push((job.0, job.context().handle().shard()));
            job.ack().await.unwrap();
        }
        let mut first_shards: Vec<_> = taken[..6].iter().map(|&(_, shard)| shard).collect();
        first_shards.sort_unstable();
        assert_eq!(first_shards, [0, 1, 2, 3, 4, 5]);
        taken.sort_unstable();
        assert!(taken.iter().map(|&(number, _)| number).eq(0..60));
        consumer.close().await.unwrap();
        assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
    }
}
