//! Workflows beside a queue's other features.

use rillwork::{Client, Context, JobResult, JobState, NewJob, Priority};

use super::fixtures::*;
use crate::support::{GROUP, Running, Task, counts_become, drain, worker};

async fn listening(_: u32, ctx: Context, log: Log) -> JobResult<String> {
    step(&ctx, &log, "start").await?;
    ctx.signal("go").await
}

#[tokio::test]
async fn a_woken_job_heeds_a_pause_and_keeps_its_priority_but_not_its_deadline() {
    let shop = Shop::open().await;
    let _running = Running::start(shop.worker(async |_, ctx, _| {
        ctx.signal::<()>("go").await?;
        Ok(format!("{:?}", ctx.priority()))
    }))
    .await;
    let enqueued = std::time::Instant::now();
    let flow =
        shop.client.enqueue(Flow(0)).priority(Priority::Low).expires_in(40 * SOON).await.unwrap();
    becomes(&flow, JobState::Suspended).await;
    shop.client.pause(FLOWS, GROUP).await.unwrap();
    flow.signal("go", ()).await.unwrap();
    testbed::eventually("its deadline has passed", async || enqueued.elapsed() > 41 * SOON).await;
    counts_become(&shop.client, FLOWS, GROUP, [1, 0, 0, 0]).await;
    shop.client.resume(FLOWS, GROUP).await.unwrap();
    assert_eq!(result(&flow).await.unwrap(), "Low");
}

#[tokio::test]
async fn a_batch_waits_for_its_suspended_jobs_and_its_callback_can_wait_too() {
    let shop = Shop::open().await;
    let _running = Running::start(shop.worker(listening)).await;
    let batch = shop.client.enqueue_all([Flow(0)]).then(Flow(1)).await.unwrap();
    becomes(&batch.jobs()[0], JobState::Suspended).await;
    batch.callback().signal("go", "early").await.unwrap();
    assert_eq!(state(batch.callback()).await, JobState::Blocked);
    batch.jobs()[0].signal("go", "").await.unwrap();
    assert_eq!(result(batch.callback()).await.unwrap(), "early");
}

#[tokio::test]
async fn a_follow_up_that_is_staged_before_a_wait_goes_once_at_the_end() {
    let (shop, _running, flow) = Shop::running(async |_, ctx, _| {
        ctx.follow_up(Undo(1)).await?;
        ctx.sleep("one", SOON).await?;
        ctx.sleep("two", SOON).await.map(|()| String::new())
    })
    .await;
    result(&flow).await.unwrap();
    logs(&shop.log, "undo 1").await;
    assert_eq!(shop.log.in_order(), ["run", "run", "run", "undo 1"]);
}

#[tokio::test]
async fn a_job_from_a_plain_xadd_can_wait() {
    let shop = Shop::open().await;
    let _running = Running::start(shop.worker(listening)).await;
    shop.server.run(&["XADD", "rill:{flow}:stream", "*", "payload", "7"]);
    testbed::eventually("it is suspended", async || {
        shop.client.suspended(FLOWS, GROUP).await.unwrap().len() == 1
    })
    .await;
    let job = shop.client.suspended(FLOWS, GROUP).await.unwrap()[0].handle().clone();
    job.signal("go", "").await.unwrap();
    becomes(&job, JobState::Done).await;
    assert_eq!(shop.log.in_order(), ["run", "start", "run"]);
}

#[tokio::test]
async fn a_group_that_is_made_anew_runs_a_finished_job_from_its_start() {
    let shop = Shop::open().await;
    shop.client.create_group(FLOWS, GROUP).await.unwrap();
    shop.client.set_retention(FLOWS, HOUR).await.unwrap();
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    for run in 1..=2 {
        drain(shop.worker(async |_, ctx, log| {
            step(&ctx, &log, "one").await?;
            step(&ctx, &log, "two").await?;
            ctx.call("child", NewJob::new(Undo(0))).await.map(|()| String::new())
        }))
        .await;
        assert_eq!(state(&flow).await, JobState::Done);
        assert_eq!(["one", "two", "undo 0"].map(|line| shop.times(line)), [run; 3]);
        shop.client.delete_group(FLOWS, GROUP).await.unwrap();
    }
}

#[tokio::test]
async fn steps_work_for_a_user_who_lacks_the_rights_that_journals_need() {
    let shop = Shop::open().await;
    shop.server.run(&[
        "ACL",
        "SETUSER",
        "old",
        "on",
        ">secret",
        "~*",
        "&*",
        "+@all",
        "-strlen",
        "-getrange",
    ]);
    let old = Client::connect(shop.server.url().replace("://", "://old:secret@")).await.unwrap();
    let (job, flow) = (old.enqueue(Task(0)).await.unwrap(), old.enqueue(Flow(0)).await.unwrap());
    let log = shop.log.clone();
    drain(with_flows(worker(&old), &shop.log, listening).register(move |_: Task, ctx: Context| {
        let log = log.clone();
        async move {
            step(&ctx, &log, "once").await?;
            if ctx.is_last_attempt() { Ok(()) } else { Err("again".into()) }
        }
    }))
    .await;
    assert_eq!(
        (state(&job).await, shop.times("once"), shop.times("start")),
        (JobState::Done, 1, 1)
    );
    assert!(death(&flow).await.contains("needs the rights to STRLEN, GETRANGE and APPEND"));
}
