//! Waiting for a job's output always ends.

use std::time::Duration;

use futures_util::future::join_all;
use rillwork::{Client, Context, ErrorKind, Job, JobHandle, JobState, Next};
use serde::{Deserialize, Serialize};
use testbed::{Cluster, DEADLINE, Proxy, Server, eventually};
use tokio::task::JoinHandle;

use super::fixtures::{
    Act, Actor, Chore, Double, HOUR, SOON, assert_fails, becomes, cut_off, proxied, result, state,
};
use crate::support::{GROUP, Running, drain, server_and_client, worker};

fn spawn_wait(client: &Client, job: &JobHandle<u32>) -> JoinHandle<rillwork::Result<u32>> {
    let job = client.handle(&job.to_string()).unwrap();
    tokio::spawn(async move { result(&job).await })
}

async fn subscribes(server: &Server) {
    let channels = || server.query::<Vec<String>>(&["PUBSUB", "SHARDCHANNELS", "*results"]);
    eventually("the waiter listens", async || !channels().is_empty()).await;
}

#[tokio::test]
async fn a_result_is_the_output_or_the_reason_that_there_is_none() {
    let (_server, client) = server_and_client().await;
    let job = |number, act| client.enqueue(Double(number, act));
    let retried = job(21, Act::FailOnce(SOON)).await.unwrap();
    let dead = job(2, Act::Reject).await.unwrap();
    let cancelled = job(3, Act::Succeed).delay(HOUR).await.unwrap();
    let expired = job(4, Act::Succeed).expires_in(Duration::from_millis(1)).await.unwrap();
    let check = async || {
        let (retried, dead, cancelled, expired) =
            tokio::join!(result(&retried), result(&dead), result(&cancelled), result(&expired));
        assert_eq!(retried.unwrap(), 42);
        assert_fails(dead, ErrorKind::JobDied, "no such customer");
        assert_fails(cancelled, ErrorKind::JobCancelled, "was cancelled");
        assert_fails(expired, ErrorKind::JobExpired, "deadline");
    };

    tokio::join!(check(), async {
        assert_fails(retried.result().timeout(SOON).await, ErrorKind::TimedOut, "has not ended");
        cancelled.cancel().await.unwrap();
        drain(Actor::new().worker(&client)).await;
    });

    check().await;
}

#[tokio::test]
async fn a_job_with_no_record_gives_an_error_and_no_wait() {
    let (_server, client) = server_and_client().await;
    let untracked = client.enqueue(Chore(1, Act::Succeed)).await.unwrap();
    assert_fails(result(&untracked).await, ErrorKind::InvalidInput, "`track`");

    let forgotten = client.enqueue(Double(2, Act::Succeed)).track_for(SOON).await.unwrap();
    let text =
        forgotten.to_string().replace(&forgotten.id().to_string(), &untracked.id().to_string());
    assert_fails(
        result(&client.handle::<u32>(&text).unwrap()).await,
        ErrorKind::UnknownJob,
        "unknown",
    );

    drain(Actor::new().worker(&client)).await;
    becomes(&forgotten, JobState::Unknown).await;
    assert_fails(result(&forgotten).await, ErrorKind::UnknownJob, "record is gone");
    assert_fails(result(&forgotten.in_group("audit")).await, ErrorKind::UnknownGroup, "audit");
}

#[tokio::test]
async fn a_timeout_leaves_the_job_alone_and_never_hides_a_result() {
    let (_server, client) = server_and_client().await;
    let job = client.enqueue(Double(4, Act::Succeed)).await.unwrap();
    assert_fails(job.result().timeout(Duration::ZERO).await, ErrorKind::TimedOut, "has not ended");
    assert_eq!(state(&job).await, JobState::Waiting);

    drain(Actor::new().worker(&client)).await;

    for timeout in [Duration::ZERO, Duration::MAX] {
        assert_eq!(job.result().timeout(timeout).await.unwrap(), 8);
    }
}

#[tokio::test]
async fn an_output_is_read_as_its_own_type_or_as_nothing() {
    let (_server, client) = server_and_client().await;
    let text = client.enqueue(Double(4, Act::Succeed)).await.unwrap().to_string();
    drain(Actor::new().worker(&client)).await;

    result(&client.handle::<()>(&text).unwrap()).await.unwrap();
    let mistyped = client.handle::<String>(&text).unwrap();
    assert_fails(result(&mistyped).await, ErrorKind::Decode, "another type");
}

