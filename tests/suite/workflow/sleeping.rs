//! Sleeps, and what it means to be suspended.

use std::time::{Duration, Instant, SystemTime};

use futures_util::future::join_all;
use rillwork::{Cancellation, JobError, JobState, Limits, WaitKind};

use super::fixtures::*;
use crate::support::{GROUP, Running, counts, drain};

#[tokio::test]
async fn a_sleep_is_never_short_and_the_steps_around_it_run_once() {
    let started = Instant::now();
    let (shop, _running, flow) = Shop::running(async |_, ctx, log| {
        step(&ctx, &log, "before").await?;
        ctx.sleep("nap", 6 * SOON).await?;
        step(&ctx, &log, "after").await?;
        Ok("rested".into())
    })
    .await;
    assert_eq!(result(&flow).await.unwrap(), "rested");
    assert!(started.elapsed() >= 6 * SOON);
    assert_eq!(shop.log.in_order(), ["run", "before", "run", "after"]);
    shop.becomes_idle().await;
}

#[tokio::test]
async fn a_time_that_has_come_suspends_nothing() {
    let (shop, _running, flow) = Shop::running(async |_, ctx, _| {
        ctx.sleep("none", Duration::ZERO).await?;
        ctx.sleep_until("past", SystemTime::UNIX_EPOCH).await?;
        Ok(String::new())
    })
    .await;
    result(&flow).await.unwrap();
    assert_eq!(shop.times("run"), 1);
}

