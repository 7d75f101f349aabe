//! A dead letter, a retry and a delayed job that are on their way to another queue.

use std::time::SystemTime;

use rillwork::{DeadReason, JobState, NewJob};

use super::{jobs::PARTS, stage::Stage};
use crate::{compose::fixtures::becomes, stored::jobs::AGES, support::GROUP};

const TARGETS: [&str; 3] = ["for-dead", "for-slow", "for-delayed"];

pub(super) async fn build(stage: &Stage<'_>) {
    let running = stage.resume(stage.worker(), 0).await;
    becomes(&stage.part("dead", |job| job).await, JobState::Dead).await;
    leave_for(stage, TARGETS[0]).await;
    becomes(&stage.part("slow", |job| job).await, JobState::Retrying).await;
    leave_for(stage, TARGETS[1]).await;
    stage.part("delayed", |job| job.delay(AGES).unique("one")).await;
    leave_for(stage, TARGETS[2]).await;
    running.stop().await;
    stage.server.run(&["RENAME", "aside", &stage.key(PARTS, "outboxes:waiting")]);
    for target in TARGETS {
        stage.server.run(&["DEL", &stage.key(target, "relayed")]);
    }
}

/// A key of the wrong type makes the row stay in the outbox. No move gets past such a row, so it is hidden meanwhile.
async fn leave_for(stage: &Stage<'_>, target: &str) {
    stage.server.run(&["SET", &stage.key(target, "relayed"), "in the way"]);
    stage.client.move_queue(PARTS, target).await.unwrap_err();
    stage.server.run(&[
        "SMOVE",
        &stage.key(PARTS, "outboxes:waiting"),
        "aside",
        &stage.key(target, ""),
    ]);
}

pub(super) async fn read(stage: &Stage<'_>) {
    let client = &stage.client;
    let running = stage.resume(stage.worker(), 0).await;
    stage.has_relayed(PARTS).await;

    let letters = client.dead_letters(TARGETS[0], GROUP).list().await.unwrap();
    assert_eq!((letters[0].reason(), letters[0].error()), (DeadReason::Permanent, "no"));
    for (name, state) in [("slow", JobState::Retrying), ("delayed", JobState::Delayed)] {
        let status = stage.handle(name).status().await.unwrap();
        assert_eq!(status.state(), state);
        assert!(status.due_at().unwrap() > SystemTime::now());
    }
    let again = NewJob::json(TARGETS[2], PARTS, r#""again""#).unwrap().unique("one");
    assert_eq!(client.enqueue_all([again]).await.unwrap()[0].id(), stage.handle("delayed").id());

    for target in TARGETS {
        client.move_queue(target, PARTS).await.unwrap();
    }
    assert!(client.dead_letters(PARTS, GROUP).replay(letters[0].id()).await.unwrap());
    assert_eq!(rillwork::testing::make_due(client).await.unwrap(), 2);
    stage.finish(running, &["dead", "slow", "delayed"]).await;
}
