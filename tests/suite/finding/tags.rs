//! The index of tags.

use std::time::Duration;

use rillwork::{Context, ErrorKind, JobResult, JobState, NewJob, Schedule};
use testbed::eventually;

use super::fixtures::*;
use crate::{
    stored::formats::begin_in_format_1,
    support::{GROUP, QUEUE, Running, Seen, Task, drain, server_and_client, worker},
};

#[tokio::test]
async fn a_job_has_the_tags_of_its_type_and_of_its_call_once_each() {
    let (_server, client) = server_and_client().await;
    let job = client
        .enqueue(mail(7, "ada", Act::Succeed))
        .tag(" vip {1}\n")
        .tag("order-7")
        .await
        .unwrap();
    let stored = job.job().await.unwrap().unwrap();
    assert_eq!(stored.tags().collect::<Vec<_>>(), ["order-7", "to-ada", "vip {1}"]);
    client.enqueue(mail(70, "ada", Act::Succeed)).await.unwrap();
    let count = async |jobs: rillwork::Jobs| jobs.await.unwrap().len();
    assert_eq!(count(client.jobs(MAIL).tag("order-7")).await, 1);
    assert_eq!(count(client.jobs(MAIL).tag("order-")).await, 0);
    assert_eq!(count(client.jobs(MAIL).tag("to-ada")).await, 2);
    assert_eq!(count(client.jobs(MAIL).tag("to-ada").tag("vip {1}")).await, 1);

    let many = (0..17).fold(client.enqueue(Task(1)), |call, n| call.tag(n.to_string()));
    assert!(many.await.unwrap_err().to_string().contains("16 tags"));
    assert!(
        client.enqueue(Task(1)).tag("x".repeat(513)).await.unwrap_err().to_string().contains("512")
    );
}

#[tokio::test]
async fn every_way_into_a_queue_indexes_tags() {
    let (_server, client) = server_and_client().await;
    let tagged = |n| NewJob::new(Task(n)).tag("it");
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.enqueue_all([tagged(1)]).then(tagged(2)).await.unwrap();
    client.set_schedule(Schedule::every("hourly", HOUR, tagged(3))).await.unwrap();
    client.schedules(QUEUE).trigger("hourly").await.unwrap();
    let debounced = |n, tag| client.enqueue(Task(n)).unique("one").debounce(HOUR).tag(tag);
    debounced(0, "replaced").await.unwrap();
    debounced(4, "it").await.unwrap();
    let parent = async |_: Mail, ctx: Context| -> JobResult<String> {
        ctx.spawn("child", Task(5)).tag("it").await?;
        ctx.follow_up(NewJob::new(Task(6)).tag("it")).await?;
        Ok(ctx.tags().collect())
    };
    let job = client.enqueue(mail(1, "ada", Act::Succeed)).await.unwrap();
    drain(worker(&client).register(parent)).await;
    assert_eq!(job.result().await.unwrap(), "order-1to-ada");

    let mut found = numbers(client.jobs(QUEUE).tag("it")).await;
    found.sort_unstable();
    assert_eq!(found, [1, 2, 3, 4, 5, 6]);
    assert!(client.jobs(QUEUE).tag("replaced").await.unwrap().is_empty());
    client.move_queue(QUEUE, "other").await.unwrap();
    assert_eq!(client.jobs("other").tag("it").await.unwrap().len(), 5);
    assert_eq!(states(client.jobs(QUEUE).tag("it")).await, ["blocked"]);
}

#[tokio::test]
async fn a_tag_finds_a_job_of_which_only_a_record_is_left() {
    let (server, client) = server_and_client().await;
    let job = client.enqueue(mail(1, "ada", Act::Succeed)).key("k").await.unwrap();
    let running = Running::start(mailer(&client)).await;
    job.result().await.unwrap();
    let find = async || client.jobs(MAIL).tag("order-1").await.unwrap()[0].clone();
    eventually("its entry is trimmed", async || !find().await.has_payload()).await;
    let found = find().await;
    assert_eq!(
        (found.state(), found.key(), &*found.payload_json()),
        (JobState::Done, Some("k"), "null")
    );
    assert_eq!(found.handle().to_string(), job.to_string());
    running.stop().await;
    assert_eq!(copies(&server, "sent to ada").len(), 1);
}

#[tokio::test]
async fn the_index_lets_go_of_a_job_once_nothing_else_is_left() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, "slow").await.unwrap();
    let handler = async |task: Task, _| -> JobResult {
        if task.0 == 0 { Err(rillwork::JobError::permanent("no")) } else { Ok(()) }
    };
    let _running = Running::start(worker(&client).register(handler)).await;
    client.enqueue_all((0..300).map(|n| NewJob::new(Task(n)).tag("it"))).await.unwrap();
    client.enqueue(Task(300)).tag("it").track_for(Duration::from_millis(500)).await.unwrap();
    let tagged = client.jobs(QUEUE).tag("it");
    let in_group = async |group| paged(&tagged.clone().group(group), 1000).await.len();
    eventually("only the dead one is left", async || in_group(GROUP).await == 1).await;
    assert_eq!(in_group("slow").await, 301);

    drain(rillwork::Worker::new("slow").client(client.clone()).register(Seen::new())).await;
    eventually("the rest have gone", async || {
        tagged.clone().group(GROUP).estimate().await.unwrap() == 1
    })
    .await;
    client.dead_letters(QUEUE, GROUP).purge_all().await.unwrap();
    eventually("no key is left", async || !server.keys().iter().any(|key| key.contains(":tags")))
        .await;
}

#[tokio::test]
async fn tags_and_finished_jobs_need_format_2() {
    let (server, client) = server_and_client().await;
    begin_in_format_1(&server, QUEUE);
    client.enqueue_all([Task(1)]).then(Task(2)).await.unwrap();
    let schedule = Schedule::every("hourly", HOUR, NewJob::new(Task(3)).tag("it"));
    for error in [
        client.enqueue(Task(3)).tag("it").await.unwrap_err(),
        client.set_schedule(schedule).await.unwrap_err(),
        client.set_keep_finished(QUEUE, HOUR).await.unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains("rillwork queues upgrade task"), "{error}");
    }
    client.upgrade_queue(QUEUE).await.unwrap();
    client.enqueue(Task(3)).tag("it").await.unwrap();
    assert_eq!(states(client.jobs(QUEUE)).await, ["blocked", "waiting", "waiting"]);
}
