//! Stopping a worker costs its jobs nothing, and ends on time.

use std::time::{Duration, Instant};

use rillwork::Context;
use testbed::{Server, Signal};
use tokio::time::sleep;

use super::{
    fleet::{Fleet, QUEUE, TAKEOVER_WINDOW, now, once_each, tally},
    step::Act,
};
use crate::support::{self, GROUP, Running, Seen, Task};

/// The two seconds that may follow the grace period, and one for a loaded machine.
const OVERRUN: Duration = Duration::from_secs(3);

async fn lets_running_jobs_finish(signal: Signal) {
    let fleet = Fleet::new().await;
    fleet.enqueue(0..10, Act::Obey).await;
    let worker = fleet.default_worker().set("concurrency", 3).start().await;
    worker.reaches("start", 3).await;
    worker.process.signal(signal);
    worker.reaches("cancelled", 3).await;
    worker.order("succeed");

    assert!(worker.process.wait().success());
    assert_eq!(tally([&worker], "start"), once_each(0..3));
    assert_eq!(tally([&worker], "done"), once_each(0..3));
    assert_eq!(fleet.counts().await, [7, 0, 0, 0]);
    assert_eq!(fleet.consumers(), 0);
}

#[tokio::test]
async fn sigterm_stops_reading_and_lets_running_jobs_finish() {
    lets_running_jobs_finish(Signal::Term).await;
}

#[tokio::test]
async fn sigint_stops_reading_and_lets_running_jobs_finish() {
    lets_running_jobs_finish(Signal::Int).await;
}

#[tokio::test]
async fn run_until_signals_handlers_and_flushes_their_acks() {
    let (_server, client) = support::server_and_client().await;
    let started = Seen::new();
    let seen = started.clone();
    let worker =
        support::worker(&client).concurrency(4).register(move |job: Task, ctx: Context| {
            seen.add(job.0);
            async move {
                ctx.cancelled().await;
                Ok(())
            }
        });
    client.enqueue_all((0..10).map(Task)).await.unwrap();
    let running = Running::start(worker).await;
    started.reaches(4).await;
    running.stop().await;
    assert_eq!(support::counts(&client, support::QUEUE, GROUP).await, [6, 0, 0, 0]);
}

#[tokio::test]
async fn jobs_read_ahead_are_handed_back_before_the_grace_period_ends() {
    let fleet = Fleet::new().await;
    // Instant jobs make the worker read ahead, and then one takes its only slot.
    fleet.enqueue(0..2001, Act::Succeed).await;
    fleet.enqueue(2001..2002, Act::Obey).await;
    fleet.enqueue(2002..2500, Act::Succeed).await;
    let worker = fleet.default_worker().set("concurrency", 1).start().await;
    worker.reaches("start", 2002).await;
    worker.process.signal(Signal::Term);
    fleet.counts_become([498, 1, 0, 0]).await;
    assert!(worker.events("dropped").is_empty(), "the grace period is over");

    let heir = fleet.default_worker().start().await;
    worker.order("succeed");
    fleet.empties().await;
    assert_eq!(tally([&worker, &heir], "start"), once_each(0..2500));
}

#[tokio::test]
async fn a_peer_starts_stopped_jobs_within_a_second() {
    let fleet = Fleet::new().await;
    fleet.enqueue(0..5, Act::Obey).await;
    let leaving = fleet.default_worker().set("grace", 300).start().await;
    leaving.reaches("start", 5).await;
    let heir = fleet.default_worker().start().await;
    let signalled_at = now();
    leaving.stop();
    let left_at = now();

    let stops = leaving.events("dropped");
    assert_eq!(stops.len(), 5);
    assert!(stops.iter().all(|stop| stop.at >= signalled_at + Duration::from_millis(299)));
    for start in heir.reaches("start", 5).await {
        assert!(start.at < left_at + Duration::from_secs(1));
    }
}

#[tokio::test]
async fn hand_backs_cost_neither_attempts_nor_crashes() {
    let fleet = Fleet::new().await;
    fleet.enqueue(0..2, Act::Obey).await;
    fleet.enqueue(2..4, Act::GiveWay).await;
    // More rounds than either count allows. Suspects would not all run at once.
    for _ in 0..6 {
        let worker = fleet.default_worker().set("grace", 50).start().await;
        assert!(worker.reaches("start", 4).await.iter().all(|start| start.attempt == 1));
        let pending = fleet.client.xpending(QUEUE, GROUP).entries().await.unwrap();
        assert!(pending.into_iter().all(|entry| entry.deliveries() == 1));
        worker.stop();
        assert_eq!(fleet.counts().await, [4, 0, 0, 0]);
        assert!(!worker.process.stderr().contains("WARN"), "{}", worker.process.stderr());
    }
}

