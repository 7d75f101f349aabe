//! Rate limits. A busy machine can only make a start late, so these check that none is early.

use std::time::{Duration, Instant};

use rillwork::{Context, Job, JobResult, Limits, NewJob};
use serde::{Deserialize, Serialize};

use super::{
    probe::{Probe, Start},
    rig::{HOUR, Rig, one_per_key, over_keys, stop_all},
};
use crate::support::{QUEUE, Running, Seen, Task, drain, worker};

const SECOND: Duration = Duration::from_secs(1);
/// How far a limit may run ahead of its pace, to make up for timers that fire late.
const SLACK: Duration = Duration::from_millis(21);

#[track_caller]
pub(super) fn assert_paced(
    starts: impl IntoIterator<Item = Start>,
    since: Instant,
    interval: Duration,
) {
    for (before, start) in (0..).zip(starts) {
        let after = start.at - since;
        assert!(after + SLACK >= interval * before, "start {before} came after {after:?}");
    }
}

#[tokio::test]
async fn a_fleet_shares_one_rate_and_saves_none_up_while_idle() {
    let (rig, probe) = (Rig::with(Limits::new().rate(200, SECOND)).await, Probe::instant());
    let workers = rig.fleet(3, &probe).await;
    rig.add(0..1).await;
    probe.stops_at(&rig, 1).await;
    let since = Instant::now();
    rig.add(1..201).await;
    rig.empties().await;

    assert!(probe.started.sorted().into_iter().eq(0..201));
    assert!(probe.starts().iter().all(|start| start.attempt == 1));
    assert_paced(probe.starts().into_iter().skip(1), since, SECOND / 200);
    stop_all(workers).await;
}

#[tokio::test]
async fn a_burst_starts_at_once_and_then_the_rate_applies() {
    let rig = Rig::with(Limits::new().rate(1, HOUR).burst(7)).await;
    let probe = Probe::instant();
    rig.add(0..20).await;
    let workers = rig.fleet(2, &probe).await;
    probe.stops_at(&rig, 7).await;
    rig.counts_become([13, 0, 0, 0]).await;
    stop_all(workers).await;
}

#[tokio::test]
async fn a_restart_of_the_worker_earns_no_new_start() {
    let (rig, probe) = (Rig::new().await, Probe::instant());
    rig.add(0..5).await;
    for _ in 0..2 {
        let worker = rig.worker(&probe).limits(QUEUE, Limits::new().rate(1, HOUR));
        let running = Running::start(worker).await;
        probe.stops_at(&rig, 1).await;
        running.stop().await;
    }
}

#[tokio::test]
async fn retries_count_against_the_rate() {
    let none = Limits::new();
    for limits in [
        none.rate(20, SECOND),
        none.per_key_rate(20, SECOND),
        one_per_key().per_key_rate(20, SECOND),
    ] {
        let (rig, probe) = (Rig::with(limits).await, Probe::instant());
        let counter = probe.clone();
        let fail = move |Task(number), ctx: Context| {
            drop(counter.enter(number, &ctx));
            async { JobResult::<()>::Err("it fails".into()) }
        };
        rig.add_keyed("tenant", 0..2).await;
        let (since, running) = (Instant::now(), rig.start(&fail).await);
        rig.counts_become([0, 0, 0, 2]).await;

        assert_eq!(probe.started.sorted(), [0, 0, 0, 1, 1, 1]);
        assert_paced(probe.starts(), since, SECOND / 20);
        rig.forgets_all_keys().await;
        running.stop().await;
    }
}

#[tokio::test]
async fn each_key_has_its_own_rate_and_jobs_with_no_key_have_none() {
    let (rig, probe) = (Rig::with(Limits::new().per_key_rate(1, HOUR)).await, Probe::instant());
    rig.client.enqueue_all(over_keys(5, 0..50)).await.unwrap();
    rig.add(100..120).await;
    let workers = rig.fleet(2, &probe).await;
    probe.stops_at(&rig, 25).await;

    assert!(probe.started.sorted().into_iter().eq((0..5).chain(100..120)));
    rig.counts_become([45, 0, 0, 0]).await;
    stop_all(workers).await;
}

#[tokio::test]
async fn the_jobs_of_a_key_are_paced_across_a_fleet() {
    let (rig, probe) = (Rig::with(Limits::new().per_key_rate(40, SECOND)).await, Probe::instant());
    let workers = rig.fleet(3, &probe).await;
    let since = Instant::now();
    rig.client.enqueue_all(over_keys(4, 0..80)).await.unwrap();
    rig.empties().await;

    assert!(probe.started.sorted().into_iter().eq(0..80));
    for key in probe.by_key().keys() {
        let starts = probe.starts().into_iter().filter(|start| start.key == *key);
        assert_paced(starts, since, SECOND / 40);
    }
    rig.forgets_all_keys().await;
    stop_all(workers).await;
}

#[tokio::test]
async fn a_key_that_is_idle_between_its_jobs_keeps_its_pace() {
    let limits = Limits::new().per_key_rate(1, SECOND / 4);
    let (rig, probe, since) = (Rig::with(limits).await, Probe::instant(), Instant::now());
    for number in 0..3 {
        rig.add_keyed("tenant", number..number + 1).await;
        drain(rig.worker(&probe)).await;
    }
    assert_eq!(probe.started.in_order(), [0, 1, 2]);
    assert_paced(probe.starts(), since, SECOND / 4);
}

