//! What a status says of a job that Redis has no more of.

use std::time::{Duration, SystemTime};

use rillwork::{Client, JobHandle, JobState, Priority};

use crate::support::{GROUP, QUEUE, Seen, Task, drain, server_and_client, worker};

async fn reads_as(handle: &JobHandle) -> (JobState, bool) {
    let status = handle.status().await.unwrap();
    (status.state(), status.is_inferred())
}

#[tokio::test]
async fn done_is_inferred_for_a_plain_job_and_recorded_for_a_tracked_one() {
    let (_server, client) = server_and_client().await;
    let plain = client.enqueue(Task(1)).await.unwrap();
    let tracked = client.enqueue(Task(2)).track().await.unwrap();
    assert_eq!(reads_as(&plain).await, (JobState::Waiting, false));
    drain(worker(&client).register(Seen::new())).await;
    assert_eq!(reads_as(&plain).await, (JobState::Done, true));
    assert_eq!(reads_as(&tracked).await, (JobState::Done, false));
}

#[tokio::test]
async fn a_group_that_comes_later_reads_a_cancelled_job_as_cancelled() {
    for is_freed in [false, true] {
        let (_server, client) = server_and_client().await;
        client.create_group(QUEUE, GROUP).await.unwrap();
        let job = client.enqueue(Task(1)).await.unwrap();
        job.cancel().await.unwrap();
        if is_freed {
            client.enqueue(Task(2)).await.unwrap();
            drain(worker(&client).register(Seen::new())).await;
        }
        client.create_group(QUEUE, "later").await.unwrap();
        assert_eq!(reads_as(&job.in_group("later")).await, (JobState::Cancelled, false));
    }
}

/// A handle is `QUEUE~SHARD~ID~PRIORITY~TRACKED~ENTRY`.
fn with_part(client: &Client, real: &JobHandle, position: usize, part: &str) -> JobHandle {
    let text = real.to_string();
    let mut parts: Vec<_> = text.split('~').collect();
    parts[position] = part;
    client.handle(&parts.join("~")).unwrap()
}

#[tokio::test]
async fn a_handle_that_the_queue_cannot_have_issued_is_unknown() {
    let (_server, client) = server_and_client().await;
    client.set_retention(QUEUE, Duration::from_secs(3600)).await.unwrap();
    let real = client.enqueue(Task(1)).await.unwrap();
    let other = client.enqueue(Task(2)).await.unwrap();
    drain(worker(&client).register(Seen::new())).await;

    let next_minute = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() + 60_000;
    let invented = [
        with_part(&client, &real, 5, &format!("{next_minute}-0")),
        with_part(&client, &real, 2, &other.id().to_string()),
        with_part(&client, &real, 2, "0f000000-0000-7000-8000-000000000000"),
        with_part(&client, &real, 2, "01900000-0000-4000-8000-000000000000"),
        with_part(&client, &real, 3, "1"),
    ];
    for handle in &invented {
        assert_eq!(reads_as(handle).await.0, JobState::Unknown, "{handle}");
    }

    // Its lane now exists, and has never had that entry.
    client.enqueue(Task(3)).priority(Priority::Low).await.unwrap();
    assert_eq!(reads_as(&invented[4]).await.0, JobState::Unknown);
    assert_eq!(reads_as(&real).await, (JobState::Done, true));
}