#[tokio::test]
async fn a_job_that_middleware_answered_for_has_no_output() {
    let (_server, client) = server_and_client().await;
    let job = client.enqueue(Double(4, Act::Succeed)).await.unwrap();

    drain(Actor::new().worker(&client).middleware(async |_: Context, _: Next| Ok(()))).await;

    assert_fails(result(&job).await, ErrorKind::Decode, "no output");
}

#[tokio::test]
async fn each_group_has_its_own_result() {
    let (_server, client) = server_and_client().await;
    for group in [GROUP, "audit"] {
        client.create_group("double", group).await.unwrap();
    }
    let job = client.enqueue(Double(5, Act::Succeed)).await.unwrap();
    let (audited, negate) = (job.in_group("audit"), async |_: Double, _: Context| Ok(0));

    let (primary, audit, ()) = tokio::join!(result(&job), result(&audited), async {
        drain(rillwork::Worker::new("audit").client(client.clone()).register(negate)).await;
        drain(Actor::new().worker(&client)).await;
    });

    assert_eq!([primary.unwrap(), audit.unwrap()], [10, 0]);
}

#[tokio::test]
async fn a_group_that_is_made_again_does_not_inherit_a_result() {
    let (server, client) = server_and_client().await;
    client.set_retention("double", HOUR).await.unwrap();
    for group in [GROUP, "audit"] {
        client.create_group("double", group).await.unwrap();
    }
    let audit = |output: u32| {
        let handler = move |_: Double, _: Context| async move { Ok(output) };
        drain(rillwork::Worker::new("audit").client(client.clone()).register(handler))
    };
    let job = client.enqueue(Double(5, Act::Succeed)).await.unwrap().in_group("audit");
    audit(1).await;
    client.delete_group("double", "audit").await.unwrap();
    client.create_group("double", "audit").await.unwrap();

    let (output, ()) = tokio::join!(result(&job), async {
        subscribes(&server).await;
        // The other group's end is announced on the same channel.
        drain(Actor::new().worker(&client)).await;
        audit(2).await;
    });

    assert_eq!(output.unwrap(), 2);
}

