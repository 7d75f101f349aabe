//! What a workflow that dies or is cancelled sets off.

use rillwork::{Cancellation, Context, JobError, JobResult, JobState, NewJob};

use super::fixtures::*;
use crate::support::{GROUP, Running, counts, counts_become, worker};

/// It ends as its signal says.
async fn order(_: u32, ctx: Context, log: Log) -> JobResult<String> {
    ctx.on_abort("reserve", Undo(1)).await?;
    step(&ctx, &log, "reserve").await?;
    ctx.on_abort("refund", NewJob::new(Undo(2))).await?;
    match &*ctx.signal::<String>("end").await? {
        "done" => Ok(String::new()),
        "panic" => panic!("a bug"),
        "error" => Err("busy".into()),
        _ => Err(JobError::permanent("no")),
    }
}

#[tokio::test]
async fn compensations_go_once_and_newest_first_however_the_job_fails() {
    for end in ["panic", "error", "permanent", "cancel"] {
        let shop = Shop::open().await;
        let running = Running::start(shop.worker(order).concurrency(1)).await;
        let flow = shop.client.enqueue(Flow(0)).await.unwrap();
        becomes(&flow, JobState::Suspended).await;
        if end == "cancel" {
            assert_eq!(flow.cancel().await.unwrap(), Cancellation::Cancelled);
            assert_eq!(flow.cancel().await.unwrap(), Cancellation::Cancelled);
        } else {
            flow.signal("end", end).await.unwrap();
            death(&flow).await;
            assert!(shop.dead(FLOWS).list().await.unwrap()[0].is_compensated());
        }
        logs(&shop.log, "undo 1").await;
        shop.becomes_idle().await;
        running.stop().await;
        let mut log = shop.log.in_order();
        log.retain(|line| line != "run");
        assert_eq!(log, ["reserve", "undo 2", "undo 1"], "{end}");
        assert_eq!(counts(&shop.client, "undo", GROUP).await, [0; 4]);
    }
}

#[tokio::test]
async fn a_job_that_succeeds_sets_off_none_and_an_untracked_one_leaves_no_key() {
    let shop = Shop::open().await;
    let untracked = async |_: crate::support::Task, ctx: Context| {
        ctx.on_abort("undo", Undo(1)).await?;
        ctx.step("work", async { Ok(()) }).await?;
        ctx.signal("go").await
    };
    let running =
        Running::start(with_leaves(worker(&shop.client), &shop.log).register(untracked)).await;
    let job = shop.client.enqueue(crate::support::Task(0)).await.unwrap();
    becomes(&job, JobState::Suspended).await;
    job.signal("go", ()).id("once").await.unwrap();
    becomes(&job, JobState::Done).await;
    running.stop().await;
    assert_eq!(counts(&shop.client, "undo", GROUP).await, [0; 4]);
    assert_eq!(shop.log.len(), 0);
    assert_eq!(crate::compose::fixtures::keys_with(&shop.server, &job.id().to_string()), [""; 0]);
}

#[tokio::test]
async fn a_cancelled_job_that_is_running_is_compensated_when_it_stops() {
    let (shop, _running, flow) = Shop::running(async |_, ctx, log| {
        ctx.on_abort("undo", Undo(1)).await?;
        log.add("armed".into());
        ctx.cancelled().await;
        ctx.call("never", Leaf(1, Act::Succeed)).await.map(|_| String::new())
    })
    .await;
    logs(&shop.log, "armed").await;
    assert_eq!(flow.cancel().await.unwrap(), Cancellation::Asked);
    logs(&shop.log, "undo 1").await;
    assert_eq!((state(&flow).await, shop.times("leaf 1")), (JobState::Cancelled, 0));
}

/// Flow 0 calls flow 1, which calls a leaf that hangs.
async fn nested(number: u32, ctx: Context, _: Log) -> JobResult<String> {
    ctx.on_abort("undo", Undo(number)).await?;
    match number {
        0 => ctx.call("inner", Flow(1)).await,
        _ => ctx.call("leaf", Leaf(9, Act::Hang)).await.map(|_| String::new()),
    }
}

#[tokio::test]
async fn compensations_go_from_the_inside_out_once_the_children_have_stopped() {
    let shop = Shop::open().await;
    let _running = Running::start(shop.worker(nested)).await;
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    logs(&shop.log, "leaf 9").await;
    flow.cancel().await.unwrap();
    logs(&shop.log, "undo 0").await;
    logs(&shop.log, "undo 1").await;
    assert_eq!(shop.log.in_order()[3], "leaf 9 stopped");
    let undone =
        shop.server.query::<Vec<String>>(&["ZRANGE", "rill:{undo}:stream:places", "0", "-1"]);
    let inner =
        children_of(&children_of(&flow, "inner").await[0], "undo").await[0].id().to_string();
    assert!(undone.len() < 2 || undone[0] == inner, "{undone:?}");
    shop.becomes_idle().await;
}

/// A workflow that waits for 600 children, and no worker at all.
async fn stranded(shop: &Shop) -> rillwork::JobHandle<String> {
    shop.client.create_group(LEAVES, GROUP).await.unwrap();
    shop.client.create_group("undo", GROUP).await.unwrap();
    let flows = with_flows(worker(&shop.client), &shop.log, async |_, ctx, _| {
        ctx.on_abort("undo", Undo(0)).await?;
        ctx.call_all("many", leaves(600)).await.map(|_| String::new())
    });
    let running = Running::start(flows).await;
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    counts_become(&shop.client, LEAVES, GROUP, [600, 0, 0, 0]).await;
    running.stop().await;
    flow
}

#[tokio::test]
async fn cancelling_and_deleting_need_no_worker_to_cancel_the_children_and_compensate() {
    for how in ["cancel", "group", "queue"] {
        let shop = Shop::open().await;
        let flow = stranded(&shop).await;
        match how {
            "cancel" => flow.cancel().await.map(drop),
            "group" => shop.client.delete_group(FLOWS, GROUP).await,
            _ => shop.client.delete_queue(FLOWS).await,
        }
        .unwrap();
        assert_eq!(counts(&shop.client, LEAVES, GROUP).await, [0; 4], "{how}");
        assert_eq!(counts(&shop.client, "undo", GROUP).await, [1, 0, 0, 0], "{how}");
        assert_eq!(lasting_keys(&shop.server), [""; 0], "{how}");
    }
}

#[tokio::test]
async fn deleting_a_queue_compensates_though_a_child_is_still_running() {
    let shop = Shop::open().await;
    let stubborn = async |_: Leaf, _: Context| std::future::pending().await;
    let _leaves =
        Running::start(worker(&shop.client).register(stubborn).shutdown_timeout(SOON)).await;
    shop.client.create_group("undo", GROUP).await.unwrap();
    let running = Running::start(with_flows(worker(&shop.client), &shop.log, nested)).await;
    shop.client.enqueue(Flow(1)).await.unwrap();
    counts_become(&shop.client, LEAVES, GROUP, [0, 1, 0, 0]).await;
    running.stop().await;
    shop.client.delete_queue(FLOWS).await.unwrap();
    assert_eq!(counts(&shop.client, "undo", GROUP).await, [1, 0, 0, 0]);
    assert_eq!(crate::compose::fixtures::keys_with(&shop.server, "{flow}:"), [""; 0]);
}
