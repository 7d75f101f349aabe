//! Workflows that are suspended on each kind of wait, that are winding up, and that have ended.

use std::time::SystemTime;

use rillwork::{JobHandle, JobState, SignalOutcome};

use super::{
    jobs::{FLOWS, PARTS},
    stage::{Stage, child, hangs},
};
use crate::{
    compose::fixtures::becomes,
    support::{GROUP, counts_become},
};

/// Each workflow that can finish, what it waits for in the dump, and its output.
const WAITING: [(&str, &str, &str); 9] = [
    ("signalled", "shipped", r#"Before: Before None one Some("late") two"#),
    ("calling", "two", "Before: done one Before, slow two After"),
    ("fanning", "all", "Before: done a Before, none, none, slow d After"),
    ("racing", "go limit", r#"Before: Second("early") First("late")"#),
    ("spawning", "go", "Before: late"),
    ("outrun", "go", r#"Before: Second("done quick Before") late"#),
    ("bereft", "go", "Before: true late"),
    ("outer", "inner", "Before: none"),
    ("napping", "nap", "Before: ended"),
];

pub(super) async fn build(stage: &Stage<'_>) {
    let doomed = stage.doomed(|worker| worker).await;
    for name in
        ["sleeping", "calling", "fanning", "racing", "spawning", "outrun", "bereft", "outer"]
    {
        stage.flow(name).await;
    }
    let signalled = stage.flow("signalled").await;
    signalled.signal("paid", "one").id("first").await.unwrap();
    signalled.signal_json("paid", r#""two""#).await.unwrap();
    let replayed = stage.flow("replayed").await;
    replayed.signal("go", "early").await.unwrap();
    becomes(&replayed, JobState::Dead).await;
    becomes(&stage.flow("compensated").await, JobState::Dead).await;
    becomes(&stage.flow("finished").await, JobState::Done).await;
    stage.ran.reaches(5).await;
    counts_become(&stage.client, PARTS, GROUP, [0, 1, 5, 1]).await;
    lose(stage, &child(&stage.handle("bereft"), "child", 0).await);

    assert!(child(&stage.handle("fanning"), "all", 2).await.erase().await.unwrap());
    let loser = child(&stage.handle("racing"), "loser", 0).await;
    stage.handle("racing").signal("stop", "early").await.unwrap();
    becomes(&loser, JobState::Cancelled).await;
    let inner = child(&stage.handle("outer"), "inner", 0).await;
    hangs(&child(&inner, "child", 0).await).await;
    stage.waits_for("sleeping", "long").await;
    stage.has_relayed(PARTS).await;
    for (name, waits, _) in WAITING {
        // It is last, since its worker must die before the nap ends.
        if name == "napping" {
            stage.flow(name).await;
        }
        stage.waits_for(name, waits).await;
    }
    doomed.kill();

    // Its child is still held, so it keeps its report and its compensation back.
    inner.cancel().await.unwrap();
    assert!(stage.client.dead_letters(FLOWS, GROUP).replay(replayed.id()).await.unwrap());
}

/// Removes a job that waits for a retry, as a failover could.
fn lose(stage: &Stage<'_>, job: &JobHandle) {
    let (retries, id) = (stage.key(PARTS, "group:workers:retry"), job.id().to_string());
    stage.server.run(&["ZREM", &retries, &id]);
    stage.server.run(&["HDEL", &format!("{retries}:jobs"), &id]);
}

pub(super) async fn read(stage: &Stage<'_>) {
    // A suspended job counts as waiting once it is due, which in the dump it has long been.
    becomes(&stage.handle("napping"), JobState::Waiting).await;
    for (name, waits, _) in WAITING.into_iter().filter(|(name, ..)| *name != "napping") {
        assert_eq!(stage.state(name).await, JobState::Suspended, "{name}");
        assert_eq!(stage.waits(name).await, waits);
    }
    assert_eq!(stage.client.stats(FLOWS, GROUP).await.unwrap().suspended(), 9);
    let sleeping = stage.handle("sleeping").status().await.unwrap();
    assert!(sleeping.waiting_for()[0].until().unwrap() > SystemTime::now());
    assert_eq!(stage.handle("fanning").status().await.unwrap().children_left(), Some(1));
    let slow = child(&stage.handle("calling"), "two", 0).await.job().await.unwrap().unwrap();
    assert_eq!(slow.parent().unwrap().id(), stage.handle("calling").id());

    let timeline = stage.handle("spawning").timeline().await.unwrap();
    let entries = timeline.entries().iter();
    let lines = entries.map(|it| format!("{} {} {}", it.kind(), it.name(), it.state()));
    assert_eq!(
        lines.collect::<Vec<_>>(),
        ["step begin done", "spawn audit done", "signal go open"]
    );
    assert!(stage.handle("finished").timeline().await.unwrap().ended_at().is_some());
    assert_eq!(stage.output("finished").await, "Before: ended");
    let letters = stage.client.dead_letters(FLOWS, GROUP).list().await.unwrap();
    assert_eq!((letters.len(), letters[0].is_compensated()), (1, true));

    let again = stage.handle("signalled").signal("paid", "again").id("first").await.unwrap();
    assert_eq!(again, SignalOutcome::Duplicate);
    stage.handle("signalled").signal("shipped", "late").await.unwrap();
    for name in ["racing", "spawning", "outrun", "bereft"] {
        stage.handle(name).signal("go", "late").await.unwrap();
    }
    stage.handle("sleeping").cancel().await.unwrap();
    let running = stage.resume(stage.worker(), 3).await;
    for (name, _, output) in WAITING {
        assert_eq!(stage.output(name).await, output, "{name}");
    }
    assert_eq!(stage.output("replayed").await, "Before: early");
    let parts = ["slow two", "slow d", "slow spawned", "undo sleeping", "undo inner"];
    stage.finish(running, &parts).await;
}
