//! Running a dead workflow again.

use std::time::SystemTime;

use rillwork::{
    Context, ErrorKind, JobResult, JobState, NewJob, Replay, TimelineKind, TimelineState,
};

use super::fixtures::*;
use crate::support::{GROUP, Running, counts_become};

/// One of its three children fails at first, after the others are done. Flow 1 has a compensation.
async fn shipping(number: u32, ctx: Context, log: Log) -> JobResult<String> {
    if number == 1 {
        ctx.on_abort("release", Undo(1)).await?;
    }
    step(&ctx, &log, "reserve").await?;
    let jobs = [Leaf(0, Act::Succeed), Leaf(1, Act::FailAtFirst), Leaf(2, Act::Succeed)];
    let outputs: Result<Vec<_>, _> =
        ctx.call_all("ship", jobs).outcomes().await?.into_iter().collect();
    Ok(format!("{:?}", outputs.map_err(rillwork::JobError::permanent)?))
}

fn runs(shop: &Shop) -> [usize; 4] {
    ["reserve", "leaf 0", "leaf 1", "leaf 2"].map(|line| shop.times(line))
}

#[tokio::test]
async fn a_replay_runs_again_only_the_child_that_had_not_succeeded_in_place_of_its_letter() {
    let (shop, _running, flow) = Shop::running(shipping).await;
    death(&flow).await;
    let before = children_of(&flow, "ship").await;
    assert!(shop.dead(FLOWS).replay(flow.id()).await.unwrap());
    assert_eq!(result(&flow).await.unwrap(), "[0, 2, 4]");
    assert_eq!(runs(&shop), [1, 1, 2, 1]);
    let after = children_of(&flow, "ship").await;
    assert_eq!(
        [0, 1, 2].map(|position| before[position].id() == after[position].id()),
        [true, false, true]
    );
    assert_eq!(shop.dead(LEAVES).replay_all().await.unwrap(), 0);
    shop.becomes_idle().await;
}

#[tokio::test]
async fn a_child_that_somebody_has_replayed_by_itself_is_not_run_once_more() {
    let (shop, _running, flow) = Shop::running(shipping).await;
    death(&flow).await;
    assert_eq!(shop.dead(LEAVES).replay_all().await.unwrap(), 1);
    becomes(&children_of(&flow, "ship").await[1], JobState::Done).await;
    assert_eq!(shop.dead(FLOWS).replay_all().await.unwrap(), 1);
    assert_eq!(result(&flow).await.unwrap(), "[0, 2, 4]");
    assert_eq!(runs(&shop), [1, 1, 1, 1]);
}

#[tokio::test]
async fn a_replay_waits_for_the_children_that_are_being_cancelled() {
    let shop = Shop::open().await;
    let flows = with_flows(crate::support::worker(&shop.client), &shop.log, async |_, ctx, _| {
        let jobs =
            [NewJob::new(Leaf(0, Act::Succeed)), NewJob::new(Leaf(1, Act::Fail)).delay(2 * SOON)];
        ctx.call_all("ship", jobs).await.map(|_| "shipped".into())
    });
    // The first child ignores its cancellation until the test lets it succeed.
    let log = shop.log.clone();
    let _running = Running::start(flows.register(move |Leaf(number, _), _| {
        let log = log.clone();
        async move {
            log.add(format!("leaf {number}"));
            match (number, times(&log, "leaf 1")) {
                (0, _) => logs(&log, "let go").await,
                (_, 1) => return Err(rillwork::JobError::permanent("no")),
                _ => {}
            }
            Ok(number)
        }
    }))
    .await;
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    death(&flow).await;
    assert!(shop.dead(FLOWS).replay(flow.id()).await.unwrap());
    assert_eq!(becomes(&flow, JobState::Suspended).await.children_left(), Some(1));
    shop.log.add("let go".into());
    assert_eq!(result(&flow).await.unwrap(), "shipped");
    assert_eq!((shop.times("leaf 0"), shop.times("leaf 1")), (1, 2));
}

#[tokio::test]
async fn a_compensated_job_is_replayed_only_in_a_way_that_is_chosen() {
    for (how, wanted) in [(Replay::Resume, [1, 1, 2, 1]), (Replay::Restart, [2, 2, 2, 2])] {
        let shop = Shop::open().await;
        let _running = Running::start(shop.worker(shipping)).await;
        let (flow, dead) = (shop.client.enqueue(Flow(1)).await.unwrap(), shop.dead(FLOWS));
        logs(&shop.log, "undo 1").await;
        assert_fails(dead.replay(flow.id()).await, ErrorKind::InvalidInput, "was compensated");
        assert_eq!(dead.replay_all().await.unwrap(), 0);
        assert_eq!(dead.replay_all_as(how).await.unwrap(), 1);
        assert_eq!(result(&flow).await.unwrap(), "[0, 2, 4]");
        assert_eq!((runs(&shop), shop.times("undo 1")), (wanted, 1));
        shop.becomes_idle().await;
    }
}

