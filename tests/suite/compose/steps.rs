//! A later attempt skips the steps that an earlier one has done.

use std::{future::pending, time::Duration};

use rillwork::{
    Context, DeadReason, ErrorKind, Handler, JobError, JobResult, JobState, async_trait,
};
use testbed::DEADLINE;

use super::fixtures::{SHORT_LEASE, SOON, assert_fails, cut_off, keys_with, proxied, state};
use crate::support::{GROUP, QUEUE, Running, Seen, Task, drain, server_and_client, worker};

#[derive(Clone, Copy)]
enum Between {
    GoOn,
    FailOnce,
    Snooze,
    Reject,
    Hang,
}

/// Charges and then ships, and notes the work that it really does.
struct Checkout(Seen<String>, Between);

#[async_trait]
impl Handler<Task> for Checkout {
    async fn handle(&self, _: Task, ctx: Context) -> JobResult {
        let Self(work, between) = self;
        let charge = async {
            work.add("charge".to_owned());
            Ok(format!("receipt {}", work.len()))
        };
        let receipt = ctx.step("charge", charge).await?;
        match between {
            Between::FailOnce if ctx.attempt() == 1 => return Err("no courier".into()),
            Between::Snooze => return Err(JobError::snooze(DEADLINE)),
            Between::Reject => return Err(JobError::permanent("no address")),
            Between::Hang => {
                work.add("hang".to_owned());
                pending::<()>().await;
            }
            Between::GoOn | Between::FailOnce => {}
        }
        let ship = async {
            work.add(format!("ship with {receipt}"));
            Ok(())
        };
        ctx.step("ship", ship).await
    }
}

const ONCE_EACH: [&str; 2] = ["charge", "ship with receipt 1"];

#[tokio::test]
async fn a_retry_resumes_and_success_removes_the_steps() {
    let (server, client) = server_and_client().await;
    let (job, work) = (client.enqueue(Task(1)).await.unwrap(), Seen::new());

    drain(worker(&client).register(Checkout(work.clone(), Between::FailOnce))).await;

    assert_eq!(work.in_order(), ONCE_EACH);
    assert_eq!(keys_with(&server, &job.id().to_string()), [""; 0]);
}

#[tokio::test]
async fn steps_outlast_a_snooze_a_death_and_a_replay() {
    let (server, client) = server_and_client().await;
    let (job, work) = (client.enqueue(Task(1)).await.unwrap(), Seen::new());
    let run = |between| drain(worker(&client).register(Checkout(work.clone(), between)));

    run(Between::Snooze).await;
    assert!(client.retries(QUEUE, GROUP).run_now(job.id()).await.unwrap());
    run(Between::Reject).await;
    assert!(client.dead_letters(QUEUE, GROUP).replay(job.id()).await.unwrap());
    run(Between::GoOn).await;

    assert_eq!(work.in_order(), ONCE_EACH);
    assert_eq!(keys_with(&server, &job.id().to_string()), [""; 0]);
}

#[tokio::test]
async fn purging_or_cancelling_a_job_removes_its_steps() {
    let (server, client) = server_and_client().await;
    let purged = client.enqueue(Task(1)).await.unwrap();
    drain(worker(&client).register(Checkout(Seen::new(), Between::Reject))).await;
    let cancelled = client.enqueue(Task(2)).await.unwrap();
    drain(worker(&client).register(Checkout(Seen::new(), Between::Snooze))).await;
    let with_steps = || keys_with(&server, ":journal:").len();
    assert_eq!(with_steps(), 2);

    assert!(client.dead_letters(QUEUE, GROUP).purge(purged.id()).await.unwrap());
    cancelled.cancel().await.unwrap();

    assert_eq!(with_steps(), 0);
}

