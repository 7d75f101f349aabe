//! Several groups on one queue.

use rillwork::{Client, ErrorKind, Job, JobError, Worker};
use serde::{Deserialize, Serialize};

use super::fixtures::{HOUR, assert_says, enqueue_tasks, instant, list, noting, reject};
use crate::support::{
    GROUP, Logs, QUEUE, Running, Seen, Task, counts, drain, server_and_client, worker,
};

const AUDIT: &str = "audit";

#[derive(Serialize, Deserialize, Job)]
#[job(groups = ["workers", "audit"])]
struct Audited(u32);

fn auditor(client: &Client) -> Worker {
    Worker::new(AUDIT).client(client.clone())
}

async fn create_both(client: &Client) {
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.create_group(QUEUE, AUDIT).await.unwrap();
}

#[tokio::test]
async fn groups_named_by_the_job_type_each_get_every_job() {
    let (_server, client) = server_and_client().await;
    client.enqueue_all((0..100).map(Audited)).await.unwrap();

    for worker in [worker(&client), auditor(&client)] {
        let seen = Seen::new();
        drain(worker.register(noting(&seen, |job: Audited, _| job.0))).await;
        assert_eq!(seen.sorted(), list(0..100));
    }
}

#[tokio::test]
async fn an_offline_group_sees_none_of_another_groups_retries() {
    let (_server, client) = server_and_client().await;
    create_both(&client).await;
    enqueue_tasks(&client, 0..2).await;

    let failing = instant(|task: Task, _| match task.0 {
        0 => Err("at once".into()),
        _ => Err(JobError::retry_after(HOUR, "later")),
    });
    drain(worker(&client).register(failing)).await;
    assert_eq!(counts(&client, QUEUE, AUDIT).await, [2, 0, 0, 0]);

    let seen = Seen::new();
    let handler = noting(&seen, |task: Task, ctx| (task.0, ctx.attempt()));
    drain(auditor(&client).register(handler)).await;
    assert_eq!(seen.sorted(), [(0, 1), (1, 1)]);
    assert_eq!(counts(&client, QUEUE, AUDIT).await, [0; 4]);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0, 0, 1, 1]);
}

#[tokio::test]
async fn a_replay_reaches_only_its_own_group() {
    let (_server, client) = server_and_client().await;
    create_both(&client).await;
    let id = client.enqueue(Task(0)).await.unwrap().id();
    drain(worker(&client).register(reject)).await;
    drain(auditor(&client).register(reject)).await;

    assert!(client.dead_letters(QUEUE, GROUP).replay(id).await.unwrap());

    assert_eq!(counts(&client, QUEUE, GROUP).await, [1, 0, 0, 0]);
    assert_eq!(counts(&client, QUEUE, AUDIT).await, [0, 0, 0, 1]);
}

#[tokio::test]
async fn a_second_group_is_warned_about() {
    let logs = Logs::capture();
    let (_server, client) = server_and_client().await;
    drain(worker(&client).register(Seen::new())).await;
    assert!(!logs.text().contains("another group"));

    drain(auditor(&client).register(Seen::new())).await;
    assert_says(logs.text(), "every group runs every job");
}

#[tokio::test]
async fn deleting_a_group_removes_all_that_is_its_own_and_nothing_else() {
    let (server, client) = server_and_client().await;
    create_both(&client).await;
    enqueue_tasks(&client, 0..2).await;
    let failing = instant(|task: Task, _| match task.0 {
        0 => Err("at once".into()),
        _ => Err(JobError::retry_after(HOUR, "later")),
    });
    drain(worker(&client).register(failing)).await;

    client.delete_group(QUEUE, GROUP).await.unwrap();

    assert_eq!(client.groups(QUEUE).await.unwrap(), [AUDIT]);
    assert!(!server.keys().iter().any(|key| key.contains("group:workers")), "{:?}", server.keys());
    assert_eq!(counts(&client, QUEUE, AUDIT).await, [2, 0, 0, 0]);
    let again = client.delete_group(QUEUE, GROUP).await.unwrap_err();
    assert_eq!(again.kind(), ErrorKind::UnknownGroup);
}

#[tokio::test]
async fn a_group_with_a_live_worker_is_not_deleted() {
    let (_server, client) = server_and_client().await;
    let running = Running::start(worker(&client).register(Seen::new())).await;
    assert_eq!(client.delete_group(QUEUE, GROUP).await.unwrap_err().kind(), ErrorKind::InUse);

    running.stop().await;
    client.delete_group(QUEUE, GROUP).await.unwrap();
    assert!(client.groups(QUEUE).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_group_is_renamed_by_draining_it_and_creating_the_next() {
    let (_server, client) = server_and_client().await;
    let (old, new) = (Seen::new(), Seen::new());
    enqueue_tasks(&client, 0..5).await;
    drain(worker(&client).register(old.clone())).await;
    enqueue_tasks(&client, 5..10).await;

    client.create_group(QUEUE, AUDIT).await.unwrap();
    client.delete_group(QUEUE, GROUP).await.unwrap();
    drain(auditor(&client).register(new.clone())).await;

    assert_eq!((old.sorted(), new.sorted()), (list(0..5), list(5..10)));
}

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "ranked", groups = ["z", "m", "a"])]
struct Ranked;

#[tokio::test]
async fn groups_registered_at_once_keep_their_order() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Ranked).await.unwrap();
    assert_eq!(client.groups("ranked").await.unwrap(), ["z", "m", "a"]);
    client.delete_group("ranked", "z").await.unwrap();
    assert_eq!(client.primary_group("ranked").await.unwrap().as_deref(), Some("m"));
}
