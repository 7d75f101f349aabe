//! The jobs of a dead worker go to the living.

use std::time::Duration;

use testbed::eventually;
use tokio::time::sleep;

use super::{
    fleet::{Fleet, LEASE, QUEUE, TAKEOVER_WINDOW, now, once_each, tally},
    step::{Act, Step},
};
use crate::support::counts_become;

#[tokio::test]
async fn all_of_a_killed_workers_jobs_restart_within_20_seconds_on_defaults() {
    let fleet = Fleet::new().await;
    fleet.enqueue(0..3000, Act::Obey).await;
    let victim = fleet.default_worker().set("concurrency", 3000).start().await;
    victim.reaches("start", 3000).await;
    let heir = fleet.default_worker().start().await;
    heir.order("succeed");
    victim.process.kill();
    let killed_at = now();

    fleet.empties().await;
    assert_eq!(tally([&heir], "done"), once_each(0..3000));
    let starts = heir.events("start");
    let took = starts.iter().map(|start| start.at).max().unwrap().saturating_sub(killed_at);
    assert!(took < Duration::from_secs(20), "{took:?}");
    assert!(starts.iter().all(|start| start.attempt == 1), "a crash costs no attempt");
}

#[tokio::test]
async fn a_dead_consumer_is_removed_only_once_it_holds_nothing() {
    let fleet = Fleet::new().await;
    fleet.enqueue(0..10, Act::Obey).await;
    let victim = fleet.worker().set("name", "victim").start().await;
    victim.reaches("start", 10).await;
    victim.process.kill();

    // With one slot, the heir tidies up for a long time while the victim still holds jobs.
    let heir = fleet.worker().set("concurrency", 1).start().await;
    heir.reaches("start", 1).await;
    sleep(LEASE * 2).await;
    assert!(fleet.holders().await.iter().any(|name| name.starts_with("victim")));
    assert_eq!(fleet.counts().await, [0, 10, 0, 0]);

    heir.order("succeed");
    fleet.empties().await;
    assert_eq!(tally([&heir], "done"), once_each(0..10));
    eventually("only the heir is left", async || fleet.consumers() == 1).await;
}

#[tokio::test]
async fn a_crash_in_one_group_loses_and_repeats_nothing_in_another() {
    let fleet = Fleet::new().await;
    fleet.client.create_group(QUEUE, "audit").await.unwrap();
    fleet.enqueue(0..10, Act::Obey).await;
    let victim = fleet.worker().set("group", "audit").set("concurrency", 5).start().await;
    victim.reaches("start", 5).await;
    victim.process.kill();

    // It finishes every job, and so tries to free them, while the other group has nobody.
    let bystander = fleet.worker().start().await;
    bystander.order("succeed");
    fleet.empties().await;
    bystander.stop();
    let heir = fleet.worker().set("group", "audit").start().await;
    heir.order("succeed");
    counts_become(&fleet.client, QUEUE, "audit", [0; 4]).await;
    assert_eq!(tally([&heir], "done"), once_each(0..10));
    assert_eq!(fleet.counts().await, [0; 4]);
}

#[tokio::test]
async fn workers_with_one_name_are_told_apart() {
    let fleet = Fleet::new().await;
    let old = fleet.worker().set("name", "web").start().await;
    fleet.enqueue(0..1, Act::Obey).await;
    old.reaches("start", 1).await;
    let held_by = fleet.holders().await;
    let new = fleet.worker().set("name", "web").start().await;
    sleep(TAKEOVER_WINDOW).await;
    assert!(new.events("start").is_empty());

    old.process.kill();
    new.reaches("start", 1).await;
    assert_ne!(fleet.holders().await, held_by);
    new.order("succeed");
    fleet.empties().await;
}

#[tokio::test]
async fn abandoned_jobs_do_not_wait_behind_a_backlog_of_slow_ones() {
    let fleet = Fleet::new().await;
    fleet.enqueue(0..2, Act::Obey).await;
    let victim = fleet.worker().start().await;
    victim.reaches("start", 2).await;
    victim.process.kill();

    fleet.enqueue(2..100, Act::Sleep(1200)).await;
    let heir = fleet.worker().set("concurrency", 1).start().await;
    heir.order("succeed");
    let both_done = async || tally([&heir], "done").range(0..2).count() == 2;
    eventually("the abandoned jobs are done", both_done).await;
}

#[tokio::test]
async fn every_job_finishes_though_workers_are_killed_at_random() {
    let fleet = Fleet::new().await;
    let mut random = fastrand::Rng::with_seed(5);
    let jobs: Vec<_> = (0..1000).map(|n| Step(n, Act::Sleep(random.u64(..40)))).collect();
    fleet.client.enqueue_all(jobs).await.unwrap();
    let launch = || fleet.worker().set("concurrency", 4).spawn();
    let (mut living, mut killed) = (vec![launch(), launch(), launch()], Vec::new());
    for kill in 1..=8 {
        let due = kill * 100 + random.usize(..50);
        let progress = async || tally(living.iter().chain(&killed), "done").len() >= due;
        eventually("more jobs are done", progress).await;
        let victim = living.swap_remove(random.usize(..3));
        victim.process.kill();
        killed.push(victim);
        living.push(launch());
    }
    fleet.empties().await;
    assert!(tally(living.iter().chain(&killed), "done").into_keys().eq(0..1000));
}
