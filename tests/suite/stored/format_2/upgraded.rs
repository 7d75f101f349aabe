//! A queue that has been upgraded, whose keys no worker has yet moved into turns.

use rillwork::{JobState, Limits};

use super::{
    jobs::{PARTS, SECOND},
    stage::{Stage, hangs},
};
use crate::compose::fixtures::becomes;

fn limits() -> Limits {
    Limits::new().per_key_concurrency(1).per_key_rate(1, 2 * SECOND)
}

pub(super) async fn build(stage: &Stage<'_>) {
    stage.server.run(&["HSET", &stage.key(PARTS, "meta"), "format", "1"]);
    let doomed = stage.doomed(|worker| worker.limits(PARTS, limits())).await;
    hangs(&stage.part("hanging", |job| job.key("ada")).await).await;
    stage.part("parked", |job| job.key("ada")).await;
    stage.has_key(PARTS, "group:workers:parked").await;
    becomes(&stage.part("done", |job| job.key("bob")).await, JobState::Done).await;
    stage.has_key(PARTS, "group:workers:cooling").await;
    doomed.kill();
    assert!(stage.client.upgrade_queue(PARTS).await.unwrap());
}

pub(super) async fn read(stage: &Stage<'_>) {
    assert_eq!(stage.client.queue_format(PARTS).await.unwrap(), 2);
    assert_eq!(stage.state("hanging").await, JobState::Running);
    assert_eq!(stage.state("parked").await, JobState::Waiting);
    assert_eq!(stage.output("done").await, "done Before");

    let running = stage.resume(stage.worker().limits(PARTS, limits()), 0).await;
    stage.finish(running, &["hanging", "parked"]).await;
    assert_eq!(stage.ran.in_order(), ["hanging", "parked"]);
}
