//! How many jobs run at once, in all and for each key.

use std::time::Duration;

use futures_util::future::join_all;
use rillwork::{Limits, Worker};
use testbed::{DEADLINE, eventually, eventually_within};

use super::{
    probe::Probe,
    rig::{LEASE, Rig, crash, one_per_key, over_keys, stop_all},
};
use crate::support::{GROUP, QUEUE, Running, Seen, Task, drain};

#[tokio::test]
async fn a_fleet_runs_as_many_jobs_as_its_limit_and_no_more() {
    let (rig, probe) = (Rig::with(Limits::new().concurrency(4)).await, Probe::holding());
    let workers = rig.fleet(3, &probe).await;
    rig.add(0..300).await;
    probe.stops_at(&rig, 4).await;
    probe.release(3);
    probe.stops_at(&rig, 7).await;

    probe.release_all();
    rig.empties().await;
    assert_eq!((probe.started.len(), probe.peak()), (300, 4));
    stop_all(workers).await;
}

#[tokio::test]
async fn each_key_has_its_own_slots_and_jobs_with_no_key_need_none() {
    let rig = Rig::with(Limits::new().per_key_concurrency(2)).await;
    let probe = Probe::holding();
    let workers = rig.fleet(3, &probe).await;
    rig.client.enqueue_all(over_keys(3, 0..90)).await.unwrap();
    rig.add(100..105).await;
    probe.stops_at(&rig, 11).await;
    assert!(probe.started.sorted().into_iter().eq((0..6).chain(100..105)));
    rig.counts_become([84, 11, 0, 0]).await;

    probe.release_all();
    rig.empties().await;
    assert_eq!(probe.started.len(), 95);
    stop_all(workers).await;
}

#[tokio::test]
async fn a_full_key_takes_none_of_the_fleets_slots() {
    let rig = Rig::with(one_per_key().concurrency(3)).await;
    let probe = Probe::holding();
    rig.add_keyed("busy", 0..50).await;
    rig.client.enqueue_all(over_keys(5, 100..105)).await.unwrap();
    let workers = rig.fleet(2, &probe).await;
    probe.stops_at(&rig, 3).await;
    assert_eq!(probe.started.sorted(), [0, 100, 101]);

    probe.release_all();
    rig.empties().await;
    assert_eq!((probe.started.len(), probe.peak(), probe.peak_for_a_key()), (55, 3, 1));
    stop_all(workers).await;
}

#[tokio::test]
async fn jobs_of_one_key_that_outlast_the_lease_never_overlap() {
    let (rig, probe) = (Rig::with(one_per_key()).await, Probe::taking(LEASE * 3 / 2));
    let start = |_| Running::start(rig.worker(&probe).lease(LEASE));
    let workers = join_all((0..3).map(start)).await;
    // The last two run after the workers have been up for long enough to take over jobs.
    rig.add_keyed("tenant", 0..3).await;
    rig.empties().await;

    assert_eq!((probe.started.in_order(), probe.peak()), (vec![0, 1, 2], 1));
    stop_all(workers).await;
}

#[tokio::test]
async fn the_slots_of_a_dead_worker_come_back() {
    let rig = Rig::with(Limits::new().concurrency(3)).await;
    let (doomed, heir) = (Probe::holding(), Probe::holding());
    rig.add(0..10).await;
    let (proxy, worker) = rig.proxied(&doomed).await;
    let running = Running::start(worker).await;
    doomed.started.reaches(3).await;
    let survivor = Running::start(rig.worker(&heir).lease(LEASE)).await;
    heir.stops_at(&rig, 0).await;

    crash(proxy, running);
    heir.stops_at(&rig, 3).await;
    heir.release_all();
    rig.empties().await;
    assert!(heir.started.sorted().into_iter().eq(0..10));
    survivor.stop().await;
}

#[tokio::test]
async fn a_huge_key_does_not_keep_another_waiting() {
    const HUGE: u32 = 100_000;
    let (rig, probe) = (Rig::with(one_per_key()).await, Probe::taking(Duration::from_millis(50)));
    rig.add_keyed("huge", 0..HUGE).await;
    rig.add_keyed("small", HUGE..HUGE + 2).await;
    let running = Running::start(rig.worker(&probe).concurrency(2)).await;
    let is_done = async || probe.started.in_order().contains(&(HUGE + 1));
    eventually_within("the small key is done", 4 * DEADLINE, is_done).await;

    let huge = &probe.by_key()["huge"];
    assert!(huge.len() < 2500 && huge.iter().copied().eq((0..).take(huge.len())), "{huge:?}");
    running.stop().await;
}

#[tokio::test]
async fn many_distinct_keys_leave_nothing_behind() {
    const KEYS: u32 = 100_000;
    const JOBS: u32 = KEYS + 5000;
    let limits = one_per_key().per_key_rate(1, Duration::from_millis(100));
    let (rig, seen) = (Rig::with(limits).await, Seen::new());
    rig.client.enqueue_all(over_keys(KEYS, 0..JOBS)).await.unwrap();
    let running = Running::start(rig.worker(&seen).concurrency(200)).await;
    eventually_within("all have run", 4 * DEADLINE, async || seen.len() == JOBS as usize).await;
    rig.forgets_all_keys().await;

    let size = |key: &String| rig.server.query::<Option<u64>>(&["MEMORY", "USAGE", key]);
    let mut lasting = rig.server.keys();
    lasting.retain(|key| rig.server.query::<i64>(&["TTL", key]) == -1);
    assert!(lasting.len() <= 10, "{lasting:?}");
    eventually("the queue is small", async || {
        lasting.iter().filter_map(size).sum::<u64>() < 20_000
    })
    .await;
    running.stop().await;
}

#[tokio::test]
async fn keys_that_look_alike_are_kept_apart() {
    let (rig, probe) = (Rig::with(one_per_key()).await, Probe::holding());
    let keys = ["a", "a\0", "a\u{1}", "aa", "A", "{a} é", "[a", "-", &"k".repeat(512)];
    for key in keys {
        rig.add_keyed(key, 0..3).await;
    }
    let running = rig.start(&probe).await;
    probe.stops_at(&rig, keys.len()).await;
    probe.release_all();
    rig.empties().await;

    assert_eq!(probe.by_key(), keys.map(|key| (key.to_owned(), vec![0, 1, 2])).into());
    running.stop().await;
}

#[tokio::test]
async fn limits_and_pauses_are_each_groups_own() {
    let (rig, probe) = (Rig::with(one_per_key()).await, Probe::holding());
    rig.add_keyed("tenant", 0..5).await;
    rig.client.pause(QUEUE, GROUP).await.unwrap();
    let other = Worker::new("audit").client(rig.client.clone());
    let running = Running::start(other.register::<Task>(probe.clone())).await;
    probe.stops_at(&rig, 5).await;
    probe.release_all();
    running.stop().await;

    rig.client.resume(QUEUE, GROUP).await.unwrap();
    let limited = Probe::taking(Duration::from_millis(5));
    drain(rig.worker(&limited)).await;
    assert_eq!((limited.started.len(), limited.peak()), (5, 1));
}
