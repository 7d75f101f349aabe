//! Bad names, and what cannot be had together.

use std::time::Duration;

use rillwork::{Error, ErrorKind, Limits, NewJob, Schedule, TenantLimits};

use crate::{
    flow::{
        probe::Probe,
        rig::{HOUR, Rig},
    },
    stored::formats::begin_in_format_1,
    support::{GROUP, QUEUE, Task, server_and_client},
};

#[track_caller]
fn assert_refused(outcome: Result<impl Sized, Error>, kind: ErrorKind, words: &str) {
    let error = outcome.map(drop).unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

#[tokio::test]
async fn a_bad_name_is_refused_with_the_reason() {
    let rig = Rig::new().await;
    for (name, words) in [("", "0 bytes"), (&"t".repeat(513), "1 to 512"), ("acme ", "white space")]
    {
        let tenant = rig.tenant(name);
        assert_refused(
            rig.client.enqueue(Task(0)).tenant(name).await,
            ErrorKind::InvalidInput,
            words,
        );
        assert_refused(tenant.pause().await, ErrorKind::InvalidInput, words);
        assert_refused(tenant.stats().await, ErrorKind::InvalidInput, words);
    }
    let elsewhere = |queue, group| rig.client.tenant(queue, group, "acme");
    assert_refused(elsewhere("tsak", GROUP).resume().await, ErrorKind::UnknownQueue, "tsak");
    assert_refused(elsewhere(QUEUE, "wrokers").stats().await, ErrorKind::UnknownGroup, "wrokers");
    rig.empties().await;
    rig.forgets_all_keys().await;
}

#[tokio::test]
async fn limits_that_make_no_sense_are_refused_by_name() {
    let rig = Rig::new().await;
    let own = TenantLimits::new();
    let many = (1..=4).fold(own.rate(1, HOUR), |limits, hours| limits.also_rate(9, HOUR * hours));
    for (limits, words) in [
        (own.weight(0), "1 to 1000"),
        (own.weight(1001), "1 to 1000"),
        (own.concurrency(0), "concurrency must be above zero"),
        (own.rate(1, Duration::ZERO), "period must be above zero"),
        (own.also_rate(1, HOUR), "`also_rate` adds to a `rate`"),
        (many, "at most 3 periods"),
    ] {
        assert_refused(rig.tenant("acme").set_limits(limits).await, ErrorKind::InvalidInput, words);
    }
    let none = Limits::new();
    for (limits, words) in [
        (none.per_tenant_rate(0, HOUR), "per-tenant rate must be above zero"),
        (none.per_tenant_concurrency(0), "concurrency for each tenant must be above zero"),
        (none.per_tenant_rate(1, HOUR).also_rate(1, HOUR), "`also_rate` adds to a `rate`"),
        (none.rate(1, HOUR).also_per_tenant_rate(1, HOUR), "adds to a `per_tenant_rate`"),
        (none.rate(1, HOUR).also_rate(0, HOUR), "rate must be above zero"),
    ] {
        assert_refused(rig.limits().set_override(limits).await, ErrorKind::InvalidInput, words);
    }
}

#[tokio::test]
async fn format_1_names_the_upgrade() {
    let (server, client) = server_and_client().await;
    begin_in_format_1(&server, QUEUE);
    let rig = Rig { server, client };
    rig.client.create_group(QUEUE, GROUP).await.unwrap();
    let needs_upgrade =
        |outcome| assert_refused(outcome, ErrorKind::Unsupported, "rillwork queues upgrade task");
    needs_upgrade(rig.client.enqueue(Task(0)).tenant("acme").await.map(drop));
    needs_upgrade(rig.tenant("acme").pause().await);
    let schedule = Schedule::every("tick", HOUR, NewJob::new(Task(0)).tenant("acme"));
    needs_upgrade(rig.client.set_schedule(schedule).await);
    for limits in [
        Limits::new().per_tenant_concurrency(1),
        Limits::new().rate(1, HOUR).also_rate(2, 9 * HOUR),
    ] {
        needs_upgrade(rig.limits().set_override(limits).await);
        needs_upgrade(rig.worker(&Probe::instant()).limits(QUEUE, limits).drain().await);
    }
    rig.add_all([NewJob::json("other", QUEUE, "0").unwrap().tenant("acme")]).await;
    needs_upgrade(rig.client.move_queue("other", QUEUE).await.map(drop));
    rig.empties().await;

    rig.client.upgrade_queue(QUEUE).await.unwrap();
    rig.add_for("acme", 0..1).await;
    rig.tenant_counts_become("acme", [1, 0]).await;
}

#[tokio::test]
async fn on_shards_a_unique_key_must_be_the_tenant() {
    let rig = Rig::new().await;
    rig.client.raise_shards(QUEUE, 2).await.unwrap();
    let job = |unique| rig.client.enqueue(Task(0)).tenant("acme").key("door").unique(unique);
    assert_refused(job("door").await, ErrorKind::Sharded, "tenant and its unique key");
    let first = job("acme").await.unwrap();
    assert_eq!(rig.client.find_unique::<Task>("acme").await.unwrap().unwrap().id(), first.id());
    let schedule = Schedule::every("tick", HOUR, NewJob::new(Task(0)).tenant("acme"));
    assert_refused(rig.client.set_schedule(schedule).await, ErrorKind::Sharded, "a tenant");
}
