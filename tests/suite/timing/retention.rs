//! Keeping finished jobs, and the primary group.

use std::time::{Duration, SystemTime};

use rillwork::{ErrorKind, JobState, Worker};
use testbed::eventually;

use super::{BEAT, HOUR};
use crate::support::{GROUP, QUEUE, Running, Seen, Task, counts, drain, server_and_client, worker};

const STREAM: &str = "rill:{task}:stream";

#[tokio::test]
async fn finished_jobs_are_kept_for_the_retention_and_then_freed() {
    let ((server, client), seen) = (server_and_client().await, Seen::new());
    let retention = 20 * BEAT;
    client.set_retention(QUEUE, retention).await.unwrap();
    assert_eq!(client.retention(QUEUE).await.unwrap(), retention);
    let running = Running::start(worker(&client).register(seen.clone())).await;
    let start = SystemTime::now();
    client.enqueue_all((0..300).map(Task)).await.unwrap();
    client.enqueue(Task(300)).delay(BEAT).await.unwrap();
    seen.reaches(301).await;

    let kept = || server.query::<u32>(&["XLEN", STREAM]);
    eventually("some are freed", async || kept() < 301).await;
    assert!(start.elapsed().unwrap() >= retention);
    eventually("all are freed, with their places", async || {
        kept() == 0 && !server.keys().iter().any(|key| key.ends_with("places"))
    })
    .await;
    assert_eq!(client.rewind(QUEUE, GROUP, start).await.unwrap(), None);
    running.stop().await;
}

#[tokio::test]
async fn kept_jobs_count_as_nothing_and_are_freed_when_the_retention_ends() {
    let ((server, client), seen) = (server_and_client().await, Seen::new());
    client.set_retention(QUEUE, Duration::MAX).await.unwrap();
    client.set_max_backlog(QUEUE, 3).await.unwrap();
    for _ in 0..2 {
        let handles = client.enqueue_all((0..3).map(Task)).await.unwrap();
        drain(worker(&client).register(seen.clone())).await;
        assert_eq!(handles[0].status().await.unwrap().state(), JobState::Done);
    }
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
    assert_eq!(server.query::<u32>(&["XLEN", STREAM]), 6);

    client.set_retention(QUEUE, Duration::ZERO).await.unwrap();
    let running = Running::start(worker(&client).register(seen.clone())).await;
    eventually("they are freed", async || server.query::<u32>(&["XLEN", STREAM]) == 0).await;
    running.stop().await;
    assert_eq!(seen.len(), 6);
}

#[tokio::test]
async fn a_new_group_runs_the_kept_jobs() {
    let ((_server, client), seen) = (server_and_client().await, Seen::new());
    client.set_retention(QUEUE, HOUR).await.unwrap();
    client.enqueue_all((0..3).map(Task)).await.unwrap();
    drain(worker(&client).register(Seen::new())).await;
    drain(Worker::new("audit").client(client).register(seen.clone())).await;
    assert_eq!(seen.sorted(), [0, 1, 2]);
}

#[tokio::test]
async fn statuses_and_uniqueness_follow_the_primary_group_on_every_shard() {
    let (_server, client) = server_and_client().await;
    client.set_retention(QUEUE, Duration::ZERO).await.unwrap();
    assert_eq!(client.primary_group(QUEUE).await.unwrap(), None);
    client.create_group(QUEUE, "audit").await.unwrap();
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.raise_shards(QUEUE, 2).await.unwrap();
    assert_eq!(client.primary_group(QUEUE).await.unwrap().unwrap(), "audit");
    let error = client.set_primary_group(QUEUE, "nobody").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnknownGroup);

    client.set_primary_group(QUEUE, GROUP).await.unwrap();
    client.raise_shards(QUEUE, 4).await.unwrap();
    assert_eq!(client.primary_group(QUEUE).await.unwrap().unwrap(), GROUP);
    let enqueue =
        async |number: u32| client.enqueue(Task(number)).unique(number.to_string()).await.unwrap();
    let handles = futures_util::future::join_all((0..40).map(enqueue)).await;
    assert!((0..4).all(|shard| handles.iter().any(|handle| handle.shard() == shard)));
    drain(worker(&client).register(Seen::new())).await;
    for (number, handle) in (0..).zip(handles) {
        assert_eq!(handle.status().await.unwrap().state(), JobState::Done);
        assert_eq!(handle.in_group("audit").status().await.unwrap().state(), JobState::Waiting);
        assert!(!enqueue(number).await.is_duplicate());
    }
}
