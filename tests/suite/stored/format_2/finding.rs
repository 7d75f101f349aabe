//! Tags, finished jobs, logs, and the history of a job that has died twice.

use std::collections::BTreeMap;

use rillwork::{JobLog, JobState};
use tracing_subscriber::{filter::LevelFilter, prelude::*};

use super::{
    jobs::{PARTS, Part},
    stage::Stage,
};
use crate::{
    compose::fixtures::becomes,
    stored::jobs::AGES,
    support::{GROUP, Logs, Running},
};

const TAG: &str = "order-7";
/// Format 2 escapes its braces.
const UNIQUE: &str = "{quiet}";

pub(super) async fn build(stage: &Stage<'_>) {
    // This keeps other threads from switching the handler's event off.
    drop(Logs::capture());
    let layer = JobLog::new().with_filter(LevelFilter::INFO);
    let _guard = tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));

    let client = &stage.client;
    client.set_keep_finished(PARTS, AGES).at_most(100).await.unwrap();
    client.set_retention(PARTS, AGES).await.unwrap();
    stage.part("cancelled early", |job| job.delay(AGES)).await.cancel().await.unwrap();

    let running = Running::start(stage.worker()).await;
    becomes(&stage.part("done", |job| job.tag(TAG).tag("other")).await, JobState::Done).await;
    let dead = stage.part("dead", |job| job.tag(TAG)).await;
    becomes(&dead, JobState::Dead).await;
    assert!(client.dead_letters(PARTS, GROUP).replay(dead.id()).await.unwrap());
    becomes(&dead, JobState::Dead).await;
    let slow = stage.part("slow and cancelled", |job| job).await;
    becomes(&slow, JobState::Retrying).await;
    assert!(client.retries(PARTS, GROUP).cancel(slow.id()).await.unwrap());
    running.stop().await;
    stage
        .part("debounced", |job| job.tag(TAG).unique(UNIQUE).debounce(AGES).debounce_at_most(AGES))
        .await;
}

pub(super) async fn read(stage: &Stage<'_>) {
    let client = &stage.client;
    assert_eq!(client.keep_finished(PARTS).await.unwrap(), Some((AGES, 100)));
    let tagged = client.jobs(PARTS).tag(TAG).await.unwrap();
    let found: BTreeMap<_, _> = tagged.iter().map(|job| (job.id(), job.state())).collect();
    let wanted =
        [("done", JobState::Done), ("dead", JobState::Dead), ("debounced", JobState::Delayed)];
    assert_eq!(found, BTreeMap::from(wanted.map(|(name, state)| (stage.handle(name).id(), state))));

    let done = stage.handle("done");
    assert!(done.status().await.unwrap().run().unwrap().worker().starts_with("Before"));
    assert_eq!(done.job().await.unwrap().unwrap().tags().collect::<Vec<_>>(), [TAG, "other"]);
    assert_eq!(stage.output("done").await, "done Before");
    let log = done.log().await.unwrap();
    assert_eq!(log[0].events().map(rillwork::LogEvent::message).collect::<Vec<_>>(), ["ran done"]);
    for name in ["cancelled early", "slow and cancelled"] {
        let status = stage.handle(name).status().await.unwrap();
        assert_eq!((status.state(), status.ended_at().is_some()), (JobState::Cancelled, true));
    }

    let (letters, dead) = (client.dead_letters(PARTS, GROUP), stage.handle("dead").id());
    let letter = letters.get(dead).await.unwrap().unwrap();
    assert_eq!(letter.history()[0].traceback(), Some("line 1"));
    assert_eq!(letter.past_runs()[0].error(), "no");
    let holder = client.find_unique::<Part>(UNIQUE).await.unwrap().unwrap();
    assert_eq!(holder.id(), stage.handle("debounced").id());

    assert!(letters.replay(dead).await.unwrap());
    let running = stage.resume(stage.worker(), 1).await;
    stage.finish(running, &["dead", "debounced"]).await;
}