#[tokio::test]
async fn leases_are_renewed_through_the_grace_period() {
    let fleet = Fleet::new().await;
    fleet.enqueue(0..1, Act::Obey).await;
    let leaving = fleet.worker().start().await;
    leaving.reaches("start", 1).await;
    leaving.process.signal(Signal::Term);
    let peer = fleet.worker().start().await;
    sleep(TAKEOVER_WINDOW).await;
    leaving.order("succeed");
    fleet.empties().await;
    assert_eq!(tally([&leaving, &peer], "start"), once_each(0..1));
}

#[tokio::test]
async fn shutdown_hands_back_jobs_that_block_every_thread() {
    let fleet = Fleet::new().await;
    fleet.enqueue(0..2, Act::BlockThread(60_000)).await;
    let worker = fleet.default_worker().set("grace", 100).spawn();
    worker.reaches("start", 2).await;
    worker.process.signal(Signal::Term);
    assert!(worker.process.wait_within(OVERRUN).success());
    assert_eq!(fleet.counts().await, [2, 0, 0, 0]);
}

async fn ends_by_its_deadline(fail: fn(&Server), mend: fn(&Server)) {
    let grace = Duration::from_millis(500);
    let fleet = Fleet::with_aof().await;
    fleet.enqueue(0..1, Act::Obey).await;
    let worker = fleet.worker().set("grace", grace.as_millis()).start().await;
    worker.reaches("start", 1).await;
    let signalled_at = Instant::now();
    worker.process.signal(Signal::Term);
    fail(&fleet.server);
    assert!(worker.process.wait().success());
    assert!(signalled_at.elapsed() < grace + OVERRUN, "{:?}", signalled_at.elapsed());

    mend(&fleet.server);
    let heir = fleet.worker().start().await;
    heir.order("succeed");
    fleet.empties().await;
    assert_eq!(tally([&heir], "done"), once_each(0..1));
}

#[tokio::test]
async fn shutdown_ends_by_its_deadline_with_redis_gone() {
    ends_by_its_deadline(Server::stop, Server::start_again).await;
}

#[tokio::test]
async fn shutdown_ends_by_its_deadline_with_redis_frozen() {
    ends_by_its_deadline(Server::freeze, Server::thaw).await;
}

#[tokio::test]
async fn a_second_signal_ends_the_worker_at_once() {
    let fleet = Fleet::new().await;
    fleet.enqueue(0..1, Act::Obey).await;
    let worker = fleet.default_worker().start().await;
    worker.reaches("start", 1).await;
    worker.process.signal(Signal::Term);
    worker.reaches("cancelled", 1).await;
    fleet.server.freeze();
    worker.process.signal(Signal::Int);
    assert!(worker.process.wait_within(Duration::from_millis(1400)).success());
    fleet.server.thaw();
    assert_eq!(fleet.counts().await, [0, 1, 0, 0]);
}

#[tokio::test]
async fn stopping_workers_under_load_repeats_and_strands_nothing() {
    let fleet = Fleet::new().await;
    let mut workers = Vec::new();
    for round in 0..8 {
        let worker = fleet.default_worker().start().await;
        fleet.enqueue(round * 3000..(round + 1) * 3000, Act::Succeed).await;
        worker.stop();
        assert_eq!(fleet.counts().await[1], 0, "jobs are left pending");
        workers.push(worker);
    }
    workers.push(fleet.default_worker().spawn());
    fleet.empties().await;
    assert!(tally(&workers, "start") == once_each(0..24_000));
}

#[tokio::test]
async fn a_worker_that_stops_with_nothing_to_do_is_gone_at_once() {
    let (_server, client) = support::server_and_client().await;
    for _ in 0..20 {
        Running::start(support::worker(&client).register(Seen::<u32>::new())).await.stop().await;
        support::worker(&client).pull::<Task>().await.unwrap().close().await.unwrap();
        assert_eq!(client.stats(support::QUEUE, GROUP).await.unwrap().workers(), 0);
    }
}
