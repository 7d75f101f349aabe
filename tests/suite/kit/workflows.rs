//! Whole workflows, with no Redis.

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use rillwork::{
    BatchFailure, Context, DeadReason, Job, JobError, JobResult, Winner,
    testing::{Harness, Outcome},
};
use serde::{Deserialize, Serialize};

use super::{Double, HOUR};
use crate::support::Task;

const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "plan", output = String, max_retries = 1, backoff = "0s")]
struct Plan(u32);

async fn month(Plan(days): Plan, ctx: Context) -> JobResult<String> {
    ctx.on_abort("close", Task(0)).await?;
    let mut sum = 0;
    for day in 0..days {
        sum += ctx
            .call_all(&format!("bill {day}"), [Double(day), Double(1)])
            .await?
            .iter()
            .sum::<u32>();
        let (nap, quit) = (ctx.sleep(&format!("day {day}"), DAY), ctx.signal::<String>("quit"));
        if let Winner::Second(why) = ctx.race(&format!("night {day}"), nap, quit).await? {
            return Ok(format!("{sum}, {why}"));
        }
    }
    ctx.spawn("thank", Task(1)).await?;
    Ok(sum.to_string())
}

fn tasks(harness: &Harness) -> Vec<u32> {
    harness.enqueued::<Task>().unwrap().iter().map(|task| task.job().0).collect()
}

#[tokio::test]
async fn a_month_passes_with_stubbed_children_and_is_safe_to_replay() {
    let harness = Harness::new();
    let run = harness
        .workflow(month, Plan(30))
        .stub(|Double(number)| Ok(2 * number))
        .check_replay()
        .await
        .unwrap();
    assert_eq!(
        (run.outcome(), run.elapsed()),
        (&Outcome::Done((29 * 30 + 60).to_string()), 30 * DAY)
    );
    assert_eq!(
        (run.suspensions(), tasks(&harness), harness.enqueued::<Double>().unwrap().len()),
        (60, vec![1], 60)
    );
    let timeline = run.timeline().unwrap();
    let last_night = timeline.entries().iter().find(|entry| entry.name() == "day 29").unwrap();
    assert_eq!(last_night.ended_at(), Some(timeline.entries()[0].started_at() + 30 * DAY));
}

#[tokio::test]
async fn a_signal_comes_at_its_time_and_children_may_wait_and_retry() {
    let slow = async |Double(number), ctx: Context| {
        ctx.sleep("work", HOUR).await?;
        if ctx.attempt() == 1 { Err(JobError::retry_after(HOUR, "busy")) } else { Ok(number) }
    };
    let start = Harness::new().workflow(month, Plan(30)).child(slow);
    let run = start.signal_after(2 * DAY, "quit", "bored").await.unwrap();
    assert_eq!((run.outcome(), run.elapsed()), (&Outcome::Done("3, bored".into()), 2 * DAY));
}

#[tokio::test]
async fn a_failed_child_and_a_cancellation_set_off_the_compensation() {
    let harness = Harness::new();
    let failing =
        harness.workflow(month, Plan(3)).stub(|_: Double| Err(JobError::permanent("declined")));
    let run = failing.await.unwrap();
    assert!(
        matches!(run.outcome(), Outcome::Dead(DeadReason::Permanent, why) if why.ends_with("declined")),
        "{run:?}"
    );
    let cancelled =
        harness.workflow(month, Plan(3)).stub(|_: Double| Ok(1)).cancel_after(HOUR).await.unwrap();
    assert_eq!(
        (cancelled.outcome(), cancelled.elapsed(), tasks(&harness)),
        (&Outcome::Cancelled, HOUR, vec![0, 0])
    );
}

