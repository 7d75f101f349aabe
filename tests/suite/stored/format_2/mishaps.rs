//! Dead letters with the rarer reasons, a job that has killed its worker, and a replay that was cancelled.

use std::time::Duration;

use rillwork::{DeadReason, Encryption, JobState, NewJob};

use super::{jobs::PARTS, stage::Stage};
use crate::{
    codec::damage::change_last_byte, compose::fixtures::becomes, stored::jobs::AGES, support::GROUP,
};

/// Leaves a job as a worker does that has run it by itself, as a suspect, and has died again.
async fn crash(stage: &Stage<'_>, name: &str) {
    let entry = stage.part(name, |job| job).await.entry_id().unwrap();
    let (stream, fields) = (stage.key(PARTS, "stream"), stage.key(PARTS, "group:workers:state"));
    stage.server.run(&["XREADGROUP", "GROUP", GROUP, "gone", "STREAMS", &stream, ">"]);
    stage.server.run(&["XCLAIM", &stream, GROUP, "gone", "0", &entry, "RETRYCOUNT", "5"]);
    stage.server.run(&["HSET", &fields, "alone:gone", &format!("2 {entry}")]);
}

async fn damage(stage: &Stage<'_>, name: &str) {
    let id = stage.part(name, |job| job.delay(AGES)).await.id().to_string();
    change_last_byte(stage.server, &stage.key(PARTS, "delayed:jobs"), &id);
}

pub(super) async fn build(stage: &Stage<'_>) {
    let codec = Encryption::new("key", [1; 32]).unwrap();
    let sealed = stage.through(stage.builder().codec(codec)).await;
    stage.client.create_group(PARTS, GROUP).await.unwrap();
    crash(stage, "crashed").await;
    damage(&sealed, "damaged").await;
    stage.add("unhandled", NewJob::json(PARTS, "unknown", "null").unwrap().track()).await;
    let replayed = stage.part("dead", |job| job).await;

    let worker = sealed.worker().unhandled_timeout(Duration::from_millis(100));
    let running = stage.resume(worker, 1).await;
    for name in ["crashed", "damaged", "unhandled", "dead"] {
        becomes(&stage.handle(name), JobState::Dead).await;
    }
    running.stop().await;
    assert!(stage.client.dead_letters(PARTS, GROUP).replay(replayed.id()).await.unwrap());
    replayed.cancel().await.unwrap();
    crash(stage, "crashing").await;
}

pub(super) async fn read(stage: &Stage<'_>) {
    let running = stage.resume(stage.worker(), 0).await;
    becomes(&stage.handle("crashing"), JobState::Dead).await;
    for (name, reason) in [
        ("crashed", DeadReason::Crashed),
        ("crashing", DeadReason::Crashed),
        ("damaged", DeadReason::Damaged),
        ("unhandled", DeadReason::Unhandled),
    ] {
        assert_eq!(stage.handle(name).status().await.unwrap().dead_reason(), Some(reason));
    }
    assert_eq!(stage.state("dead").await, JobState::Cancelled);
    stage.finish(running, &[]).await;
}
