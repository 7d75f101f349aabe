//! Mistakes in a workflow's code get a clear error, and lose nothing.

use std::time::Duration;

use rillwork::{Context, ErrorKind, JobResult, JobState, Worker};

use super::fixtures::*;
use crate::{
    stored::formats::begin_in_format_1,
    support::{GROUP, Running, counts, drain, worker},
};

#[tokio::test]
async fn each_kills_the_job_at_once_with_its_cause_and_starts_no_child() {
    let shop = Shop::open().await;
    let _running = Running::start(shop.worker(async |number, ctx, _| {
        ctx.sleep("nap", Duration::ZERO).await?;
        match number {
            0 => ctx.sleep("nap", SOON).await?,
            1 => drop(ctx.call("nap", Leaf(0, Act::Succeed)).await?),
            2 => ctx.step("nap", async { Ok(()) }).await?,
            3 => ctx.step("outer", async { ctx.signal("paid").await }).await?,
            4 => drop(ctx.call_all("all", (0..).map(|number| Leaf(number, Act::Succeed))).await?),
            5 => drop(ctx.call("child", Leaf(0, Act::Succeed)).unique("k").await?),
            6 => drop(ctx.call("child", Flow(99)).key("k").await?),
            7 => ctx.sleep("", SOON).await?,
            8 => ctx.sleep("for ever", Duration::MAX).await?,
            9 => drop(ctx.race_all("none", Vec::<rillwork::Sleep>::new()).await?),
            10 => drop(ctx.spawn("child", Leaf(0, Act::Succeed)).unique("k").await?),
            _ => {
                let too_large =
                    rillwork::NewJob::json(LEAVES, LEAVES, format!("{:?}", "x".repeat(2 << 20)))?;
                ctx.call_all("all", leaves(700).map(rillwork::NewJob::new).chain([too_large]))
                    .await?;
            }
        }
        Ok(String::new())
    }))
    .await;
    let causes = [
        r#"two waits named "nap""#,
        r#"two waits named "nap""#,
        r#"a sleep and a step named "nap""#,
        r#"signal "paid": a step cannot wait"#,
        "250000 children",
        "cannot be unique",
        "could wait behind that job for ever",
        "0 bytes long",
        "100 years",
        "has no waits",
        "cannot be unique",
        "max_payload",
    ];
    for (number, cause) in (0..).zip(causes) {
        let flow = shop.client.enqueue(Flow(number)).key("k").await.unwrap();
        let error = death(&flow).await;
        assert!(error.contains(cause), "{number}: {error}");
    }
    assert_eq!((shop.times("run"), shop.log.len()), (causes.len(), causes.len()));
    assert_eq!(counts(&shop.client, LEAVES, GROUP).await, [0; 4]);
}

async fn before_deploy(_: u32, ctx: Context, _: Log) -> JobResult<String> {
    let price: u8 = ctx.step("price", async { Ok(5) }).await?;
    let child = ctx.call("child", Leaf(2, Act::Succeed)).await?;
    Ok(format!("{price} {child} {}", ctx.signal::<u8>("paid").await?))
}

#[derive(serde::Serialize, serde::Deserialize, rillwork::Job)]
#[job(kind = "leaf", output = String)]
struct NewLeaf;

async fn after_deploy(number: u32, ctx: Context, _: Log) -> JobResult<String> {
    match number {
        0 => ctx.step("price", async { Ok(String::new()) }).await,
        1 => ctx.call("child", NewLeaf).await,
        2 => ctx.signal("paid").await,
        _ => ctx.call("price", NewLeaf).await,
    }
}

#[tokio::test]
async fn a_value_of_another_type_after_a_deploy_is_named_and_is_still_there_after_the_rollback() {
    let shop = Shop::open().await;
    let flows = shop.client.enqueue_all((0..4).map(Flow)).await.unwrap();
    drain(shop.worker(before_deploy)).await;
    for flow in &flows {
        flow.signal("paid", 7).await.unwrap();
    }
    drain(shop.worker(after_deploy)).await;
    let causes = [
        r#"step "price": its stored value is of another type"#,
        r#"call "child": the job's output is of another type"#,
        r#"signal "paid": its value is of another type"#,
        r#"call "price": the job has stored a step under this name"#,
    ];
    for (flow, cause) in flows.iter().zip(causes) {
        let status = flow.status().await.unwrap();
        assert!(status.error().unwrap().starts_with(cause), "{status:?}");
        assert_eq!(status.history().len(), 3);
    }
    assert_eq!(shop.dead(FLOWS).replay_all().await.unwrap(), 4);
    drain(shop.worker(before_deploy)).await;
    for flow in &flows {
        assert_eq!(result(flow).await.unwrap(), "5 4 7");
    }
    assert_eq!(shop.times("leaf 2"), 4);
}

