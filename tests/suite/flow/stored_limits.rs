//! Limits live in Redis, and can change under running workers.

use std::time::Duration;

use rillwork::{ErrorKind, Limits};
use testbed::eventually;

use super::{
    probe::Probe,
    rig::{HOUR, Rig, one_per_key, over_keys},
};
use crate::support::{GROUP, QUEUE, Running, drain};

fn at_once(jobs: u32) -> Limits {
    Limits::new().concurrency(jobs)
}

async fn declare(rig: &Rig, limits: Limits) {
    Running::start(rig.worker(&Probe::instant()).limits(QUEUE, limits)).await.stop().await;
}

#[tokio::test]
async fn a_worker_that_declares_no_limits_obeys_the_stored_ones() {
    let (rig, probe) = (Rig::new().await, Probe::taking(Duration::from_millis(5)));
    declare(&rig, at_once(2)).await;
    rig.add(0..20).await;
    drain(rig.worker(&probe)).await;
    assert_eq!((probe.started.len(), probe.peak()), (20, 2));

    declare(&rig, Limits::new()).await;
    assert_eq!(rig.limits().get().await.unwrap(), Limits::new());
    rig.add(0..20).await;
    drain(rig.worker(&probe)).await;
    assert!(probe.peak() > 2);
}

#[tokio::test]
async fn a_running_worker_obeys_new_limits_from_its_next_read() {
    let (rig, probe) = (Rig::new().await, Probe::holding());
    let running = rig.start(&probe).await;
    declare(&rig, at_once(2)).await;
    rig.add(0..20).await;
    probe.stops_at(&rig, 2).await;

    probe.release_all();
    rig.empties().await;
    assert_eq!((probe.started.len(), probe.peak()), (20, 2));
    assert!(probe.starts().iter().all(|start| start.attempt == 1));
    running.stop().await;
}

#[tokio::test]
async fn an_override_wins_until_it_is_cleared() {
    let (rig, probe) = (Rig::with(at_once(1)).await, Probe::holding());
    rig.add(0..20).await;
    let running = Running::start(rig.worker(&probe).limits(QUEUE, at_once(5))).await;
    probe.stops_at(&rig, 1).await;
    let limits = rig.limits();
    assert_eq!(limits.get().await.unwrap(), at_once(1));
    assert_eq!(limits.declared().await.unwrap(), at_once(5));

    limits.clear_override().await.unwrap();
    probe.stops_at(&rig, 5).await;
    assert_eq!(limits.get_override().await.unwrap(), None);

    limits.set_override(Limits::new()).await.unwrap();
    probe.stops_at(&rig, 20).await;
    assert_eq!(limits.get_override().await.unwrap(), Some(Limits::new()));
    probe.release_all();
    running.stop().await;
}

#[tokio::test]
async fn every_limit_is_read_back_as_it_was_set() {
    let limits = one_per_key().rate(u32::MAX, HOUR).burst(7).concurrency(9);
    let limits = limits.per_key_rate(3, Duration::from_millis(1)).strict_priority(HOUR);
    let limits = limits.also_rate(900, 2 * HOUR).also_rate(901, 3 * HOUR).per_tenant_concurrency(4);
    let limits = limits.per_tenant_rate(5, HOUR).also_per_tenant_rate(6, 2 * HOUR);
    let (rig, probe) = (Rig::with(limits).await, Probe::instant());
    assert_eq!(rig.limits().get().await.unwrap(), limits);
    rig.add_keyed("tenant", 0..20).await;
    drain(rig.worker(&probe)).await;
    assert!(probe.started.in_order().into_iter().eq(0..20));
}

#[tokio::test]
async fn raising_or_removing_the_limit_for_each_key_frees_the_jobs_that_wait() {
    // More keys than one call looks at.
    const KEYS: u32 = 600;
    let (rig, probe) = (Rig::with(one_per_key()).await, Probe::holding());
    rig.client.enqueue_all(over_keys(KEYS, 0..4 * KEYS)).await.unwrap();
    let running = Running::start(rig.worker(&probe).concurrency(5000)).await;
    probe.stops_at(&rig, KEYS as usize).await;

    rig.limits().set_override(Limits::new().per_key_concurrency(2)).await.unwrap();
    probe.stops_at(&rig, 2 * KEYS as usize).await;
    assert_eq!(probe.peak_for_a_key(), 2);
    rig.limits().clear_override().await.unwrap();
    probe.stops_at(&rig, 4 * KEYS as usize).await;

    probe.release_all();
    rig.forgets_all_keys().await;
    running.stop().await;
}

