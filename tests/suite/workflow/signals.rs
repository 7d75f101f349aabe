//! Sending signals, and waiting for them.

use rillwork::{Context, ErrorKind, Job, JobResult, JobState, SignalOutcome};
use serde::{Deserialize, Serialize};

use super::fixtures::*;
use crate::support::{GROUP, Running, Task, worker};

#[derive(Debug, Serialize, Deserialize)]
struct Paid {
    cents: u64,
}

async fn three_signals(_: u32, ctx: Context, _: Log) -> JobResult<String> {
    let mut all = Vec::new();
    for _ in 0..3 {
        all.push(ctx.signal::<Paid>("paid").await?.cents);
    }
    Ok(format!("{all:?}"))
}

#[tokio::test]
async fn signals_are_taken_in_order_and_one_that_comes_early_is_kept() {
    let shop = Shop::open().await;
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    assert_eq!(flow.signal("paid", Paid { cents: 1 }).await.unwrap(), SignalOutcome::Stored);
    flow.signal("other", ()).await.unwrap();
    flow.signal_json("paid", r#" {"cents": 2} "#).await.unwrap();
    let _running = Running::start(shop.worker(three_signals)).await;
    becomes(&flow, JobState::Suspended).await;
    flow.signal("other", ()).await.unwrap();
    assert_eq!(state(&flow).await, JobState::Suspended);
    flow.signal("paid", Paid { cents: 3 }).await.unwrap();
    assert_eq!(result(&flow).await.unwrap(), "[1, 2, 3]");
    assert_eq!(shop.times("run"), 2);
    shop.becomes_idle().await;
}

#[tokio::test]
async fn the_sender_learns_of_a_repeated_id_and_of_a_job_that_has_ended() {
    let (_shop, _running, flow) = Shop::running(three_signals).await;
    for (cents, id, outcome) in [
        (1, "a", SignalOutcome::Stored),
        (9, "a", SignalOutcome::Duplicate),
        (2, "b", SignalOutcome::Stored),
        (9, "a", SignalOutcome::Duplicate),
    ] {
        assert_eq!(flow.signal("paid", Paid { cents }).id(id).await.unwrap(), outcome);
    }
    assert_eq!(flow.signal("other", ()).id("a").await.unwrap(), SignalOutcome::Stored);
    flow.signal("paid", Paid { cents: 3 }).await.unwrap();
    assert_eq!(result(&flow).await.unwrap(), "[1, 2, 3]");
    assert_eq!(flow.signal("paid", Paid { cents: 4 }).await.unwrap(), SignalOutcome::TooLate);
}

#[tokio::test]
async fn a_timeout_is_stored_so_that_a_late_signal_goes_to_the_next_wait() {
    let (_shop, _running, flow) = Shop::running(async |_, ctx, _| {
        let first = ctx.signal::<u8>("paid").timeout(SOON).await?;
        let none = ctx.signal::<u8>("paid").timeout(std::time::Duration::ZERO).await?;
        ctx.signal::<()>("go").await?;
        let last = ctx.signal::<u8>("paid").timeout(HOUR).await?;
        Ok(format!("{first:?} {none:?} {last:?}"))
    })
    .await;
    waits_for(&flow, r#"signal "go""#).await;
    flow.signal("paid", 7).await.unwrap();
    flow.signal("go", ()).await.unwrap();
    assert_eq!(result(&flow).await.unwrap(), "None None Some(7)");
}

#[tokio::test]
async fn a_signal_that_comes_while_the_handler_runs_is_not_slept_through() {
    let (_shop, _running, flow) = Shop::running(async |_, ctx, _| {
        // The journal is read here, before the signal comes.
        ctx.sleep("none", std::time::Duration::ZERO).await?;
        let own = ctx.handle();
        ctx.step("charge", async { Ok(own.signal("paid", "at once").await.map(drop)?) }).await?;
        Ok(ctx
            .signal::<String>("paid")
            .timeout(std::time::Duration::ZERO)
            .await?
            .unwrap_or_default())
    })
    .await;
    assert_eq!(result(&flow).await.unwrap(), "at once");
}

#[tokio::test(flavor = "multi_thread")]
async fn no_wake_up_is_lost_when_signals_race_with_suspending() {
    let shop = Shop::open().await;
    let _running = Running::start(shop.worker(async |_, ctx, _| {
        let mut sum = 0;
        for _ in 0..20 {
            sum += ctx.signal::<u32>("add").await?;
        }
        Ok(sum.to_string())
    }))
    .await;
    let flows = shop.client.enqueue_all((0..30).map(Flow)).await.unwrap();
    let senders = flows.iter().map(async |flow| {
        for number in 1..=20 {
            flow.signal("add", number).await.unwrap();
        }
        result(flow).await.unwrap()
    });
    assert_eq!(futures_util::future::join_all(senders).await, ["210"; 30]);
}

#[tokio::test]
async fn a_signal_for_a_job_that_never_waits_expires_after_that_job_is_due() {
    let shop = Shop::open().await;
    let job = shop.client.enqueue(Task(0)).delay(1000 * HOUR).await.unwrap();
    assert_eq!(job.signal("paid", 1).await.unwrap(), SignalOutcome::Stored);
    let keys = crate::compose::fixtures::keys_with(&shop.server, &job.id().to_string());
    assert_eq!(keys.len(), 2);
    assert!(keys.iter().all(|key| shop.server.query::<u64>(&["TTL", key]) > 1000 * 3600));
    job.cancel().await.unwrap();
    assert_eq!(job.signal("paid", 1).await.unwrap(), SignalOutcome::TooLate);
}

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "order", output = u64, unique = "{order}", shards = 4)]
struct Order {
    order: u64,
}