#[tokio::test]
async fn a_queue_in_format_1_names_the_upgrade_after_which_a_replay_keeps_the_steps() {
    for old in [FLOWS, LEAVES] {
        let shop = Shop::open().await;
        begin_in_format_1(&shop.server, old);
        let _running = Running::start(shop.worker(async |_, ctx, log| {
            step(&ctx, &log, "reserve").await?;
            Ok(ctx.call("child", Leaf(2, Act::Succeed)).await?.to_string())
        }))
        .await;
        let (flow, upgrade) =
            (shop.client.enqueue(Flow(0)).await.unwrap(), format!("rillwork queues upgrade {old}"));
        let error = death(&flow).await;
        assert!(error.contains(&upgrade), "{error}");
        if old == FLOWS {
            assert_fails(flow.signal("paid", 1).await, ErrorKind::Unsupported, &upgrade);
        }
        shop.client.upgrade_queue(old).await.unwrap();
        assert!(shop.dead(FLOWS).replay(flow.id()).await.unwrap());
        assert_eq!((result(&flow).await.unwrap(), shop.times("reserve")), ("4".to_owned(), 1));
    }
}

#[tokio::test]
async fn a_batch_handler_and_a_pulled_job_cannot_wait() {
    let shop = Shop::open().await;
    let batched = shop.client.enqueue(Flow(0)).await.unwrap();
    let sleepy = async |jobs: Vec<(Flow, Context)>| Ok(vec![jobs[0].1.signal("go").await]);
    drain(worker(&shop.client).register_batch(sleepy, 1, SOON)).await;
    assert!(death(&batched).await.contains("a batch handler or a pulled job cannot wait"));

    shop.client.enqueue(Flow(1)).await.unwrap();
    let consumer = worker(&shop.client).pull::<Flow>().await.unwrap();
    let job = consumer.next(testbed::DEADLINE).await.unwrap().unwrap();
    assert!(
        job.context().sleep("nap", SOON).await.unwrap_err().to_string().contains("cannot wait")
    );
    assert!(!job.context().is_last_attempt());
}

#[tokio::test]
async fn only_the_primary_group_may_wait_and_a_job_goes_on_where_it_has_begun() {
    let (shop, _running, flow) = Shop::running(async |_, ctx, _| ctx.signal("go").await).await;
    becomes(&flow, JobState::Suspended).await;
    shop.client.set_retention(FLOWS, HOUR).await.unwrap();
    let second = shop.client.enqueue(Flow(1)).await.unwrap();
    let auditors = with_flows(
        Worker::new("auditors").client(shop.client.clone()),
        &shop.log,
        async |_, ctx, _| ctx.on_abort("undo", Undo(0)).await.map(|()| String::new()),
    );
    let _auditors = Running::start(auditors).await;
    let error = death(&second.in_group("auditors")).await;
    assert!(error.contains(r#"that is "workers", and this worker is in "auditors""#), "{error}");
    becomes(&second, JobState::Suspended).await;

    shop.client.set_primary_group(FLOWS, "auditors").await.unwrap();
    second.signal("go", "on").await.unwrap();
    assert_eq!(result(&second.in_group(GROUP)).await.unwrap(), "on");
    assert_eq!(shop.times("undo 0"), 0);
}

#[tokio::test]
async fn a_step_cannot_arm_a_compensation() {
    let (_shop, _running, flow) = Shop::running(async |_, ctx, _| {
        ctx.step("reserve", ctx.on_abort("release", Undo(0)).into_future()).await?;
        Ok(String::new())
    })
    .await;
    assert!(death(&flow).await.contains("move it in front of the step"));
}
