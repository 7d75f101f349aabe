//! Input past a limit is refused before it is written, and the job can still be cancelled.

use std::time::Duration;

use rillwork::{Cancellation, Context, ErrorKind, Job, JobState, SignalOutcome};
use serde::{Deserialize, Serialize};

use super::fixtures::*;
use crate::support::Running;

#[tokio::test]
async fn a_job_takes_no_more_signals_than_it_reads() {
    let (_shop, _running, flow) = Shop::running(async |_, ctx, _| {
        ctx.signal::<()>("go").await?;
        ctx.signal::<u32>("noise").await?;
        ctx.signal("never").await
    })
    .await;
    becomes(&flow, JobState::Suspended).await;
    for number in 0..999 {
        flow.signal("noise", number).await.unwrap();
    }
    flow.signal("go", ()).await.unwrap();
    waits_for(&flow, r#"signal "never""#).await;
    for number in 0..2 {
        assert_eq!(flow.signal("noise", number).await.unwrap(), SignalOutcome::Stored);
    }
    assert_fails(
        flow.signal("noise", 0).await,
        ErrorKind::QueueFull,
        "1,000 signals that it has not read",
    );
    assert_eq!(flow.cancel().await.unwrap(), Cancellation::Cancelled);
}

#[tokio::test]
async fn a_bad_signal_is_refused_and_stores_nothing() {
    let shop = Shop::open().await;
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    assert_fails(
        flow.signal("big", "x".repeat(2 << 20)).await,
        ErrorKind::PayloadTooLarge,
        "max_payload",
    );
    assert_fails(flow.signal("", 1).await, ErrorKind::InvalidInput, "signal's name");
    assert_fails(flow.signal("paid", 1).id("").await, ErrorKind::InvalidInput, "signal's id");
    assert_fails(flow.signal_json("paid", "{cents").await, ErrorKind::Encode, "not JSON");
    assert!(flow.timeline().await.unwrap().entries().is_empty());
}

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "bulky", output = String)]
struct Bulky;

#[tokio::test(flavor = "multi_thread")]
async fn outputs_past_the_limit_of_the_mail_fail_their_places_and_stay_in_the_children_s_records() {
    let shop = Shop::open().await;
    let worker = shop.worker(async |_, ctx, log| {
        let outcomes = ctx.call_all("all", (0..70).map(|_| Bulky)).outcomes().await?;
        let refused: Vec<_> = outcomes.iter().filter_map(|it| it.as_ref().err()).collect();
        log.add(format!("{} {:?}", refused.len(), refused[0].kind()));
        ctx.signal("never").await
    });
    let _running =
        Running::start(worker.register(async |_: Bulky, _: Context| Ok("x".repeat(1_000_000))))
            .await;
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    logs(&shop.log, "3 PayloadTooLarge").await;
    assert_fails(flow.signal("more", "x".repeat(500_000)).await, ErrorKind::QueueFull, "64 MiB");
    for child in children_of(&flow, "all").await {
        assert_eq!(state(&child).await, JobState::Done);
    }
    assert_ne!(flow.cancel().await.unwrap(), Cancellation::TooLate);
    becomes(&flow, JobState::Cancelled).await;
}

#[tokio::test]
async fn waits_and_compensations_are_bounded() {
    let (shop, _running, waits) = Shop::running(async |number, ctx, _| {
        for round in 0.. {
            match number {
                0 => ctx.sleep(&round.to_string(), Duration::ZERO).await?,
                _ => ctx.on_abort(&round.to_string(), Undo(round)).await?,
            }
        }
        Ok(String::new())
    })
    .await;
    assert!(death(&waits).await.contains("a job can have 10000 waits"));
    let compensations = shop.client.enqueue(Flow(1)).await.unwrap();
    assert!(death(&compensations).await.contains("a job can have 1000 compensations"));
    shop.log.reaches(2 + 1000).await;
}
