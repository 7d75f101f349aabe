//! A worker that is alive keeps its jobs, and one that has lost a job can do it no harm.

use std::{future, time::Duration};

use rillwork::{Client, Context, JobResult};
use testbed::{Proxy, Signal, eventually};
use tokio::time::sleep;

use super::{
    fleet::{Fleet, LEASE, QUEUE, TAKEOVER_WINDOW, WorkerProcess, once_each, tally},
    step::{Act, Step},
};
use crate::support::{self, GROUP, Running, Task, counts, server_and_client, worker};

#[tokio::test]
async fn a_job_five_leases_long_starts_once() {
    let fleet = Fleet::new().await;
    let workers = [fleet.worker().start().await, fleet.worker().start().await];
    fleet.enqueue(0..1, Act::Sleep(5000)).await;
    fleet.empties().await;
    assert_eq!(tally(&workers, "start"), once_each(0..1));
    assert_eq!(tally(&workers, "done"), once_each(0..1));
}

#[tokio::test]
async fn a_backlog_of_jobs_half_a_lease_long_runs_once_each() {
    let fleet = Fleet::new().await;
    fleet.enqueue(0..50, Act::Sleep(500)).await;
    let workers = [(); 3].map(|()| fleet.worker().set("concurrency", 1).spawn());
    fleet.empties().await;
    assert_eq!(tally(&workers, "start"), once_each(0..50));
    assert!(workers.iter().flat_map(|worker| worker.events("start")).all(|run| run.attempt == 1));
}

#[tokio::test]
async fn thousands_of_leases_are_renewed_in_batches() {
    let fleet = Fleet::new().await;
    fleet.enqueue(0..2000, Act::Obey).await;
    let worker = fleet.worker().set("concurrency", 2000).start().await;
    worker.reaches("start", 2000).await;
    fleet.server.reset_stats();
    sleep(LEASE * 3).await;

    let stale = fleet.client.xpending(QUEUE, GROUP).entries().min_idle(LEASE * 2).await.unwrap();
    assert_eq!(stale.into_iter().count(), 0);
    let renewals = fleet.server.calls("xclaim");
    assert!((1..200).contains(&renewals), "{renewals}");
    assert_eq!(fleet.counts().await, [0, 2000, 0, 0]);
}

#[tokio::test]
async fn leases_are_renewed_while_handlers_block_every_thread() {
    let fleet = Fleet::new().await;
    fleet.enqueue(0..2, Act::BlockThread(4000)).await;
    let blocked = fleet.worker().spawn();
    let starts = blocked.reaches("start", 2).await;
    assert!(starts[1].at < starts[0].at + Duration::from_secs(4), "both threads are blocked");
    let peer = fleet.worker().start().await;
    fleet.empties().await;
    assert_eq!(tally([&blocked, &peer], "start"), once_each(0..2));
}

#[tokio::test]
async fn a_short_lease_does_not_rob_a_long_one() {
    let fleet = Fleet::new().await;
    let patient = fleet.default_worker().start().await;
    fleet.enqueue(0..1, Act::Obey).await;
    patient.reaches("start", 1).await;
    patient.process.signal(Signal::Stop);
    let hasty = fleet.worker().lease(LEASE / 2).start().await;
    sleep(Duration::from_secs(6)).await;
    patient.order("succeed");
    patient.process.signal(Signal::Cont);
    fleet.empties().await;
    assert_eq!(tally([&patient, &hasty], "start"), once_each(0..1));
}

#[tokio::test]
async fn the_first_worker_back_after_an_outage_robs_nobody() {
    let lease = Duration::from_secs(5);
    let fleet = Fleet::with_aof().await;
    let proxy = Proxy::start(fleet.server.port());
    let slow = fleet.worker().lease(lease).url(proxy.url()).start().await;
    fleet.enqueue(0..1, Act::Obey).await;
    slow.reaches("start", 1).await;
    let quick = fleet.worker().start().await;

    proxy.refuse();
    fleet.server.stop();
    sleep(lease).await;
    fleet.server.start_again();
    sleep(TAKEOVER_WINDOW + LEASE / 4).await;
    proxy.accept();
    slow.order("succeed");
    fleet.empties().await;
    assert_eq!(tally([&slow, &quick], "start"), once_each(0..1));
}

