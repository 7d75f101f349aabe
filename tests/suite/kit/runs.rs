//! Handlers run without Redis.

use std::{future::pending, time::Duration};

use rillwork::{
    Backoff, Client, Context, DeadReason, ErrorKind, Job, JobError, JobResult, NewJob, Next,
    Priority,
    testing::{Harness, Outcome},
};
use serde::{Deserialize, Serialize};

use super::{Double, HOUR};
use crate::support::{Seen, Task};

async fn fail(_: Task, _: Context) -> JobResult {
    Err("no luck".into())
}

fn retry(delay: Duration) -> Outcome<()> {
    Outcome::Retry(delay, "no luck".into())
}

fn dead(reason: DeadReason) -> Outcome<()> {
    Outcome::Dead(reason, "no luck".into())
}

#[tokio::test]
async fn a_run_gives_the_output() {
    let double = async |job: Double, _: Context| Ok(2 * job.0);
    let run = Harness::default().run(double, Double(21)).await.unwrap();
    assert_eq!(run.outcome(), &Outcome::Done(42));
    assert_eq!((run.progress::<u8>().unwrap(), run.paused_queue_for()), (None, None));
    assert!(format!("{run:?}").contains("Done(42)"));
}

#[tokio::test]
async fn each_kind_of_error_has_the_outcome_that_a_worker_gives_it() {
    let handler = async |task: Task, _: Context| match task.0 {
        0 => Ok(()),
        1 => Err(JobError::permanent("no luck")),
        2 => Err(JobError::retry_after(HOUR, "no luck")),
        _ => Err(JobError::snooze(HOUR)),
    };
    let outcomes =
        [Outcome::Done(()), dead(DeadReason::Permanent), retry(HOUR), Outcome::Snoozed(HOUR)];
    for (number, outcome) in (0..).zip(outcomes) {
        assert_eq!(Harness::new().run(handler, Task(number)).await.unwrap().outcome(), &outcome);
    }
}

#[tokio::test]
async fn attempts_go_on_until_the_retries_are_spent() {
    let harness = Harness::new();
    let second = harness.run(fail, Task(0)).await.unwrap().again().await.unwrap();
    assert_eq!(second.outcome(), &retry(Duration::ZERO));
    assert_eq!(second.again().await.unwrap().outcome(), &dead(DeadReason::Exhausted));

    for attempt in [3, u32::MAX] {
        let run = harness.run(fail, Task(0)).attempt(attempt).await.unwrap();
        assert_eq!(run.again().await.unwrap().outcome(), &dead(DeadReason::Exhausted));
    }
    let patient = NewJob::new(Task(0)).max_retries(3).backoff(Backoff::fixed(HOUR));
    assert_eq!(harness.run(fail, patient).attempt(3).await.unwrap().outcome(), &retry(HOUR));
}

#[tokio::test]
async fn a_panic_and_a_timeout_are_failed_attempts() {
    async fn misbehave(task: Task, _: Context) -> JobResult {
        assert!(task.0 > 0, "the number is zero");
        pending().await
    }
    for (number, cause) in [(0, "the number is zero"), (1, "timed out")] {
        let job = NewJob::new(Task(number)).timeout(Duration::from_millis(10));
        let run = Harness::new().run(misbehave, job).await.unwrap();
        assert!(
            matches!(run.outcome(), Outcome::Retry(_, error) if error.contains(cause)),
            "{run:?}"
        );
    }
}

#[tokio::test]
async fn the_context_shows_the_job_and_its_options() {
    let check = async |_: Double, ctx: Context| {
        assert_eq!((ctx.kind(), ctx.queue(), ctx.key()), ("double", "double", Some("k")));
        assert_eq!((ctx.priority(), ctx.header("team")), (Priority::Low, Some("ops")));
        assert_eq!((ctx.handle().id(), ctx.is_cancelled()), (ctx.id(), false));
        Ok(ctx.attempt())
    };
    let job = NewJob::new(Double(0)).key("k").priority(Priority::Low).header("team", "ops");
    assert_eq!(
        Harness::new().run(check, job).attempt(4).await.unwrap().outcome(),
        &Outcome::Done(4)
    );
}

#[tokio::test]
async fn a_cancelled_attempt_that_fails_costs_nothing() {
    let handler = async |_: Double, ctx: Context| {
        if ctx.is_cancelled() { Err("stopping".into()) } else { Ok(ctx.attempt()) }
    };
    let run = Harness::new().run(handler, Double(0)).cancelled().await.unwrap();
    assert_eq!(run.outcome(), &Outcome::Snoozed(Duration::ZERO));
    assert_eq!(run.again().await.unwrap().outcome(), &Outcome::Done(1));
}

#[tokio::test]
async fn the_next_attempt_finds_the_steps_of_its_own_job() {
    async fn charge(_: Double, ctx: Context) -> JobResult<u32> {
        let charged_in = ctx.step("charge", async { Ok(ctx.attempt()) }).await?;
        ctx.progress(ctx.attempt()).await?;
        if ctx.attempt() < 3 { Err("no luck".into()) } else { Ok(charged_in) }
    }
    let harness = Harness::new();
    let first = harness.run(charge, Double(0)).await.unwrap();
    assert_eq!(first.progress().unwrap(), Some(1));
    assert_eq!(first.progress::<Vec<String>>().unwrap_err().kind(), ErrorKind::Decode);
    let other = harness.run(charge, Double(0)).attempt(7).await.unwrap();
    let third = first.again().await.unwrap().again().await.unwrap();
    assert_eq!((third.outcome(), third.progress().unwrap()), (&Outcome::Done(1), Some(3)));
    assert_eq!(other.outcome(), &Outcome::Done(7));
}

#[tokio::test]
async fn a_pause_of_the_queue_is_recorded() {
    let back_off = async |_: Task, ctx: Context| Ok(ctx.pause_queue(HOUR).await?);
    assert_eq!(Harness::new().run(back_off, Task(0)).await.unwrap().paused_queue_for(), Some(HOUR));
}

#[tokio::test]
async fn middleware_runs_around_the_handler_in_the_order_added() {
    let seen = Seen::new();
    let layer = |before, after| {
        let seen = seen.clone();
        move |_: Context, next: Next| {
            let seen = seen.clone();
            async move {
                seen.add(before);
                next.run().await.inspect(|()| seen.add(after))
            }
        }
    };
    let run = Harness::new().run(seen.clone(), Task(3));
    run.middleware(layer(1, 5)).middleware(layer(2, 4)).await.unwrap();
    assert_eq!(seen.in_order(), [1, 2, 3, 4, 5]);
}

#[tokio::test]
async fn a_job_goes_through_the_real_encoding_and_its_limits() {
    #[derive(Serialize, Deserialize, Job)]
    #[job(kind = "text", aliases = ["task"])]
    struct Text(String);
    let accept = async |_: Text, _: Context| Ok(());
    let harness = Harness::with_client(Client::builder().max_payload(100));

    let large = harness.run(accept, Text("x".repeat(200))).await.unwrap_err();
    assert_eq!(large.kind(), ErrorKind::PayloadTooLarge);
    let other = harness.run(accept, Double(1)).await.unwrap_err().to_string();
    assert!(other.contains(r#"is for "text", and the job is "double""#), "{other}");
    let old = harness.run(accept, Task(1)).await.unwrap();
    assert!(matches!(old.outcome(), Outcome::Dead(DeadReason::Undecodable, _)), "{old:?}");
}