#[tokio::test]
async fn a_unique_key_finds_its_job_on_any_shard_until_that_has_ended() {
    let shop = Shop::open().await;
    assert!(shop.client.find_unique::<Order>("1").await.unwrap().is_none());
    assert_fails(
        shop.client.find_unique_in("order", "order", "1").await,
        ErrorKind::UnknownQueue,
        "order",
    );
    let paying = async |_: Order, ctx: Context| Ok(ctx.signal::<Paid>("paid").await?.cents);
    let _running = Running::start(worker(&shop.client).register(paying)).await;
    for order in 0..12 {
        let enqueued = shop.client.enqueue(Order { order }).await.unwrap();
        let found = shop.client.find_unique::<Order>(&order.to_string()).await.unwrap().unwrap();
        assert_eq!(found.to_string(), enqueued.to_string());
        found.signal("paid", Paid { cents: order }).await.unwrap();
        assert_eq!(result(&found).await.unwrap(), order);
        assert!(
            shop.client
                .find_unique_in("order", "order", &order.to_string())
                .await
                .unwrap()
                .is_none()
        );
    }
    assert_fails(shop.client.find_unique::<Order>("").await, ErrorKind::InvalidInput, "unique key");
}

#[tokio::test]
async fn a_signal_follows_its_job_to_another_queue_and_then_keeps_it_there() {
    let shop = Shop::open().await;
    shop.client.create_group(FLOWS, GROUP).await.unwrap();
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    assert_eq!(shop.client.move_queue(FLOWS, "elsewhere").await.unwrap().jobs(), 1);
    assert_eq!(flow.signal("paid", 1).await.unwrap(), SignalOutcome::Stored);
    assert_eq!(flow.timeline().await.unwrap().entries()[0].name(), "paid");
    let back = shop.client.move_queue("elsewhere", FLOWS).await.unwrap();
    assert_eq!((back.jobs(), back.left()), (0, 1));
}

#[tokio::test]
async fn a_signal_that_fits_gets_a_job_past_one_that_does_not() {
    let (shop, _running, flow) = Shop::running(async |_, ctx, _| {
        let cents: u32 = ctx.signal("paid").await?;
        ctx.sleep("nap", SOON).await?;
        Ok(cents.to_string())
    })
    .await;
    flow.signal_json("paid", "null").await.unwrap();
    assert!(death(&flow).await.contains("of another type"));
    shop.client.pause(FLOWS, crate::support::GROUP).await.unwrap();
    shop.dead(FLOWS).replay(flow.id()).await.unwrap();
    flow.signal("paid", 1250).await.unwrap();
    shop.client.resume(FLOWS, crate::support::GROUP).await.unwrap();

    assert_eq!(result(&flow).await.unwrap(), "1250");
    let timeline = flow.timeline().await.unwrap();
    let last = timeline.entries().last().unwrap();
    assert_eq!(format!("{} {}", last.kind(), last.state()), "unread signal withdrawn");
}

#[tokio::test]
async fn a_job_that_has_just_been_spawned_can_be_signalled() {
    let (_shop, _running, flow) = Shop::running(async |_, ctx, _| {
        let mut outcomes = Vec::new();
        for number in 0..20 {
            let child = ctx.spawn(&format!("child {number}"), Leaf(number, Act::Listen)).await?;
            outcomes.push(child.signal("go", ()).await?);
        }
        outcomes.dedup();
        Ok(format!("{outcomes:?}"))
    })
    .await;
    assert_eq!(result(&flow).await.unwrap(), "[Stored]");
}
