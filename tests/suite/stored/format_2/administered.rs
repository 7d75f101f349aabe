//! A queue after a change of its primary group, a deleted group, a rewind and an erasure.

use std::time::UNIX_EPOCH;

use super::{jobs::PARTS, stage::Stage};
use crate::{
    stored::jobs::{AGES, AUDIT},
    support::{GROUP, counts, drain},
};

pub(super) async fn build(stage: &Stage<'_>) {
    let client = &stage.client;
    for group in [AUDIT, GROUP, "deleted"] {
        client.create_group(PARTS, group).await.unwrap();
    }
    client.set_primary_group(PARTS, GROUP).await.unwrap();
    client.delete_group(PARTS, "deleted").await.unwrap();
    client.set_retention(PARTS, AGES).await.unwrap();
    client.dead_letters(PARTS, GROUP).set_cap(1).await.unwrap();
    for name in ["dead and dropped", "dead", "done"] {
        stage.part(name, |job| job.expires_in(AGES)).await;
    }
    drain(stage.worker()).await;
    client.rewind(PARTS, GROUP, UNIX_EPOCH).await.unwrap();

    let erased = stage.part("erased", |job| job).await;
    let generous = stage.through(stage.builder().max_payload(2 << 20)).await;
    generous.part("waiting", |job| job).await;
    assert!(erased.erase().await.unwrap());
}

pub(super) async fn read(stage: &Stage<'_>) {
    let client = &stage.client;
    assert_eq!(client.groups(PARTS).await.unwrap(), [AUDIT, GROUP]);
    assert_eq!(client.primary_group(PARTS).await.unwrap().as_deref(), Some(GROUP));
    assert_eq!(client.stats(PARTS, GROUP).await.unwrap().dead_dropped(), 1);
    assert_eq!(counts(client, PARTS, GROUP).await, [4, 0, 0, 0]);
    assert!(stage.handle("erased").job().await.unwrap().is_none());

    let running = stage.resume(stage.worker(), 0).await;
    stage.finish(running, &["dead and dropped", "dead", "done", "waiting"]).await;
}