#[tokio::test]
async fn the_next_worker_resumes_after_a_crash() {
    let (server, client) = server_and_client().await;
    let (work, (proxy, doomed)) = (Seen::new(), proxied(&server).await);
    client.enqueue(Task(1)).await.unwrap();
    let checkout = |client, between| {
        worker(client).lease(SHORT_LEASE).register(Checkout(work.clone(), between))
    };
    let _dead = Running::start(checkout(&doomed, Between::Hang)).await;
    work.reaches(2).await;
    cut_off(&proxy);

    drain(checkout(&client, Between::GoOn)).await;

    assert_eq!(work.in_order(), ["charge", "hang", "ship with receipt 1"]);
}

#[tokio::test]
async fn the_next_worker_resumes_after_a_shutdown() {
    let (_server, client) = server_and_client().await;
    let work = Seen::new();
    client.enqueue(Task(1)).await.unwrap();
    let checkout = |between| worker(&client).register(Checkout(work.clone(), between));
    let running = Running::start(checkout(Between::Hang).shutdown_timeout(SOON)).await;
    work.reaches(2).await;
    running.stop().await;

    drain(checkout(Between::GoOn)).await;

    assert_eq!(work.in_order(), ["charge", "hang", "ship with receipt 1"]);
}

#[tokio::test]
async fn a_worker_that_has_lost_the_job_writes_no_step_and_no_progress() {
    let (server, client) = server_and_client().await;
    let job = client.enqueue(Task(1)).await.unwrap();
    let consumer = worker(&client).pull::<Task>().await.unwrap();
    let pulled = consumer.next(DEADLINE).await.unwrap().unwrap();
    let (ctx, entry) = (pulled.context(), job.entry_id().unwrap());

    let outcome = ctx.step("charge", async {
        server.run(&["XCLAIM", "rill:{task}:stream", GROUP, "another", "0", &entry]);
        Ok(7)
    });

    let error = outcome.await.unwrap_err().to_string();
    assert!(error.contains("no longer holds"), "{error}");
    assert!(ctx.is_cancelled());
    assert_fails(ctx.progress(1).await, ErrorKind::LeaseLost, "no longer holds");
    assert_eq!(keys_with(&server, ":job:"), [""; 0]);
}

#[tokio::test]
async fn each_group_does_the_steps_for_itself() {
    let (_server, client) = server_and_client().await;
    for group in [GROUP, "audit"] {
        client.create_group(QUEUE, group).await.unwrap();
    }
    client.enqueue(Task(1)).await.unwrap();
    drain(worker(&client).register(Checkout(Seen::new(), Between::Reject))).await;

    let (work, audit) = (Seen::new(), rillwork::Worker::new("audit").client(client.clone()));
    drain(audit.register(Checkout(work.clone(), Between::FailOnce))).await;

    assert_eq!(work.in_order(), ONCE_EACH);
}

#[tokio::test]
async fn two_steps_with_one_name_kill_the_job_and_say_why() {
    let (_server, client) = server_and_client().await;
    let job = client.enqueue(Task(1)).await.unwrap();
    let repeat = async |_: Task, ctx: Context| {
        ctx.step("page", async { Ok(()) }).await?;
        ctx.step("page", async { Ok(()) }).await
    };

    drain(worker(&client).register(repeat)).await;

    let status = job.status().await.unwrap();
    assert_eq!(status.dead_reason(), Some(DeadReason::Permanent));
    assert!(status.error().unwrap().contains("two steps named \"page\""), "{status:?}");
}

#[tokio::test]
async fn a_step_that_failed_or_was_given_up_can_be_tried_again_in_the_same_attempt() {
    let (_server, client) = server_and_client().await;
    let job = client.enqueue(Task(1)).max_retries(0).await.unwrap();
    let persist = async |_: Task, ctx: Context| {
        ctx.step::<(), _>("call", async { Err("busy".into()) }).await.unwrap_err();
        let hung = ctx.step::<(), _>("call", pending());
        tokio::time::timeout(Duration::from_millis(1), hung).await.unwrap_err();
        ctx.step("call", async { Ok(()) }).await
    };

    drain(worker(&client).register(persist)).await;

    assert_eq!(state(&job).await, JobState::Done, "{:?}", job.status().await.unwrap().error());
}
