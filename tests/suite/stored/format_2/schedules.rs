//! A schedule whose owner has died.

use rillwork::{Schedule, Worker};
use testbed::eventually;

use super::{
    jobs::{FLOWS, Flow, SECOND},
    stage::Stage,
};
use crate::compose::fixtures::HOUR;

pub(super) async fn build(stage: &Stage<'_>) {
    let hourly = Schedule::every("hourly", HOUR, Flow("finished".into()));
    // The list of declarers lasts for a lease, in which the dump has to be made.
    let doomed = stage.doomed(|worker: Worker| worker.lease(5 * SECOND).schedule(hourly)).await;
    stage.has_key(FLOWS, "schedule:hourly").await;
    doomed.kill();
}

pub(super) async fn read(stage: &Stage<'_>) {
    let schedules = stage.client.schedules(FLOWS);
    let hourly = async || schedules.list().await.unwrap().remove(0);
    assert_eq!(hourly().await.interval(), Some(HOUR));
    eventually("its owner is missed", async || hourly().await.is_orphaned()).await;

    stage.keep("tick", schedules.trigger("hourly").await.unwrap().unwrap().to_string().as_bytes());
    let running = stage.resume(stage.worker(), 0).await;
    assert_eq!(stage.output("tick").await, "After: ended");
    running.stop().await;
}