#[tokio::test]
async fn large_outputs_all_arrive_and_one_over_the_limit_kills_its_job() {
    #[derive(Serialize, Deserialize, Job)]
    #[job(output = String)]
    struct Fill(usize);

    const SIZE: usize = 400_000;
    let server = Server::start();
    let client =
        Client::builder().url(server.url()).max_payload(SIZE + 100).connect().await.unwrap();
    let jobs = client.enqueue_all((0..20).map(|_| Fill(SIZE))).await.unwrap();
    let too_large = client.enqueue(Fill(2 * SIZE)).await.unwrap();
    drain(worker(&client).register(async |job: Fill, _: Context| Ok("x".repeat(job.0)))).await;

    for output in join_all(jobs.iter().map(result)).await {
        assert_eq!(output.unwrap().len(), SIZE);
    }
    assert_fails(result(&too_large).await, ErrorKind::JobDied, "cannot store the output");
    assert_fails(
        result(&too_large).await,
        ErrorKind::JobDied,
        "800005 bytes, which is over the client's `max_payload`",
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn ten_thousand_waiters_share_a_few_connections() {
    let (server, client) = server_and_client().await;
    let (proxy, waiter) = proxied(&server).await;
    let jobs = client.enqueue_all((0..10_000).map(|n| Double(n, Act::Succeed))).await.unwrap();
    let waits: Vec<_> = jobs.iter().map(|job| spawn_wait(&waiter, job)).collect();
    subscribes(&server).await;

    drain(Actor::new().worker(&client).concurrency(200)).await;

    for (number, wait) in (0..).zip(waits) {
        assert_eq!(wait.await.unwrap().unwrap(), 2 * number);
    }
    assert!(proxy.total_connections() <= 4, "{}", proxy.total_connections());
}

#[tokio::test]
async fn a_client_that_listens_asks_about_a_new_job_only_once_it_has_ended() {
    const JOBS: u32 = 100;
    let (server, client) = server_and_client().await;
    let (proxy, waiter) = proxied(&server).await;
    let _wait =
        spawn_wait(&waiter, &client.enqueue(Double(0, Act::Succeed)).delay(HOUR).await.unwrap());
    subscribes(&server).await;
    let running = Running::start(Actor::new().worker(&client)).await;
    proxy.clear_commands();

    for number in 0..JOBS {
        let job = client.enqueue(Double(number, Act::Succeed)).await.unwrap();
        assert_eq!(spawn_wait(&waiter, &job).await.unwrap().unwrap(), 2 * number);
    }

    let questions = proxy.commands().len();
    assert!(questions < 3 * JOBS as usize / 2, "{questions} questions about {JOBS} jobs");
    running.stop().await;
}

#[tokio::test]
async fn a_result_comes_though_no_hint_can_be_sent() {
    let (server, client) = server_and_client().await;
    let job = client.enqueue(Double(4, Act::Succeed)).await.unwrap();
    let wait = spawn_wait(&client, &job);
    subscribes(&server).await;
    server.run(&["ACL", "SETUSER", "default", "-spublish"]);

    drain(Actor::new().worker(&client)).await;

    assert_eq!(wait.await.unwrap().unwrap(), 8);
    assert_eq!(server.calls("spublish"), 0);
}

#[tokio::test]
async fn a_wait_outlasts_a_short_outage() {
    let (server, client) = server_and_client().await;
    let (proxy, waiter) = proxied(&server).await;
    let job = client.enqueue(Double(4, Act::Succeed)).await.unwrap();
    let wait = spawn_wait(&waiter, &job);
    subscribes(&server).await;

    cut_off(&proxy);
    let begun_in_the_outage = spawn_wait(&waiter, &job);
    drain(Actor::new().worker(&client)).await;
    proxy.accept();

    assert_eq!(wait.await.unwrap().unwrap(), 8);
    assert_eq!(begun_in_the_outage.await.unwrap().unwrap(), 8);
}

#[tokio::test]
async fn a_wait_fails_once_redis_has_been_away_for_the_clients_timeout() {
    let (server, client) = server_and_client().await;
    let proxy = Proxy::start(server.port());
    let waiter = Client::builder().url(proxy.url()).timeout(Duration::from_millis(900));
    let waiter = waiter.connect().await.unwrap();
    let job = client.enqueue(Double(4, Act::Succeed)).await.unwrap();

    cut_off(&proxy);

    let error = spawn_wait(&waiter, &job).await.unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
}

#[tokio::test]
async fn a_cluster_node_that_hangs_holds_up_no_other_nodes_results() {
    let cluster = Cluster::builder().node_timeout(HOUR).start();
    let client = Client::builder().url(cluster.url()).timeout(HOUR).connect().await.unwrap();
    let (healthy, hung) = (cluster.owner("{double}"), cluster.owner("{chore}"));
    assert!(healthy != hung);
    let stuck = client.enqueue(Chore(1, Act::Succeed)).track().await.unwrap();
    let doubler = worker(&client).register::<Double>(Actor::new());
    let _running = Running::start(doubler).await;
    let job =
        async |number| client.enqueue(Double(number, Act::Succeed)).delay(SOON).await.unwrap();
    let stuck = tokio::spawn(stuck.result().into_future());
    assert_eq!(result(&job(1).await).await.unwrap(), 2);
    subscribes(hung).await;

    hung.run(&["CLIENT", "PAUSE", "60000", "WRITE"]);
    let paused = async || hung.info::<u32>("blocked_clients") > 0;
    eventually("a question hangs", paused).await;

    // Each question to the hung node takes three seconds to fail.
    let one_by_one = async {
        for number in 0..15 {
            assert_eq!(result(&job(number).await).await.unwrap(), 2 * number);
        }
    };
    tokio::time::timeout(DEADLINE, one_by_one).await.expect("the results are held up");
    assert!(!stuck.is_finished());
}

#[tokio::test]
async fn a_time_beyond_100_years_counts_as_100_years() {
    const CENTURY: std::ops::Range<u64> = 99 * 365 * 86_400..101 * 365 * 86_400;
    let (server, client) = server_and_client().await;
    let kept = client.enqueue(Double(1, Act::Succeed)).track_for(Duration::MAX).await.unwrap();
    let late = client.enqueue(Double(2, Act::FailOnce(Duration::MAX))).await.unwrap();
    drain(Actor::new().worker(&client)).await;

    let record = format!("rill:{{double}}:group:{GROUP}:job:{}", kept.id());
    let due = late
        .status()
        .await
        .unwrap()
        .due_at()
        .unwrap()
        .duration_since(std::time::SystemTime::now())
        .unwrap();
    assert!(
        CENTURY.contains(&server.query(&["TTL", &record])) && CENTURY.contains(&due.as_secs()),
        "{due:?}"
    );
}
