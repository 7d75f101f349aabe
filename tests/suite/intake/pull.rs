use std::time::Duration;

use futures_util::future::join_all;
use rillwork::{Client, ErrorKind, Job, JobError, Priority, Worker};
use serde::{Deserialize, Serialize};
use testbed::{Server, eventually};
use tokio::time::Instant;

use super::{HOUR, SOON, assert_refused, consumer, deaths, has_none, take};
use crate::support::{GROUP, QUEUE, Seen, Task, counts, counts_become, server_and_client, worker};

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "render", queue = "task", output = String)]
struct Render;

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "task")]
struct NotATask(String);

#[tokio::test]
async fn jobs_are_taken_one_at_a_time_and_an_ack_returns_once_redis_has_it() {
    let (_server, client) = server_and_client().await;
    client.enqueue_all((0..3).map(Task)).await.unwrap();
    let consumer = consumer(&client).await;
    for (number, left) in [(0, 2), (1, 1), (2, 0)] {
        let job = consumer.try_next().await.unwrap().unwrap();
        assert_eq!((job.0, counts(&client, QUEUE, GROUP).await), (number, [left, 1, 0, 0]));
        job.ack().await.unwrap();
        assert_eq!(counts(&client, QUEUE, GROUP).await, [left, 0, 0, 0]);
    }
    assert!(has_none(&consumer).await);
}

#[tokio::test]
async fn an_empty_queue_is_waited_on_without_busy_polling() {
    let (server, client) = server_and_client().await;
    let (consumer, start) = (consumer(&client).await, Instant::now());
    assert!(consumer.next(10 * SOON).await.unwrap().is_none());
    assert!(start.elapsed() >= 10 * SOON);
    // Each look reads two lanes.
    assert!((2..30).contains(&server.calls("xreadgroup")), "{:?}", server.command_calls());
}

#[tokio::test]
async fn every_waiting_caller_gets_a_job_that_arrives() {
    let (server, client) = server_and_client().await;
    let consumer = consumer(&client).await;
    let callers = join_all((0..5).map(|_| consumer.next(Duration::MAX)));
    let produce = async {
        eventually("all have looked", async || server.calls("xreadgroup") >= 10).await;
        client.enqueue_all((0..4).map(Task)).await.unwrap();
        client.enqueue(Task(4)).delay(SOON).await.unwrap();
    };
    let both = async { tokio::join!(callers, produce).0 };
    let jobs = tokio::time::timeout(testbed::DEADLINE, both).await.unwrap();
    let mut numbers: Vec<_> = jobs.into_iter().map(|job| job.unwrap().unwrap().0).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, [0, 1, 2, 3, 4]);
}

#[tokio::test]
async fn an_output_reaches_the_producer_and_one_that_is_too_large_is_an_error() {
    let server = Server::start();
    let client = Client::builder().url(server.url()).max_payload(100).connect().await.unwrap();
    let handles = client.enqueue_all([Render, Render]).await.unwrap();
    let consumer = worker(&client).pull::<Render>().await.unwrap();
    take(&consumer).await.ack_with("a page".into()).await.unwrap();
    assert_eq!(handles[0].result().timeout(testbed::DEADLINE).await.unwrap(), "a page");

    let too_large = take(&consumer).await.ack_with("x".repeat(200)).await;
    assert_refused(too_large, ErrorKind::Encode, "output");
    assert_refused(
        handles[1].result().timeout(testbed::DEADLINE).await,
        ErrorKind::JobDied,
        "output",
    );
}

#[tokio::test]
async fn a_nack_retries_as_a_handlers_error_would() {
    let (_server, client) = server_and_client().await;
    let consumer = consumer(&client).await;
    client.enqueue(Task(0)).await.unwrap();
    for attempt in 1..=3 {
        let job = take(&consumer).await;
        assert_eq!(job.context().attempt(), attempt);
        job.nack(format!("failure {attempt}")).await.unwrap();
    }
    for error in [JobError::permanent("hopeless"), JobError::retry_after(HOUR, "later")] {
        client.enqueue(Task(1)).await.unwrap();
        take(&consumer).await.nack(error).await.unwrap();
    }
    assert!(has_none(&consumer).await);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0, 0, 1, 2]);
    let mut deaths = deaths(&client, QUEUE).await;
    deaths.sort();
    assert_eq!(deaths, ["exhausted: failure 3", "permanent: hopeless"]);
}