#[tokio::test]
async fn each_death_of_a_resumed_job_compensates_once() {
    let (shop, _running, flow) = Shop::running(async |_, ctx, _| {
        ctx.on_abort("release", Undo(1)).await?;
        Err("no luck".into())
    })
    .await;
    for deaths in 1..=3 {
        death(&flow).await;
        testbed::eventually("it is compensated", async || shop.times("undo 1") == deaths).await;
        assert!(
            deaths == 3 || shop.dead(FLOWS).replay_as(flow.id(), Replay::Resume).await.unwrap()
        );
    }
    assert!(shop.dead(FLOWS).purge(flow.id()).await.unwrap());
    assert_eq!(crate::compose::fixtures::keys_with(&shop.server, &flow.id().to_string()), [""; 0]);
}

#[tokio::test]
async fn a_job_is_not_replayed_while_its_compensations_wait_for_a_child() {
    let shop = Shop::open().await;
    let flows = with_flows(crate::support::worker(&shop.client), &shop.log, async |_, ctx, _| {
        ctx.on_abort("release", Undo(1)).await?;
        ctx.race("race", ctx.call("stubborn", Leaf(0, Act::Hang)), ctx.signal::<()>("fail"))
            .await?;
        Err(rillwork::JobError::permanent("no"))
    });
    let stubborn = async |_: Leaf, _: Context| std::future::pending().await;
    let _running = Running::start(flows.register(stubborn).shutdown_timeout(SOON)).await;
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    counts_become(&shop.client, LEAVES, GROUP, [0, 1, 0, 0]).await;
    flow.signal("fail", ()).await.unwrap();
    death(&flow).await;
    let hasty = rillwork::Client::builder()
        .url(shop.server.url())
        .timeout(20 * SOON)
        .connect()
        .await
        .unwrap();
    let replayed = hasty.dead_letters(FLOWS, GROUP).replay_as(flow.id(), Replay::Restart).await;
    assert_fails(replayed, ErrorKind::InUse, "still wait for its children");
    assert_eq!(state(&flow).await, JobState::Dead);
}

#[tokio::test]
async fn a_rewind_starts_a_suspended_job_over_and_cancels_its_children() {
    let shop = Shop::open().await;
    shop.client.create_group(FLOWS, GROUP).await.unwrap();
    shop.client.set_retention(FLOWS, HOUR).await.unwrap();
    let _running = Running::start(shop.worker(async |_, ctx, log| {
        step(&ctx, &log, "reserve").await?;
        Ok(ctx.call("child", Leaf(4, Act::Listen)).await?.to_string())
    }))
    .await;
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    becomes(&flow, JobState::Suspended).await;
    let first = children_of(&flow, "child").await.remove(0);
    becomes(&first, JobState::Suspended).await;
    shop.client.rewind(FLOWS, GROUP, SystemTime::UNIX_EPOCH).await.unwrap();
    becomes(&first, JobState::Cancelled).await;
    testbed::eventually("a second child has started", async || shop.times("leaf 4") == 2).await;
    children_of(&flow, "child").await[0].signal("go", ()).await.unwrap();
    assert_eq!((result(&flow).await.unwrap(), shop.times("reserve")), ("8".to_owned(), 2));
    shop.becomes_idle().await;
}

#[tokio::test]
async fn a_rewind_of_a_job_that_is_done_forgets_its_signals_and_gives_its_offspring_new_ids() {
    let shop = Shop::open().await;
    shop.client.create_group(FLOWS, GROUP).await.unwrap();
    shop.client.set_retention(FLOWS, HOUR).await.unwrap();
    let _running = Running::start(shop.worker(async |_, ctx, _| {
        ctx.spawn("later", Undo(0)).delay(HOUR).await?;
        ctx.call("child", Leaf(1, Act::Succeed)).await?;
        ctx.signal("paid").await
    }))
    .await;
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    for (runs, value) in [(1, "first"), (2, "second")] {
        waits_for(&flow, r#"signal "paid""#).await;
        assert_eq!(
            lasting_keys(&shop.server).iter().filter(|key| key.contains(":mail:")).count(),
            1
        );
        flow.signal("paid", value).await.unwrap();
        assert_eq!(result(&flow).await.unwrap(), value);
        assert_eq!(shop.client.stats("undo", GROUP).await.unwrap().delayed(), runs);
        counts_become(&shop.client, FLOWS, GROUP, [0; 4]).await;
        shop.client.rewind(FLOWS, GROUP, SystemTime::UNIX_EPOCH).await.unwrap();
    }
}

#[tokio::test]
async fn a_timeline_keeps_the_compensation_that_ran_before_a_resume() {
    let shop = Shop::open().await;
    let _running = Running::start(shop.worker(shipping)).await;
    let flow = shop.client.enqueue(Flow(1)).await.unwrap();
    death(&flow).await;
    shop.dead(FLOWS).replay_as(flow.id(), Replay::Resume).await.unwrap();
    result(&flow).await.unwrap();
    let timeline = flow.timeline().await.unwrap();
    let armed = timeline.entries().iter().filter(|it| it.kind() == TimelineKind::Compensation);
    let found: Vec<_> = armed.map(|it| (it.state(), it.children().len())).collect();
    assert_eq!(found, [(TimelineState::Done, 1), (TimelineState::Withdrawn, 0)]);
}
