//! From an id or a listing to a handle, and from a handle to the job.

use rillwork::{Client, ErrorKind, JobError, JobHandle, JobState, NewJob, Priority, Worker};

use super::{HOUR, consumer, dead_letters, run_in_order, take};
use crate::support::{GROUP, QUEUE, Task, server_and_client};

async fn find(client: &Client, handle: &JobHandle) -> Option<JobHandle> {
    client.find(QUEUE, handle.id()).await.unwrap()
}

/// The id leads to the same handle, and that to the job.
async fn assert_found(client: &Client, handle: &JobHandle, number: u32, state: JobState) {
    let found = find(client, handle).await.unwrap_or_else(|| panic!("{number} is not found"));
    assert_eq!(found.to_string(), handle.to_string());
    assert_eq!(found.status().await.unwrap().state(), state);
    let job = found.job().await.unwrap().unwrap();
    assert_eq!((job.id(), job.decode().unwrap()), (handle.id(), Task(number)));
    assert_eq!(job.handle().to_string(), handle.to_string());
}

#[tokio::test]
async fn a_job_is_found_in_every_state_and_every_listing_gives_its_handle() {
    let (_server, client) = server_and_client().await;
    let consumer = consumer(&client).await;
    let later = client.enqueue(Task(0)).delay(HOUR).await.unwrap();
    assert_found(&client, &later, 0, JobState::Delayed).await;
    let listed = client.delayed(QUEUE).list().await.unwrap();
    assert_eq!(listed[0].handle().to_string(), later.to_string());

    let handle = client.enqueue(Task(1)).await.unwrap();
    assert_found(&client, &handle, 1, JobState::Waiting).await;
    let job = take(&consumer).await;
    assert_found(&client, &handle, 1, JobState::Running).await;
    let pending = client.xpending(QUEUE, GROUP).entries().await.unwrap();
    job.nack(JobError::retry_after(HOUR, "later")).await.unwrap();
    assert_found(&client, &handle, 1, JobState::Retrying).await;
    let retries = client.retries(QUEUE, GROUP).list().await.unwrap();

    client.retries(QUEUE, GROUP).run_now(handle.id()).await.unwrap();
    let job = take(&consumer).await;
    assert_found(&client, &handle, 1, JobState::Running).await;
    job.nack(JobError::permanent("never")).await.unwrap();
    assert_found(&client, &handle, 1, JobState::Dead).await;
    let dead = dead_letters(&client).await;
    for listed in [pending[0].handle(), retries[0].handle(), dead[0].handle()] {
        assert_eq!(listed.to_string(), handle.to_string());
    }
}

#[tokio::test]
async fn a_waiting_job_is_found_deep_in_a_bulk_enqueue_on_any_shard_and_priority() {
    let (_server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.raise_shards(QUEUE, 2).await.unwrap();
    // Built first and sent later, as by a producer that waits for Redis.
    let held_up = client.enqueue(Task(0)).into_future();
    let handles = client.enqueue_all((0..30_000).map(Task)).await.unwrap();
    assert_found(&client, &held_up.await.unwrap(), 0, JobState::Waiting).await;
    for (number, handle) in (0..).zip(&handles).step_by(2999) {
        assert_found(&client, handle, number, JobState::Waiting).await;
    }
    for priority in [Priority::High, Priority::Low] {
        let handle = client.enqueue(Task(1)).priority(priority).await.unwrap();
        assert_found(&client, &handle, 1, JobState::Waiting).await;
    }
}

#[tokio::test]
async fn of_a_finished_job_only_a_tracked_one_is_found() {
    let (server, client) = server_and_client().await;
    let jobs = [NewJob::new(Task(0)), NewJob::new(Task(1)).track()];
    let handles = client.enqueue_all(jobs).await.unwrap();
    run_in_order(&client).await;
    assert_eq!(server.query::<u64>(&["XLEN", super::STREAM]), 0);

    assert!(find(&client, &handles[0]).await.is_none());
    let tracked = find(&client, &handles[1]).await.unwrap();
    assert_eq!(tracked.status().await.unwrap().state(), JobState::Done);
    for handle in [&handles[0], &handles[1], &tracked] {
        assert!(handle.job().await.unwrap().is_none());
    }
    let error = client.find("taks", handles[0].id()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnknownQueue);
}

#[tokio::test]
async fn a_job_that_is_left_only_in_a_later_group_is_found_there() {
    let (_server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    let audit = Worker::new("audit").client(client.clone()).pull::<Task>().await.unwrap();
    let handle = client.enqueue(Task(1)).await.unwrap();
    take(&audit).await.nack(JobError::permanent("never")).await.unwrap();
    assert_eq!(handle.job().await.unwrap().unwrap().failures(), 0);
    run_in_order(&client).await;

    let found = find(&client, &handle).await.unwrap();
    assert_eq!(found.job().await.unwrap().unwrap().failures(), 1);
    assert_eq!(found.in_group("audit").job().await.unwrap().unwrap().failures(), 1);
    assert!(found.in_group(GROUP).job().await.unwrap().is_none());
}