#[tokio::test]
async fn a_workflow_that_waits_for_an_unplanned_signal_says_so_and_can_be_given_it() {
    let two = async |_: Plan, ctx: Context| {
        Ok(ctx.signal::<String>("a").await? + &ctx.signal::<String>("b").await?)
    };
    for checks_replay in [false, true] {
        let start = Harness::new().workflow(two, Plan(0)).signal("a", "1");
        let run = if checks_replay { start.check_replay() } else { start }.await.unwrap();
        assert!(
            matches!(run.outcome(), Outcome::Suspended(waits) if waits[0].name() == "b"),
            "{run:?}"
        );
        assert_eq!(run.suspensions(), 1 + usize::from(checks_replay));
        assert_eq!(run.signal("b", "2").await.unwrap().outcome(), &Outcome::Done("12".into()));
    }
}

#[tokio::test]
async fn code_that_is_not_safe_to_replay_is_exposed() {
    static RUNS: AtomicU32 = AtomicU32::new(0);
    let unsteady = async |Plan(mistake), ctx: Context| {
        let run = RUNS.fetch_add(1, Relaxed);
        match mistake {
            0 => ctx.step(&format!("charge {run}"), async { Ok(()) }).await?,
            1 => drop(ctx.client().enqueue(Task(0)).await?),
            _ => {
                ctx.step("enqueue", async { Ok(ctx.client().enqueue(Task(0)).await.map(drop)?) })
                    .await?;
            }
        }
        ctx.signal("go").await
    };
    let run = |mistake| Harness::new().workflow(unsteady, Plan(mistake)).signal("go", "");
    assert_eq!(run(0).await.unwrap().outcome(), &Outcome::Done(String::new()));
    for (mistake, cause) in
        [(0, r#"has not come to the step "charge 1" again"#), (1, "enqueues a job each time")]
    {
        let error = run(mistake).check_replay().await.unwrap_err().to_string();
        assert!(error.contains("not safe to replay") && error.contains(cause), "{error}");
    }
    run(2).check_replay().await.unwrap();
}

#[tokio::test]
async fn a_child_with_no_handler_and_a_job_that_never_ends_fail_the_test() {
    let error = Harness::new().workflow(month, Plan(1)).await.unwrap_err().to_string();
    assert!(error.contains(r#"calls a "double" job"#), "{error}");
    let snoozing = async |_: Task, _: Context| Err(JobError::snooze(HOUR));
    let error = Harness::new().workflow(snoozing, Task(0)).await.unwrap_err().to_string();
    assert!(error.contains("has not ended after"), "{error}");
}

#[tokio::test]
async fn a_single_attempt_can_be_suspended_and_made_again_after_its_sleep() {
    let napping = async |_: Task, ctx: Context| ctx.sleep("nap", DAY).await;
    let run = Harness::new().run(napping, Task(0)).await.unwrap();
    assert!(
        matches!(run.outcome(), Outcome::Suspended(waits) if waits[0].to_string() == r#"sleep "nap""#)
    );
    assert_eq!(run.again().await.unwrap().outcome(), &Outcome::Done(()));
}

#[tokio::test]
async fn a_callback_is_given_its_batch_s_outcome_and_a_staged_batch_is_recorded() {
    let callback = async |_: Plan, ctx: Context| {
        ctx.follow_up_all([Task(1), Task(2)]).then(Task(3)).await?;
        let outcome = ctx.batch_outcome().ok_or("no callback")?;
        Ok(format!("{} {:?}", outcome.total(), outcome.failed_jobs()))
    };
    let (harness, id) = (Harness::new(), "0190b6f0-0000-7000-8000-000000000001".parse().unwrap());
    let failed =
        [BatchFailure::Dead, BatchFailure::Cancelled, BatchFailure::Expired].map(|why| (id, why));
    let run = harness.run(callback, Plan(0)).batch_outcome(9, failed).await.unwrap();
    assert_eq!(
        (run.outcome(), tasks(&harness)),
        (&Outcome::Done(format!("9 {failed:?}")), vec![1, 2, 3])
    );
    assert!(harness.run(callback, Plan(0)).batch_outcome(2, failed).await.is_err());
}