#[tokio::test]
async fn starts_do_not_bunch_up_behind_a_worker_that_was_full() {
    let (rig, probe) = (Rig::with(Limits::new().rate(1000, SECOND)).await, Probe::holding());
    // Jobs that end at once tempt a worker to read ahead.
    probe.release(100);
    rig.add(0..200).await;
    let running = Running::start(rig.worker(&probe).concurrency(2)).await;
    probe.stops_at(&rig, 102).await;
    rig.counts_become([98, 2, 0, 0]).await;
    let since = Instant::now();
    probe.release_all();
    rig.empties().await;

    assert_paced(probe.starts().into_iter().skip(102), since, SECOND / 1000);
    running.stop().await;
}

#[tokio::test]
async fn a_retry_is_not_starved_by_the_backlog_of_its_key() {
    let limits = Limits::new().per_key_concurrency(3).per_key_rate(50, SECOND);
    let (rig, probe) = (Rig::with(limits).await, Probe::instant());
    let counter = probe.clone();
    let handler = move |Task(number), ctx: Context| {
        drop(counter.enter(number, &ctx));
        let fails = number == 0 && ctx.attempt() == 1;
        async move { if fails { Err("it fails".into()) } else { Ok(()) } }
    };
    rig.add_keyed("tenant", 0..40).await;
    drain(rig.worker(&handler)).await;
    let retry = probe.starts().iter().position(|start| start.attempt == 2);
    assert!(retry.is_some_and(|position| position < 20), "{:?}", probe.started.in_order());
    // The drain may have ended within the last start's interval, and only a worker forgets a key.
    let worker = rig.start(&probe).await;
    rig.forgets_all_keys().await;
    worker.stop().await;
}

#[tokio::test]
async fn a_change_of_other_limits_gives_no_extra_start() {
    let hourly = Limits::new().rate(1, HOUR);
    let (rig, probe) = (Rig::with(hourly).await, Probe::instant());
    rig.add(0..10).await;
    let worker = rig.start(&probe).await;
    probe.stops_at(&rig, 1).await;
    rig.limits().set_override(hourly.concurrency(5)).await.unwrap();
    let declarer = Running::start(rig.worker(&probe).limits(QUEUE, one_per_key())).await;
    probe.stops_at(&rig, 1).await;
    stop_all(vec![worker, declarer]).await;
}

#[tokio::test]
async fn a_further_rate_lets_its_count_start_early_and_no_more_in_its_period() {
    const PERIOD: Duration = Duration::from_millis(400);
    let limits = Limits::new().rate(1000, SECOND).also_rate(10, PERIOD).also_rate(35, HOUR);
    let (rig, probe) = (Rig::with(limits).await, Probe::instant());
    let (workers, since) = (rig.fleet(2, &probe).await, Instant::now());
    rig.add(0..50).await;
    probe.stops_at(&rig, 35).await;
    assert_paced(probe.starts().into_iter().step_by(10), since, PERIOD);

    rig.limits().set_override(limits.also_rate(40, HOUR)).await.unwrap();
    probe.stops_at(&rig, 40).await;
    stop_all(workers).await;
}

#[tokio::test]
async fn a_fast_rate_of_few_starts_is_never_ahead_of_its_pace() {
    const JOBS: u32 = 200;
    let (rig, probe) = (Rig::with(Limits::new().rate(1, SECOND / 1000)).await, Probe::instant());
    rig.add(0..JOBS).await;
    let running = rig.start(&probe).await;
    probe.started.reaches(JOBS as usize).await;
    // Two jobs from one admission would be two in a period.
    assert!(rig.server.calls("EVALSHA") >= JOBS.into());
    running.stop().await;
}

#[tokio::test]
async fn a_job_that_is_put_back_for_want_of_a_handler_spends_no_start() {
    #[derive(Serialize, Deserialize, Job)]
    #[job(queue = "task")]
    struct Text(u32);

    let (none, budget) = (Limits::new(), 12);
    for (limits, tenant) in [
        (none.rate(1, HOUR).burst(budget), None),
        (none.rate(1000, SECOND).also_rate(budget, HOUR), Some("acme")),
        (none.per_tenant_rate(1000, SECOND).also_per_tenant_rate(budget, HOUR), Some("acme")),
    ] {
        let (rig, tasks, texts) = (Rig::with(limits).await, Seen::new(), Seen::new());
        let for_tenant = |job: NewJob| tenant.into_iter().fold(job, NewJob::tenant);
        // Each worker learns from one job, which does spend a start, that it lacks the other's kind.
        let pair = |number| [NewJob::new(Text(number)), NewJob::new(Task(number))].map(for_tenant);
        rig.add_all((0..5).flat_map(pair)).await;
        let send = {
            let texts = texts.clone();
            move |Text(number), _: Context| {
                texts.add(number);
                async { Ok(()) }
            }
        };
        let services = [rig.worker(&tasks), worker(&rig.client).register(send)];
        let running =
            futures_util::future::join_all(services.map(|it| Running::start(it.concurrency(1))))
                .await;
        rig.empties().await;
        assert_eq!((tasks.len(), texts.len()), (5, 5), "{limits:?}");
        stop_all(running).await;
    }
}
