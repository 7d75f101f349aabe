//! A job that a rewind runs again replaces whatever else its group had of it.

use std::time::{SystemTime, UNIX_EPOCH};

use rillwork::{
    Client, Consumer, Context, ErrorKind, JobError, JobResult, JobState, Limits, NewJob, Priority,
    Pulled, Worker,
};
use testbed::DEADLINE;

use super::{
    BEAT, HOUR, clock_passes,
    rewinding::{boundary, drained, keeping, rewind_all},
};
use crate::support::{GROUP, QUEUE, Seen, Task, counts, drain, worker};

async fn take(consumer: &Consumer<Task>) -> Pulled<Task> {
    consumer.next(DEADLINE).await.unwrap().unwrap()
}

async fn fail_all(client: &Client, group: &str, error: fn() -> JobError) {
    let fail = move |_: Task, _: Context| async move { JobResult::Err(error()) };
    drain(Worker::new(group).client(client.clone()).register(fail)).await;
}

#[tokio::test]
async fn thousands_of_replays_with_keys_and_priorities_run_once() {
    const JOBS: u32 = 8300;
    let (_server, client) = keeping().await;
    let job = |n: u32| NewJob::new(Task(n)).key((n % 4000).to_string()).priority(Priority::High);
    client.enqueue_all((0..JOBS).map(job)).await.unwrap();
    fail_all(&client, GROUP, || JobError::permanent("a bug")).await;
    client.limits(QUEUE, GROUP).set_override(Limits::new().per_key_concurrency(1)).await.unwrap();
    client.pause(QUEUE, GROUP).await.unwrap();
    client.dead_letters(QUEUE, GROUP).replay_all().await.unwrap();

    rewind_all(&client).await;
    assert_eq!(counts(&client, QUEUE, GROUP).await, [JOBS.into(), 0, 0, 0]);
    assert!(client.stats(QUEUE, GROUP).await.unwrap().is_paused());
    client.resume(QUEUE, GROUP).await.unwrap();
    assert_eq!(drained(&client, GROUP).await, (0..JOBS).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_replay_survives_a_rewind_though_the_job_is_cancelled_for_another_group() {
    let (_server, client) = keeping().await;
    client.create_group(QUEUE, "audit").await.unwrap();
    let job = client.enqueue(Task(1)).await.unwrap();
    fail_all(&client, GROUP, || JobError::permanent("a bug")).await;
    job.cancel().await.unwrap();
    assert!(client.dead_letters(QUEUE, GROUP).replay(job.id()).await.unwrap());

    client.rewind(QUEUE, GROUP, UNIX_EPOCH).await.unwrap();
    assert_eq!(job.status().await.unwrap().state(), JobState::Waiting);
    assert_eq!(drained(&client, GROUP).await, [1]);
    assert_eq!(drained(&client, "audit").await, [0; 0]);
}

#[tokio::test]
async fn a_rewound_job_runs_though_its_deadline_has_passed_and_a_new_one_does_not() {
    let (_server, client) = keeping().await;
    let consumer = worker(&client).pull().await.unwrap();
    let deadline = SystemTime::now() + 20 * BEAT;
    client.enqueue(Task(1)).expires_at(deadline).await.unwrap();
    take(&consumer).await.ack().await.unwrap();
    consumer.close().await.unwrap();
    client.enqueue(Task(2)).expires_at(deadline).await.unwrap();
    clock_passes(deadline + BEAT).await;

    rewind_all(&client).await;
    assert_eq!(drained(&client, GROUP).await, [1]);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0, 0, 0, 1]);
}

#[tokio::test]
async fn a_cancelled_retry_stays_cancelled_for_its_own_group_only() {
    let (_server, client) = keeping().await;
    client.create_group(QUEUE, "audit").await.unwrap();
    let handles = client.enqueue_all([Task(1), Task(2)]).await.unwrap();
    fail_all(&client, GROUP, || JobError::retry_after(HOUR, "busy")).await;
    assert!(client.retries(QUEUE, GROUP).cancel(handles[0].id()).await.unwrap());

    rewind_all(&client).await;
    assert_eq!(counts(&client, QUEUE, GROUP).await, [1, 0, 0, 0]);
    assert_eq!(drained(&client, GROUP).await, [2]);
    assert_eq!(handles[0].status().await.unwrap().state(), JobState::Cancelled);
    assert_eq!(drained(&client, "audit").await, [1, 2]);
}

#[tokio::test]
async fn retrying_parked_and_dead_jobs_start_afresh_in_their_order() {
    let (server, client) = keeping().await;
    client.limits(QUEUE, GROUP).set_override(Limits::new().per_key_concurrency(1)).await.unwrap();
    client.enqueue_all((0..4).map(|n| NewJob::new(Task(n)).key("same"))).await.unwrap();
    let consumer = worker(&client).pull().await.unwrap();
    take(&consumer).await.nack(JobError::permanent("a bug")).await.unwrap();
    take(&consumer).await.nack(JobError::retry_after(HOUR, "busy")).await.unwrap();
    assert!(consumer.try_next().await.unwrap().is_none());
    consumer.close().await.unwrap();
    assert_eq!(counts(&client, QUEUE, GROUP).await, [2, 0, 1, 1]);

    rewind_all(&client).await;
    assert_eq!(counts(&client, QUEUE, GROUP).await, [4, 0, 0, 0]);
    let seen = Seen::new();
    drain(worker(&client).register(seen.clone())).await;
    assert_eq!(seen.in_order(), [0, 1, 2, 3]);
    let is_left = |key: &&String| [":turns", "retry"].iter().any(|it| key.contains(it));
    assert_eq!(server.keys().iter().find(is_left), None);
}

#[tokio::test]
async fn a_rewind_of_several_steps_leaves_a_pause_as_it_was() {
    let (server, client) = keeping().await;
    let state = format!("rill:{{task}}:group:{GROUP}:state");
    let pause_end = || server.query::<Option<u64>>(&["HGET", &state, "paused_until"]);
    client.enqueue_all((0..700).map(Task)).await.unwrap();
    drained(&client, GROUP).await;
    rewind_all(&client).await;
    assert_eq!(pause_end(), None);

    drained(&client, GROUP).await;
    client.pause(QUEUE, GROUP).duration(90 * BEAT).await.unwrap();
    let before = pause_end().unwrap();
    rewind_all(&client).await;
    assert_eq!(pause_end(), Some(before));
}

#[tokio::test]
async fn the_cap_counts_only_what_was_rewound() {
    let (_server, client) = keeping().await;
    client.enqueue_all((0..1000).map(Task)).await.unwrap();
    let time = boundary().await;
    client.enqueue_all((0..400).map(Task)).await.unwrap();
    drained(&client, GROUP).await;
    client.set_max_backlog(QUEUE, 401).await.unwrap();

    client.rewind(QUEUE, GROUP, time).await.unwrap();
    let stats = client.stats(QUEUE, GROUP).await.unwrap();
    assert_eq!((stats.waiting(), stats.waiting_is_exact()), (400, true));
    client.enqueue(Task(0)).await.unwrap();
    let refused = client.enqueue(Task(0)).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::QueueFull);
}