#[tokio::test]
async fn a_dropped_job_is_handed_back_at_no_cost() {
    let (_server, client) = server_and_client().await;
    let handle = client.enqueue(Task(0)).priority(Priority::High).max_retries(0).await.unwrap();
    let consumer = consumer(&client).await;
    for _ in 0..10 {
        let job = take(&consumer).await;
        let ctx = job.context();
        assert_eq!((ctx.id(), ctx.attempt(), ctx.priority()), (handle.id(), 1, Priority::High));
    }
    counts_become(&client, QUEUE, GROUP, [1, 0, 0, 0]).await;
}

#[tokio::test]
async fn a_job_that_makes_its_caller_panic_uses_up_its_attempts() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();
    let consumer = consumer(&client).await;
    for _ in 0..3 {
        let job = take(&consumer).await;
        tokio::spawn(async move { assert_ne!(job.0, 0, "a bug") }).await.unwrap_err();
    }
    counts_become(&client, QUEUE, GROUP, [0, 0, 0, 1]).await;
    assert_eq!(deaths(&client, QUEUE).await, ["exhausted: the code that held the job panicked"]);
}

#[tokio::test]
async fn jobs_that_are_not_the_callers_to_run_are_stepped_over() {
    let (_server, client) = server_and_client().await;
    let consumer = consumer(&client).await;
    client.enqueue(NotATask("text".into())).await.unwrap();
    client.enqueue(Render).await.unwrap();
    client.enqueue(Task(0)).await.unwrap().cancel().await.unwrap();
    client.enqueue(Task(1)).await.unwrap();

    let job = consumer.try_next().await.unwrap().unwrap();
    assert_eq!(job.0, 1);
    counts_become(&client, QUEUE, GROUP, [0, 1, 1, 1]).await;
    assert!(deaths(&client, QUEUE).await[0].starts_with("undecodable"));
}

#[tokio::test]
async fn closing_waits_for_the_jobs_that_are_out_and_leaves_the_group() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();
    let consumer = consumer(&client).await;
    let job = take(&consumer).await;
    let closing = tokio::spawn(consumer.close());
    eventually("the job is told", async || job.context().is_cancelled()).await;
    assert!(!closing.is_finished());

    job.ack().await.unwrap();
    closing.await.unwrap().unwrap();
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
    assert_eq!(client.stats(QUEUE, GROUP).await.unwrap().workers(), 0);
}

#[tokio::test]
async fn a_job_that_outlives_its_consumer_is_handed_back_and_cannot_be_acked() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();
    for is_closed in [true, false] {
        let consumer = worker(&client).shutdown_timeout(SOON).pull::<Task>().await.unwrap();
        let job = take(&consumer).await;
        if is_closed {
            consumer.close().await.unwrap();
        } else {
            drop(consumer);
        }
        counts_become(&client, QUEUE, GROUP, [1, 0, 0, 0]).await;
        assert_refused(job.ack().await, ErrorKind::LeaseLost, "no longer holds");
        assert_eq!(counts(&client, QUEUE, GROUP).await, [1, 0, 0, 0]);
    }
}

#[tokio::test]
async fn a_consumer_that_is_set_up_wrongly_is_refused() {
    let (server, client) = server_and_client().await;
    for (wrong, words) in [
        (worker(&client).register(Seen::new()), "no handlers"),
        (worker(&client).queue_slots(QUEUE, 1), "slots"),
        (worker(&client).lease(Duration::ZERO), "the lease"),
        (worker(&client).limits("other", rillwork::Limits::new()), "\"other\""),
        (Worker::new("a:b").client(client.clone()), "group name"),
    ] {
        assert_refused(wrong.pull::<Task>().await, ErrorKind::Setup, words);
    }
    server.run(&["SET", "rill:{task}:stream", "text"]);
    assert_refused(worker(&client).pull::<Task>().await, ErrorKind::WrongType, "holds a string");
}
