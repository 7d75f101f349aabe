//! Tenants and keys that wait for their turns.

use rillwork::{JobState, Limits, Priority, Tenant, TenantLimits};
use testbed::eventually;

use super::{
    jobs::{PARTS, SECOND},
    stage::{Stage, hangs},
};
use crate::{compose::fixtures::becomes, stored::jobs::AGES, support::GROUP};

fn limits() -> Limits {
    let of_all = Limits::new().rate(1000, SECOND).also_rate(1_000_000, AGES);
    of_all.per_key_concurrency(1).per_key_rate(1000, SECOND).per_tenant_concurrency(4)
}

fn heavy() -> TenantLimits {
    TenantLimits::new().weight(3).concurrency(2)
}

fn tenant(stage: &Stage<'_>, name: &str) -> Tenant {
    stage.client.tenant(PARTS, GROUP, name)
}

/// One line, in its order. It is long enough to have chunks.
fn ledger() -> Vec<String> {
    let entries = (0..30).map(|number| format!("entry {number}"));
    ["slow entry".to_owned()].into_iter().chain(entries).collect()
}

pub(super) async fn build(stage: &Stage<'_>) {
    let doomed = stage.doomed(|worker| worker.limits(PARTS, limits())).await;
    tenant(stage, "heavy").set_limits(heavy()).await.unwrap();
    hangs(&stage.part("hanging", |job| job.tenant("heavy").key("door")).await).await;
    stage.part("behind", |job| job.tenant("heavy").key("door")).await;

    let only_one = TenantLimits::new().rate(1000, SECOND).also_rate(1, AGES);
    tenant(stage, "capped").set_limits(only_one).await.unwrap();
    becomes(&stage.part("within the cap", |job| job.tenant("capped")).await, JobState::Done).await;
    stage.part("over the cap", |job| job.tenant("capped")).await;

    let (names, paused) = (ledger(), tenant(stage, "paused"));
    let slow = stage.part(&names[0], |job| job.tenant("paused").key("ledger")).await;
    becomes(&slow, JobState::Retrying).await;
    paused.pause().await.unwrap();
    for name in &names[1..] {
        stage.part(name, |job| job.tenant("paused").key("ledger")).await;
    }
    stage.part("urgent", |job| job.tenant("paused").priority(Priority::High)).await;
    assert!(stage.client.retries(PARTS, GROUP).run_now(slow.id()).await.unwrap());
    let filed = stage.key(PARTS, "group:workers:turns:filed");
    eventually("all are filed", async || stage.server.query::<u32>(&["HLEN", &filed]) == 34).await;
    doomed.kill();
    // As a worker leaves them that dies in its first call after turns begin, or after a change of limits.
    let fields = stage.key(PARTS, "group:workers:state");
    stage.server.run(&["HSET", &fields, "adopting", "1/-", "rescan", "0"]);
    stage.part("not filed", |job| job.tenant("new")).await;
}

pub(super) async fn read(stage: &Stage<'_>) {
    assert_eq!(stage.client.limits(PARTS, GROUP).declared().await.unwrap(), limits());
    let stats = tenant(stage, "heavy").stats().await.unwrap();
    assert_eq!((stats.waiting(), stats.running(), stats.limits()), (1, 1, heavy()));
    let stats = tenant(stage, "paused").stats().await.unwrap();
    assert_eq!((stats.waiting(), stats.running(), stats.is_paused()), (32, 0, true));
    let filed = stage.handle("entry 17").job().await.unwrap().unwrap();
    assert_eq!((filed.tenant(), filed.key()), (Some("paused"), Some("ledger")));

    let running = stage.resume(stage.worker().limits(PARTS, limits()), 0).await;
    for name in ["hanging", "behind", "not filed"] {
        assert_eq!(stage.output(name).await, format!("{name} After"));
    }
    // The pause and the cap hold all the others.
    let mut ran = stage.ran.in_order();
    ran.retain(|name| name != "not filed");
    assert_eq!(ran, ["hanging", "behind"]);

    tenant(stage, "paused").resume().await.unwrap();
    tenant(stage, "capped").clear_limits().await.unwrap();
    let ledger = ledger();
    let mut names = vec!["hanging", "behind", "not filed", "over the cap", "urgent"];
    names.extend(ledger.iter().map(String::as_str));
    stage.finish(running, &names).await;
    let mut ran = stage.ran.in_order();
    ran.retain(|name| name.contains("entry"));
    assert_eq!(ran, ledger);
}
