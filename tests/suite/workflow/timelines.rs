//! A job's steps, waits and children on a time axis.

use rillwork::{JobHandle, JobState, Timeline};

use super::fixtures::*;

fn lines(timeline: &Timeline) -> Vec<String> {
    let entries = timeline.entries().iter();
    entries
        .map(|it| format!("{} {} {} {}", it.kind(), it.name(), it.state(), it.children().len()))
        .collect()
}

async fn lines_of(flow: &JobHandle<String>) -> Vec<String> {
    lines(&flow.timeline().await.unwrap())
}

#[tokio::test]
async fn a_timeline_is_live_and_stays_after_the_end_of_a_tracked_job() {
    let (_shop, _running, flow) = Shop::running(async |_, ctx, _| {
        ctx.on_abort("release", Undo(0)).await?;
        ctx.step("reserve", async {
            tokio::time::sleep(SOON).await;
            Ok("x".repeat(10_000))
        })
        .await?;
        ctx.signal::<()>("hurry").timeout(SOON).await?;
        ctx.call_all("ship", [Leaf(0, Act::Succeed), Leaf(1, Act::Fail)]).outcomes().await?;
        ctx.spawn("audit", Undo(1)).await?;
        ctx.race("end", ctx.signal::<()>("paid"), ctx.sleep("limit", HOUR)).await?;
        Ok(String::new())
    })
    .await;
    waits_for(&flow, r#"signal "paid", sleep "limit""#).await;
    flow.signal("typo", ()).await.unwrap();
    let start = [
        "step reserve done 0",
        "signal hurry timed out 0",
        "call ship failed 2",
        "spawn audit done 1",
    ];
    let live = ["signal paid open 0", "sleep limit open 0", "unread signal typo open 0"];
    assert_eq!(
        lines_of(&flow).await,
        [&["compensation release open 0"], &start[..], &live].concat()
    );

    flow.signal("paid", ()).await.unwrap();
    result(&flow).await.unwrap();
    let timeline = flow.timeline().await.unwrap();
    let ended = [
        "signal paid done 0",
        "sleep limit withdrawn 0",
        "race end done 0",
        "unread signal typo withdrawn 0",
    ];
    assert_eq!(
        lines(&timeline),
        [&["compensation release withdrawn 0"], &start[..], &ended].concat()
    );
    let (reserve, ship) = (&timeline.entries()[1], &timeline.entries()[3]);
    assert!(reserve.ended_at().unwrap() >= reserve.started_at() + SOON);
    assert!(
        ship.started_at() >= reserve.started_at() + 2 * SOON
            && timeline.ended_at() >= ship.ended_at()
    );
    let errors: Vec<_> =
        ship.children().iter().map(|child| child.error().map(ToString::to_string)).collect();
    assert!(
        errors[0].is_none() && errors[1].as_ref().unwrap().ends_with("out of stock"),
        "{errors:?}"
    );
    assert_eq!(
        lines(&ship.children()[0].handle().timeline().await.unwrap()),
        ["step leaf 0 done 0"]
    );
}

#[tokio::test]
async fn a_cancelled_job_s_timeline_leads_to_its_compensation() {
    let (shop, _running, flow) = Shop::running(async |_, ctx, _| {
        ctx.on_abort("release", Undo(0)).track().await?;
        ctx.signal("never").await
    })
    .await;
    becomes(&flow, JobState::Suspended).await;
    flow.cancel().await.unwrap();
    assert_eq!(lines_of(&flow).await, ["compensation release done 1", "signal never withdrawn 0"]);
    becomes(&children_of(&flow, "release").await[0], JobState::Done).await;
    shop.becomes_idle().await;
}
