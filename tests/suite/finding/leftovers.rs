//! An erasure reaches what ended jobs have left behind, and no job that a search does not show.

use std::{sync::Arc, time::Duration};

use rillwork::{Context, JobError, JobResult, JobState, NewJob};
use testbed::eventually;

use super::fixtures::*;
use crate::support::{GROUP, QUEUE, Running, Seen, Task, counts, drain, server_and_client, worker};

const SECRET: &str = "zelda";
const NONE: [String; 0] = [];

#[tokio::test]
async fn what_one_group_has_left_behind_is_spared_while_another_has_yet_to_run_it() {
    let (_server, client) = server_and_client().await;
    client.create_group(QUEUE, "audit").await.unwrap();
    client.enqueue_all((0..3).map(|n| NewJob::new(Task(n)).tag("it"))).await.unwrap();
    drain(worker(&client).register(Seen::new())).await;
    for jobs in [client.jobs(QUEUE), client.jobs(QUEUE).tag("it")] {
        assert_eq!(jobs.clone().state(JobState::Done).erase().await.unwrap(), 0);
        assert_eq!(jobs.group(GROUP).erase().await.unwrap(), 0);
    }
    assert_eq!(counts(&client, QUEUE, "audit").await, [3, 0, 0, 0]);
}

#[tokio::test]
async fn an_error_goes_though_its_letter_has_moved_or_its_group_is_deleted() {
    for is_moved in [false, true] {
        let (server, client) = server_and_client().await;
        let job = client.enqueue(Task(1)).track().await.unwrap();
        let fail = async |_: Task, _| JobResult::<()>::Err(JobError::permanent(SECRET));
        drain(worker(&client).register(fail)).await;
        if is_moved {
            client.move_queue(QUEUE, "other").await.unwrap();
        } else {
            client.delete_group(QUEUE, GROUP).await.unwrap();
        }
        assert_eq!(client.all_jobs().job(&job).erase().await.unwrap(), 1);
        assert_eq!(copies(&server, SECRET), NONE);
    }
}

#[tokio::test]
async fn a_scan_reaches_the_tags_and_the_unique_key_of_a_cancelled_job() {
    let (server, client) = server_and_client().await;
    let job = client.enqueue(Task(1)).tenant(SECRET).tag("it").unique(SECRET).unique_for(HOUR);
    job.delay(HOUR).await.unwrap().cancel().await.unwrap();
    assert_eq!(client.jobs(QUEUE).tenant(SECRET).erase().await.unwrap(), 1);
    assert_eq!(copies(&server, SECRET), NONE);
}

#[tokio::test]
async fn a_tag_stays_while_a_signal_a_unique_key_or_a_report_does() {
    let (server, client) = server_and_client().await;
    let signalled = client.enqueue(Task(1)).tag("it").await.unwrap();
    signalled.signal("unread", SECRET).await.unwrap();
    client.enqueue(Task(2)).tag("it").unique(SECRET).unique_for(HOUR).await.unwrap();
    let handler = async |task: Task, ctx: Context| -> JobResult {
        if task.0 > 2 {
            let child = ctx.call("child", mail(task.0, "ada", Act::Succeed));
            child.track_for(Duration::from_millis(1)).await?;
            ctx.signal::<()>("go").await?;
        }
        Ok(())
    };
    let _running = Running::start(mailer(&client).register(handler)).await;
    client.enqueue(Task(3)).await.unwrap();
    client.enqueue(Task(4)).await.unwrap().signal("go", ()).await.unwrap();
    let tagged = async |tag| client.all_jobs().tag(tag).estimate().await.unwrap();
    eventually("the one whose parent has ended is let go", async || {
        copies(&server, "sent to ada").len() == 1
            && [tagged("order-3").await, tagged("order-4").await] == [1, 0]
            && counts(&client, QUEUE, GROUP).await == [0; 4]
            && server.query::<u64>(&["XLEN", "rill:{task}:stream"]) == 0
    })
    .await;
    assert_eq!(client.jobs(QUEUE).tag("it").erase().await.unwrap(), 2);
    assert_eq!(client.jobs(MAIL).tag("order-3").erase().await.unwrap(), 1);
    assert_eq!((copies(&server, SECRET), copies(&server, "to ada")), (NONE.into(), NONE.into()));
}

#[tokio::test]
async fn a_report_that_was_held_back_does_not_carry_an_erased_error() {
    let (server, client) = server_and_client().await;
    let parent = async |_: Task, ctx: Context| -> JobResult {
        let _ = ctx.call("child", mail(1, "ada", Act::Die)).await;
        ctx.signal("go").await
    };
    let started = Arc::new(tokio::sync::Notify::new());
    let child = {
        let started = started.clone();
        move |job: Mail, ctx: Context| {
            let started = started.clone();
            async move {
                if job.act == Act::Hang {
                    started.notify_one();
                    return std::future::pending().await;
                }
                let grandchild = ctx.call("grandchild", mail(2, "bob", Act::Hang)).into_future();
                let failure = ctx.step("fail", async {
                    started.notified().await;
                    JobResult::<String>::Err(JobError::permanent(SECRET))
                });
                tokio::try_join!(grandchild, failure).map(|(output, _)| output)
            }
        }
    };
    let _running = Running::start(worker(&client).register(parent).register(child)).await;
    client.enqueue(Task(0)).await.unwrap();
    let dead = client.all_jobs().tag("to-ada").state(JobState::Dead);
    eventually("the child is dead", async || dead.clone().await.unwrap().len() == 1).await;
    assert_eq!(dead.erase().await.unwrap(), 1);
    assert_eq!(copies(&server, SECRET), NONE);
}
