use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rillwork::{Context, DeadReason, ErrorKind, Job, JobResult, Limits, NewJob, Worker};
use serde::{Deserialize, Serialize};
use testbed::eventually;

use super::{HOUR, SOON, assert_refused, consumer, deaths, has_none, run_all, take};
use crate::support::{GROUP, QUEUE, Seen, Task, counts, drain, server_and_client, worker};

const EXPIRED: &str = "expired: the job did not start by its deadline";
/// For a job that has to start before it expires.
const AMPLE: Duration = Duration::from_millis(1500);

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "code", expires_in = "1ms", track_for = "1h")]
struct LoginCode;

/// With a margin, since clients only estimate the server's clock.
async fn outlast(time: Duration) {
    let end = SystemTime::now() + time + Duration::from_millis(250);
    eventually("the deadline has passed", async || SystemTime::now() > end).await;
}

#[tokio::test]
async fn a_late_job_is_not_run_with_or_without_limits() {
    let by_key = Limits::new().per_key_concurrency(1);
    for limits in [Limits::new(), Limits::new().concurrency(1), by_key] {
        let (_server, client) = server_and_client().await;
        let job = |number| client.enqueue(Task(number)).key("tenant");
        let late = job(1).expires_in(SOON).await.unwrap();
        job(2).expires_at(UNIX_EPOCH).await.unwrap();
        job(3).expires_in(Duration::MAX).await.unwrap();
        job(4).expires_at(SystemTime::now() + HOUR).await.unwrap();
        outlast(SOON).await;

        let seen = Seen::new();
        drain(worker(&client).limits(QUEUE, limits).register(seen.clone())).await;
        assert_eq!(seen.sorted(), [3, 4]);
        assert_eq!(deaths(&client, QUEUE).await, [EXPIRED; 2]);
        assert_eq!(late.status().await.unwrap().dead_reason(), Some(DeadReason::Expired));
    }
}

#[tokio::test]
async fn a_derived_expiry_shows_in_the_result() {
    let (_server, client) = server_and_client().await;
    let handle = client.enqueue(LoginCode).await.unwrap();
    outlast(SOON).await;
    drain(worker(&client).register(async |_: LoginCode, _: Context| JobResult::Ok(()))).await;
    assert_refused(
        handle.result().timeout(testbed::DEADLINE).await,
        ErrorKind::JobExpired,
        "deadline",
    );
}

#[tokio::test]
async fn a_job_that_expires_behind_another_of_its_key_lets_the_next_one_go() {
    let (_server, client) = server_and_client().await;
    let limits = Limits::new().per_key_concurrency(1);
    let consumer = worker(&client).limits(QUEUE, limits).pull::<Task>().await.unwrap();
    let job = |number| client.enqueue(Task(number)).key("tenant");
    job(1).await.unwrap();
    let ahead = take(&consumer).await;
    job(2).expires_in(4 * SOON).await.unwrap();
    job(3).await.unwrap();
    assert!(has_none(&consumer).await);
    outlast(4 * SOON).await;

    ahead.ack().await.unwrap();
    assert_eq!(take(&consumer).await.0, 3);
    assert_eq!(deaths(&client, QUEUE).await, [EXPIRED]);
}

#[tokio::test]
async fn a_delayed_jobs_time_counts_from_when_it_is_due() {
    let (_server, client) = server_and_client().await;
    let consumer = consumer(&client).await;
    let job = |number| client.enqueue(Task(number)).delay(AMPLE);
    job(1).expires_at(SystemTime::now() + SOON).await.unwrap();
    job(2).expires_in(AMPLE).await.unwrap();

    assert_eq!(take(&consumer).await.0, 2);
    assert_eq!(deaths(&client, QUEUE).await, [EXPIRED]);
}

#[tokio::test]
async fn a_job_that_started_in_time_is_retried_and_only_its_group_is_spared() {
    let (_server, client) = server_and_client().await;
    let consumer = consumer(&client).await;
    let audit = Worker::new("audit").client(client.clone()).pull::<Task>().await.unwrap();
    client.enqueue(Task(1)).expires_in(AMPLE).await.unwrap();
    let started = take(&consumer).await;
    outlast(AMPLE).await;

    started.nack("failed").await.unwrap();
    assert_eq!(take(&consumer).await.context().attempt(), 2);
    assert!(has_none(&audit).await);
    assert_eq!(counts(&client, QUEUE, "audit").await, [0, 0, 0, 1]);
    assert_eq!(deaths(&client, QUEUE).await, [""; 0]);
}

#[tokio::test]
async fn a_replay_runs_an_expired_job() {
    let (_server, client) = server_and_client().await;
    let handle = client.enqueue(Task(1)).expires_at(UNIX_EPOCH).await.unwrap();
    assert_eq!(run_all(&client).await, [0; 0]);
    assert!(client.dead_letters(QUEUE, GROUP).replay(handle.id()).await.unwrap());
    assert_eq!(run_all(&client).await, [1]);
}

#[tokio::test]
async fn a_time_of_zero_is_refused() {
    let (_server, client) = server_and_client().await;
    let outcome = client.enqueue(Task(1)).expires_in(Duration::ZERO).await;
    assert_refused(outcome, ErrorKind::InvalidInput, "`expires_in` is zero");
}

#[tokio::test]
async fn the_time_follows_a_due_time_that_is_decided_later() {
    let (_server, client) = server_and_client().await;
    let consumer = consumer(&client).await;
    let job = |number| NewJob::new(Task(number)).expires_in(AMPLE);
    client.enqueue_all([Task(0)]).then(job(1)).await.unwrap();
    let parent = take(&consumer).await;
    parent.context().follow_up(job(2)).await.unwrap();
    let moved = client.enqueue(Task(3)).expires_in(AMPLE).delay(AMPLE).await.unwrap();
    let later = SystemTime::now() + 2 * AMPLE + 5 * SOON;
    assert!(client.delayed(QUEUE).reschedule(moved.id(), later).await.unwrap());
    outlast(AMPLE).await;

    parent.ack().await.unwrap();
    let mut ran = Vec::new();
    for _ in 0..3 {
        let job = take(&consumer).await;
        ran.push(job.0);
        job.ack().await.unwrap();
    }
    ran.sort_unstable();
    assert_eq!(ran, [1, 2, 3]);
}