#[tokio::test]
async fn a_suspended_job_says_what_it_waits_for_and_is_no_backlog() {
    let (shop, _running, flow) = Shop::running(async |_, ctx, _| {
        ctx.progress(40).await?;
        let (slept, paid) = tokio::join!(ctx.sleep("nap", HOUR), ctx.signal::<()>("paid"));
        slept.and(paid).map(|()| String::new())
    })
    .await;
    let status = waits_for(&flow, r#"sleep "nap", signal "paid""#).await;
    let (waits, due_in) =
        (status.waiting_for(), status.due_at().unwrap().duration_since(SystemTime::now()).unwrap());
    assert_eq!((status.state(), status.progress().unwrap()), (JobState::Suspended, Some(40)));
    assert!(!status.state().has_ended() && due_in > HOUR / 2 && due_in < 2 * HOUR, "{due_in:?}");
    assert_eq!(
        (waits[0].until(), waits[1].kind(), waits[1].until()),
        (status.due_at(), WaitKind::Signal, None)
    );
    assert_eq!(counts(&shop.client, FLOWS, GROUP).await, [0; 4]);
    assert_eq!(shop.client.stats(FLOWS, GROUP).await.unwrap().suspended(), 1);
    let listed = shop.client.suspended(FLOWS, GROUP).await.unwrap();
    assert_eq!(
        (listed[0].id(), listed[0].waiting_for(), listed[0].due_at()),
        (flow.id(), waits, status.due_at())
    );
    assert_eq!(flow.job().await.unwrap().unwrap().decode::<Flow>().unwrap().0, 0);
    assert_eq!(
        shop.client.find(FLOWS, flow.id()).await.unwrap().unwrap().to_string(),
        flow.to_string()
    );

    let expiring =
        shop.server.keys().into_iter().filter(|key| key.contains(&flow.id().to_string()));
    assert!(expiring.clone().count() >= 3);
    assert!(expiring.into_iter().all(|key| shop.server.query::<i64>(&["PTTL", &key]) == -1));
    shop.client.set_max_backlog(FLOWS, 1).await.unwrap();
    shop.client.enqueue(Flow(1)).await.unwrap();
}

#[tokio::test]
async fn a_suspended_job_holds_no_slot_and_no_share_of_a_limit() {
    let shop = Shop::open().await;
    let worker = shop.worker(async |_, ctx, _| ctx.signal("go").await).concurrency(1);
    let _running = Running::start(worker.limits(FLOWS, Limits::new().concurrency(1))).await;
    let flows = shop.client.enqueue_all((0..20).map(Flow)).await.unwrap();
    for flow in &flows {
        becomes(flow, JobState::Suspended).await;
    }
    let mut page = shop.client.suspended(FLOWS, GROUP).limit(15).await.unwrap();
    page = shop.client.suspended(FLOWS, GROUP).after(page.next()).await.unwrap();
    assert_eq!(page.iter().map(|job| (job.id(), job.due_at())).collect::<Vec<_>>(), {
        flows[15..].iter().map(|flow| (flow.id(), None)).collect::<Vec<_>>()
    });
}

#[tokio::test]
async fn a_suspended_job_keeps_its_unique_key_and_its_place_in_its_key_s_order() {
    let shop = Shop::open().await;
    let worker = shop.worker(async |number, ctx, log| {
        step(&ctx, &log, &format!("start {number}")).await?;
        ctx.signal("go").await
    });
    let _running = Running::start(worker.limits(FLOWS, Limits::new().per_key_concurrency(1))).await;
    let first = shop.client.enqueue(Flow(1)).key("k").unique("k").await.unwrap();
    let second = shop.client.enqueue(Flow(2)).key("k").await.unwrap();
    let other = shop.client.enqueue(Flow(3)).key("other").await.unwrap();
    becomes(&first, JobState::Suspended).await;
    becomes(&other, JobState::Suspended).await;
    assert!(shop.client.enqueue(Flow(4)).key("k").unique("k").await.unwrap().is_duplicate());
    assert_eq!((state(&second).await, shop.times("start 2")), (JobState::Waiting, 0));
    first.signal("go", "first").await.unwrap();
    assert_eq!(result(&first).await.unwrap(), "first");
    becomes(&second, JobState::Suspended).await;
    assert_eq!(second.cancel().await.unwrap(), Cancellation::Cancelled);
    becomes(&shop.client.enqueue(Flow(5)).key("k").await.unwrap(), JobState::Suspended).await;
}

#[tokio::test]
async fn attempts_count_anew_and_the_timeout_covers_one_stretch() {
    let shop = Shop::open().await;
    let _running = Running::start(shop.worker(async |_, ctx, log| {
        for round in 0..4 {
            let flaky = async {
                log.add(format!("{round} at {} {}", ctx.attempt(), ctx.is_last_attempt()));
                if ctx.attempt() < 3 { Err(JobError::from("busy")) } else { Ok(()) }
            };
            ctx.step(&format!("try {round}"), flaky).await?;
            ctx.sleep(&format!("nap {round}"), 8 * SOON).await?;
        }
        Ok(String::new())
    }))
    .await;
    result(&shop.client.enqueue(Flow(0)).timeout(20 * SOON).await.unwrap()).await.unwrap();
    let last_round: Vec<_> =
        shop.log.in_order().into_iter().filter(|line| line.starts_with("3 at")).collect();
    assert_eq!(last_round, ["3 at 1 false", "3 at 2 false", "3 at 3 true"]);
}

#[tokio::test]
async fn a_step_beside_a_wait_finishes_before_the_job_is_suspended() {
    let (shop, _running, flow) = Shop::running(async |_, ctx, log| {
        let slow = ctx.step("slow", async {
            // The child has to start while this step runs.
            logs(&log, "leaf 1").await;
            log.add("slow".into());
            Ok(5)
        });
        let (child, slow) = tokio::join!(ctx.call("child", Leaf(1, Act::Succeed)), slow);
        Ok((child? + slow?).to_string())
    })
    .await;
    assert_eq!(result(&flow).await.unwrap(), "7");
    assert_eq!((shop.times("slow"), shop.times("leaf 1")), (1, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn every_branch_of_a_wide_join_begins_before_the_job_is_suspended() {
    let (shop, _running, flow) = Shop::running(async |_, ctx, _| {
        let branches = (0..300).map(async |number| {
            for _ in 0..number % 5 {
                tokio::task::yield_now().await;
            }
            ctx.call(&format!("child {number}"), Leaf(number, Act::Listen)).await
        });
        let outputs: Result<Vec<u32>, _> = join_all(branches).await.into_iter().collect();
        Ok(outputs?.iter().sum::<u32>().to_string())
    })
    .await;
    let status = becomes(&flow, JobState::Suspended).await;
    assert_eq!(
        (status.children_left(), status.waiting_for().len(), shop.times("run")),
        (Some(300), 10, 1)
    );
    for entry in flow.timeline().await.unwrap().entries() {
        testbed::eventually("the child has arrived", async || {
            entry.children()[0].handle().signal("go", ()).await.unwrap()
                == rillwork::SignalOutcome::Stored
        })
        .await;
    }
    assert_eq!(result(&flow).await.unwrap(), (299 * 300).to_string());
}

#[tokio::test]
async fn a_wait_in_a_task_of_its_own_suspends_the_job_and_ends_the_task() {
    let (shop, _running, flow) = Shop::running(async |_, ctx, log| {
        tokio::spawn(async move {
            ctx.signal("go").await.inspect_err(|error| log.add(error.to_string()))
        })
        .await?
    })
    .await;
    becomes(&flow, JobState::Suspended).await;
    logs(&shop.log, "the attempt is over").await;
    flow.signal("go", "on").await.unwrap();
    assert_eq!(result(&flow).await.unwrap(), "on");
}

#[tokio::test]
async fn a_drain_waits_for_children_and_short_sleeps_but_not_for_long_waits() {
    let shop = Shop::open().await;
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    drain(shop.worker(async |_, ctx, _| {
        ctx.call_all("children", leaves(5)).await?;
        ctx.sleep("short", 4 * SOON).await?;
        ctx.sleep("long", HOUR).await?;
        Ok(String::new())
    }))
    .await;
    assert_eq!(flow.status().await.unwrap().waiting_for()[0].name(), "long");
}

#[tokio::test]
async fn a_resume_reads_all_of_its_steps_and_waits_in_one_request() {
    let shop = Shop::open().await;
    let _running = Running::start(shop.worker(async |_, ctx, log| {
        for number in 0..50 {
            step(&ctx, &log, &format!("step {number}")).await?;
            ctx.sleep(&format!("nap {number}"), Duration::ZERO).await?;
        }
        let large: String = ctx.step("large", async { Ok("x".repeat(100_000)) }).await?;
        Ok(format!("{} {}", large.len(), ctx.signal::<u8>("go").await?))
    }))
    .await;
    let flow = shop.client.enqueue(Flow(0)).await.unwrap();
    becomes(&flow, JobState::Suspended).await;
    shop.server.reset_stats();
    flow.signal("go", 1).await.unwrap();
    assert_eq!(result(&flow).await.unwrap(), "100000 1");
    // One for the journal, and one for the mail.
    assert_eq!((shop.server.calls("getrange"), shop.times("step 49")), (2, 1));
}
