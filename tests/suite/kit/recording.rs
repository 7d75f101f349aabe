//! The client that records.

use std::{
    error::Error,
    time::{Duration, SystemTime},
};

use rillwork::{
    Client, Context, EnqueueMiddleware, Job, JobResult, NewJob, Outgoing, Priority,
    testing::{Harness, Outcome},
};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Double, HOUR};
use crate::support::{GROUP, QUEUE, Task};

fn numbers(harness: &Harness) -> Vec<u32> {
    harness.enqueued::<Task>().unwrap().iter().map(|task| task.job().0).collect()
}

#[tokio::test]
async fn enqueues_are_recorded_by_type_and_in_order() {
    #[derive(Serialize, Deserialize, Job)]
    #[job(kind = "neighbour", queue = "task", shards = 4)]
    struct Neighbour;

    let harness = Harness::new();
    let client = harness.client();
    client.enqueue(Task(1)).unique("same").await.unwrap();
    client.enqueue(Neighbour).await.unwrap();
    client.enqueue(Task(2)).unique("same").await.unwrap();
    client.enqueue_all((3..2000).map(Task)).then(Double(9)).await.unwrap();

    assert_eq!(numbers(&harness), (1..2000).collect::<Vec<_>>());
    assert_eq!(harness.enqueued::<Neighbour>().unwrap().len(), 1);
    assert_eq!(harness.enqueued::<Double>().unwrap()[0].job(), &Double(9));
    assert_eq!((harness.clone().enqueued_count(), Harness::new().enqueued_count()), (2001, 0));
}

#[tokio::test]
async fn a_record_has_the_options_and_what_middleware_added() {
    struct Release;
    impl EnqueueMiddleware for Release {
        fn before(&self, job: &mut Outgoing) -> Result<(), Box<dyn Error + Send + Sync>> {
            job.set_header("release", "2.4");
            Ok(())
        }
    }
    let harness = Harness::with_client(Client::builder().middleware(Release));
    let client = harness.client();
    let handle = client.enqueue(Task(0)).key("k").priority(Priority::High).await.unwrap();
    client.enqueue(Task(1)).delay(HOUR).await.unwrap();
    client.enqueue(Task(2)).at(SystemTime::now() + 2 * HOUR).await.unwrap();

    let [now, delayed, timed] = harness.enqueued::<Task>().unwrap().try_into().unwrap();
    assert_eq!((now.id(), now.key(), now.priority()), (handle.id(), Some("k"), Priority::High));
    assert_eq!(now.headers().collect::<Vec<_>>(), [("release", "2.4")]);
    assert_eq!((now.delay(), delayed.delay()), (Duration::ZERO, HOUR));
    assert!(timed.delay().abs_diff(2 * HOUR) < HOUR / 60, "{timed:?}");
}

#[tokio::test]
async fn follow_ups_count_only_once_their_attempt_completes() {
    async fn fan_out(_: Double, ctx: Context) -> JobResult<u32> {
        ctx.client().enqueue(Task(ctx.attempt())).await?;
        ctx.follow_up(Task(10 * ctx.attempt())).await?;
        ctx.follow_up(NewJob::new(Task(100 * ctx.attempt())).delay(HOUR)).await?;
        if ctx.attempt() == 1 { Err("no luck".into()) } else { Ok(0) }
    }
    let harness = Harness::new();
    let failed = harness.run(fan_out, Double(0)).await.unwrap();
    assert_eq!(numbers(&harness), [1]);
    assert_eq!(failed.again().await.unwrap().outcome(), &Outcome::Done(0));
    assert_eq!(numbers(&harness), [1, 2, 20, 200]);
    assert_eq!(harness.enqueued::<Task>().unwrap()[3].delay(), HOUR);
}

#[tokio::test]
async fn calls_that_need_redis_fail_at_once_and_say_why() {
    let harness = Harness::new();
    let client = harness.client();
    let handle = client.enqueue(Double(1)).await.unwrap();
    let calls = async {
        [
            client.stats(QUEUE, GROUP).await.map(drop),
            handle.status().await.map(drop),
            handle.result().await.map(drop),
            handle.cancel().await.map(drop),
            client.set_schedule(rillwork::Schedule::every("beat", HOUR, Task(0))).await,
        ]
    };
    // Less than the time for which a client retries a server that it cannot reach.
    for outcome in timeout(Duration::from_secs(8), calls).await.unwrap() {
        let error = outcome.unwrap_err();
        assert!(error.to_string().contains("record"), "{error}");
    }
}