#[tokio::test]
async fn a_job_that_times_out_with_its_lease_never_overlaps_itself() {
    let fleet = Fleet::new().await;
    let workers = [(); 3].map(|()| fleet.worker().spawn());
    let job = fleet.client.enqueue(Step(0, Act::Obey)).key("tenant");
    job.timeout(LEASE).max_retries(3).await.unwrap();
    fleet.counts_become([0, 0, 0, 1]).await;

    let in_order = |name| {
        let mut events: Vec<_> = workers.iter().flat_map(|worker| worker.events(name)).collect();
        events.sort_by_key(|event| event.at);
        events
    };
    let (starts, ends) = (in_order("start"), in_order("dropped"));
    assert_eq!(starts.iter().map(|start| start.attempt).collect::<Vec<_>>(), [1, 2, 3, 4]);
    assert_eq!(ends.len(), 4);
    assert!(ends.iter().zip(&starts[1..]).all(|(end, next)| end.at <= next.at));
}

/// A frozen worker, and the one that has taken over its job.
async fn stale_and_owner(fleet: &Fleet) -> (WorkerProcess, WorkerProcess) {
    let stale = fleet.worker().set("name", "stale").set("concurrency", 1).start().await;
    fleet.enqueue(0..1, Act::Obey).await;
    stale.reaches("start", 1).await;
    stale.process.signal(Signal::Stop);
    let owner = fleet.worker().set("name", "owner").start().await;
    owner.reaches("start", 1).await;
    (stale, owner)
}

async fn stale_outcome_is_ignored(order: &str) {
    let fleet = Fleet::new().await;
    let (stale, owner) = stale_and_owner(&fleet).await;
    stale.order(order);
    stale.process.signal(Signal::Cont);
    stale.reaches("failed", 1).await;
    stale.stop();

    assert_eq!(fleet.counts().await, [0, 1, 0, 0]);
    assert!(fleet.holders().await[0].starts_with("owner"));
    owner.order("succeed");
    fleet.empties().await;
    assert_eq!(tally([&stale, &owner], "start"), [(0, 2)].into());
    assert!(owner.events("cancelled").is_empty());
}

#[tokio::test]
async fn a_stale_worker_cannot_retry_a_job() {
    stale_outcome_is_ignored("fail").await;
}

#[tokio::test]
async fn a_stale_worker_cannot_dead_letter_a_job() {
    stale_outcome_is_ignored("reject").await;
}

#[tokio::test]
async fn a_stale_success_stands_when_the_new_owner_fails() {
    let fleet = Fleet::new().await;
    let (stale, owner) = stale_and_owner(&fleet).await;
    owner.process.signal(Signal::Stop);
    stale.order("succeed");
    stale.process.signal(Signal::Cont);
    fleet.empties().await;

    owner.order("reject");
    owner.process.signal(Signal::Cont);
    owner.reaches("failed", 1).await;
    owner.stop();
    assert_eq!(fleet.counts().await, [0; 4]);
    assert_eq!(tally([&stale, &owner], "start"), [(0, 2)].into());
}

#[tokio::test]
async fn a_lost_lease_signals_and_stops_the_handler_and_the_worker_lives_on() {
    let fleet = Fleet::new().await;
    let (stale, owner) = stale_and_owner(&fleet).await;
    stale.process.signal(Signal::Cont);
    stale.reaches("dropped", 1).await;
    assert_eq!(stale.events("cancelled").len(), 1);
    assert!(fleet.holders().await[0].starts_with("owner"), "the stale worker renewed the job");

    owner.order("succeed");
    owner.stop();
    fleet.enqueue(1..2, Act::Succeed).await;
    fleet.empties().await;
    assert_eq!(tally([&stale], "done"), once_each(1..2));
}

/// The delay lets the worker take more than a page of new jobs between any two pages of a renewal.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn renewals_come_back_to_an_old_job_under_a_backlog_that_never_ends() {
    const BACKLOG: u32 = 20_000;
    let (server, client) = server_and_client().await;
    let proxy = Proxy::start(server.port());
    proxy.set_delay(Duration::from_millis(40));
    let distant = Client::connect(proxy.url()).await.unwrap();
    client.enqueue(Task(0)).await.unwrap();
    let first_never_ends = async |task: Task, _: Context| -> JobResult {
        if task.0 == 0 { future::pending().await } else { Ok(()) }
    };
    let busy = worker(&distant).concurrency(2000).lease(2 * LEASE).register(first_never_ends);
    let _running = Running::start(busy).await;

    let (mut renewals, mut last_idle) = (0, Duration::ZERO);
    eventually("the first job has been renewed three times", async || {
        let [waiting, ..] = counts(&client, support::QUEUE, GROUP).await;
        if waiting < BACKLOG.into() {
            client.enqueue_all((1..BACKLOG / 4).map(Task)).await.unwrap();
        }
        let oldest = client.xpending(support::QUEUE, GROUP).entries().limit(1).await.unwrap();
        let idle = oldest.into_iter().next().map_or(Duration::ZERO, |entry| entry.idle());
        renewals += u32::from(idle < std::mem::replace(&mut last_idle, idle));
        renewals == 3
    })
    .await;
}