#[tokio::test]
async fn lowering_the_limit_for_a_key_takes_effect_as_its_jobs_end() {
    let (rig, probe) = (Rig::with(Limits::new().per_key_concurrency(3)).await, Probe::holding());
    rig.add_keyed("tenant", 0..10).await;
    let running = rig.start(&probe).await;
    probe.started.reaches(3).await;
    rig.limits().set_override(one_per_key()).await.unwrap();
    probe.release(3);
    probe.stops_at(&rig, 4).await;
    probe.release_all();
    running.stop().await;
}

#[tokio::test]
async fn a_slow_rate_holds_up_nothing_once_it_is_raised_or_removed() {
    let (none, second) = (Limits::new(), Duration::from_secs(1));
    for (slow, fast) in [
        (none.rate(1, HOUR), none.rate(100, second)),
        (none.per_key_rate(1, HOUR), none.per_key_rate(100, second)),
        (none.per_key_rate(1, HOUR), none),
    ] {
        let (rig, probe) = (Rig::with(slow).await, Probe::instant());
        rig.add_keyed("busy", 0..5).await;
        rig.add_keyed("idle", 5..6).await;
        let running = rig.start(&probe).await;
        probe.stops_at(&rig, if slow.get_rate().is_some() { 1 } else { 2 }).await;

        rig.limits().set_override(fast).await.unwrap();
        probe.started.reaches(6).await;
        rig.forgets_all_keys().await;
        running.stop().await;
    }
}

#[tokio::test]
async fn declared_limits_come_back_after_the_server_has_lost_its_data() {
    let (rig, probe) = (Rig::new().await, Probe::holding());
    let running = Running::start(rig.worker(&probe).limits(QUEUE, at_once(2))).await;
    for another_registers_first in [false, true] {
        rig.server.run(&["FLUSHALL"]);
        if another_registers_first {
            rig.client.create_group(QUEUE, GROUP).await.unwrap();
        }
        let is_back = async || rig.limits().get().await.is_ok_and(|limits| limits == at_once(2));
        eventually("the limits are back", is_back).await;
    }
    rig.add(0..10).await;
    probe.stops_at(&rig, 2).await;
    probe.release_all();
    running.stop().await;
}

#[tokio::test]
async fn no_job_starts_between_the_loss_of_declared_limits_and_their_return() {
    let (rig, probe) = (Rig::new().await, Probe::holding());
    let running = Running::start(rig.worker(&probe).limits(QUEUE, at_once(2))).await;
    // This is how a producer leaves the group after a loss of data, but no heartbeat will notice.
    let [state, gate] =
        ["state", "gate"].map(|key| format!("rill:{{{QUEUE}}}:group:{GROUP}:{key}"));
    assert_eq!(rig.server.query::<u8>(&["DEL", &state, &gate]), 2);
    rig.add(0..10).await;
    probe.stops_at(&rig, 2).await;
    assert_eq!(rig.limits().get().await.unwrap(), at_once(2));
    probe.release_all();
    running.stop().await;
}

#[tokio::test]
async fn a_mistaken_name_or_limit_changes_nothing() {
    let rig = Rig::new().await;
    let set = async |queue, group, limits| {
        rig.client.limits(queue, group).set_override(limits).await.unwrap_err().kind()
    };
    assert_eq!(set("tsak", GROUP, at_once(1)).await, ErrorKind::UnknownQueue);
    assert_eq!(set(QUEUE, "wrokers", at_once(1)).await, ErrorKind::UnknownGroup);
    assert_eq!(set(QUEUE, GROUP, at_once(0)).await, ErrorKind::InvalidInput);
    let error = rig.client.pause(QUEUE, "wrokers").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnknownGroup);
    assert_eq!(rig.limits().get_override().await.unwrap(), None);
}
