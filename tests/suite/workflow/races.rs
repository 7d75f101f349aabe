//! Waiting for the first of several waits.

use rillwork::{Context, JobResult, JobState, Winner};

use super::fixtures::*;
use crate::support::Running;

#[tokio::test]
async fn the_loser_s_children_are_cancelled_and_the_winner_stays_the_winner() {
    let (shop, _running, flow) = Shop::running(async |_, ctx, _| {
        let child = ctx.call("slow", Leaf(1, Act::Hang));
        let first = ctx.race("race", child, ctx.signal::<String>("stop")).await?;
        Ok(format!("{first:?} {}", ctx.signal::<String>("stop").await?))
    })
    .await;
    logs(&shop.log, "leaf 1").await;
    flow.signal("stop", "now").await.unwrap();
    logs(&shop.log, "leaf 1 stopped").await;
    assert_eq!(waits_for(&flow, r#"signal "stop""#).await.state(), JobState::Suspended);
    flow.signal("stop", "again").await.unwrap();
    assert_eq!(result(&flow).await.unwrap(), r#"Second("now") again"#);
    assert_eq!(shop.times("leaf 1"), 1);
    shop.becomes_idle().await;
}

async fn two_signals(_: u32, ctx: Context, _: Log) -> JobResult<String> {
    let winner = ctx.race("race", ctx.signal::<u8>("a"), ctx.signal::<u8>("b")).await?;
    ctx.sleep("nap", SOON).await?;
    let left = ctx.signal::<u8>(if matches!(winner, Winner::First(_)) { "b" } else { "a" }).await?;
    Ok(format!("{winner:?} {left}"))
}

#[tokio::test]
async fn of_two_that_are_over_the_earlier_wins_and_the_loser_s_signal_is_kept() {
    let shop = Shop::open().await;
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    flow.signal("b", 2).await.unwrap();
    let sent_at = std::time::Instant::now();
    testbed::eventually("the server's clock has moved on", async || sent_at.elapsed() > SOON / 10)
        .await;
    flow.signal("a", 1).await.unwrap();
    let _running = Running::start(shop.worker(two_signals)).await;
    assert_eq!(result(&flow).await.unwrap(), "Second(2) 1");
}

#[tokio::test]
async fn races_nest_and_take_any_number_of_waits() {
    let (shop, _running, flow) = Shop::running(async |_, ctx, _| {
        let acts = [Act::Listen, Act::Succeed, Act::Listen];
        let bids = (0..)
            .zip(acts)
            .map(|(number, act)| ctx.call(&format!("bid {number}"), Leaf(number, act)));
        let winner =
            ctx.race("auction", ctx.sleep("close", HOUR), ctx.race_all("bids", bids)).await?;
        ctx.sleep("nap", SOON).await?;
        Ok(format!("{winner:?}"))
    })
    .await;
    assert_eq!(result(&flow).await.unwrap(), "Second((1, 2))");
    for loser in ["bid 0", "bid 2"] {
        becomes(&children_of(&flow, loser).await[0], JobState::Cancelled).await;
    }
    shop.becomes_idle().await;
}

#[tokio::test]
async fn a_child_that_fails_first_gives_the_race_its_error() {
    let (_shop, _running, flow) = Shop::running(async |_, ctx, _| {
        ctx.race("race", ctx.call("child", Leaf(1, Act::Fail)), ctx.sleep("limit", HOUR))
            .await
            .map(|_| String::new())
    })
    .await;
    assert!(death(&flow).await.ends_with("out of stock"));
}

#[tokio::test]
async fn a_race_keeps_its_winner_when_a_deploy_moves_it() {
    let shop = Shop::open().await;
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    flow.signal("paid", "yes").await.unwrap();
    crate::support::drain(shop.worker(async |_, ctx, _| {
        ctx.race("first", ctx.signal::<String>("paid"), ctx.sleep("limit", SOON)).await?;
        ctx.signal("go").await
    }))
    .await;
    flow.signal("go", "").await.unwrap();
    let _running = Running::start(shop.worker(async |_, ctx, _| {
        let race = ctx.race("first", ctx.sleep("limit", SOON), ctx.signal::<String>("paid"));
        Ok(format!("{:?}", race.await?))
    }))
    .await;
    assert_eq!(result(&flow).await.unwrap(), r#"Second("yes")"#);
}
