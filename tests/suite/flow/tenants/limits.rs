//! A tenant's rates, concurrency and pause hold up no other tenant.

use std::time::{Duration, Instant};

use rillwork::{Context, ErrorKind, JobError, JobResult, Limits, TenantLimits};

use super::by_thousand;
use crate::{
    flow::{
        probe::Probe,
        rates::assert_paced,
        rig::{HOUR, Rig, stop_all, tasks},
    },
    support::{GROUP, QUEUE, Running, Seen, Task, drain},
};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test]
async fn each_tenant_has_the_groups_concurrency_unless_it_has_its_own() {
    let (rig, probe) = (Rig::with(Limits::new().per_tenant_concurrency(2)).await, Probe::holding());
    rig.tenant("paid").set_limits(TenantLimits::new().concurrency(5)).await.unwrap();
    rig.tenant("heavy").set_limits(TenantLimits::new().weight(9)).await.unwrap();
    rig.add(0..7).await;
    for (first, name) in [(1000, "free"), (2000, "paid"), (3000, "heavy")] {
        rig.add_for(name, first..first + 20).await;
    }
    let workers = rig.fleet(2, &probe).await;
    probe.stops_at(&rig, 16).await;
    assert_eq!(by_thousand(&probe.started.in_order()), [7, 2, 5, 2]);

    rig.tenant("free").set_limits(TenantLimits::new().concurrency(3)).await.unwrap();
    probe.stops_at(&rig, 17).await;
    rig.limits().set_override(Limits::new().per_tenant_concurrency(4)).await.unwrap();
    probe.stops_at(&rig, 19).await;
    assert_eq!(by_thousand(&probe.started.in_order()), [7, 3, 5, 4]);

    probe.release_all();
    rig.empties().await;
    for name in ["free", "paid", "heavy"] {
        rig.tenant(name).clear_limits().await.unwrap();
    }
    rig.forgets_all_keys().await;
    stop_all(workers).await;
}

#[tokio::test]
async fn a_job_that_waits_for_a_retry_takes_none_of_its_tenants_slots() {
    let rig = Rig::with(Limits::new().per_tenant_concurrency(1)).await;
    rig.add_for("acme", 0..5).await;
    let running =
        rig.start(&async |_: Task, _: Context| -> JobResult { Err(JobError::snooze(HOUR)) }).await;
    rig.counts_become([0, 0, 5, 0]).await;
    rig.forgets_all_keys().await;
    running.stop().await;
}

#[tokio::test]
async fn each_tenant_is_paced_across_a_fleet_and_then_leaves_nothing() {
    let (rig, probe) =
        (Rig::with(Limits::new().per_tenant_rate(40, SECOND)).await, Probe::instant());
    rig.tenant("slow").set_limits(TenantLimits::new().rate(10, SECOND)).await.unwrap();
    let (workers, since) = (rig.fleet(3, &probe).await, Instant::now());
    let tenants = [("one", 40), ("two", 40), ("slow", 10)];
    for (thousand, (name, rate)) in (0..).zip(tenants) {
        rig.add_for(name, 1000 * thousand..1000 * thousand + rate / 2).await;
    }
    rig.empties().await;

    for (thousand, (_, rate)) in (0..).zip(tenants) {
        let own = probe.starts().into_iter().filter(|start| start.number / 1000 == thousand);
        assert_paced(own, since, SECOND / rate);
    }
    rig.tenant("slow").clear_limits().await.unwrap();
    rig.forgets_all_keys().await;
    stop_all(workers).await;
}

#[tokio::test]
async fn a_tenants_own_rate_replaces_all_of_the_groups_rates_for_it() {
    let limits = Limits::new().per_tenant_rate(1000, SECOND).also_per_tenant_rate(3, HOUR);
    let (rig, probe) = (Rig::with(limits).await, Probe::instant());
    let fast = TenantLimits::new().rate(1000, SECOND);
    rig.tenant("paid").set_limits(fast.also_rate(9, 2 * HOUR).also_rate(6, HOUR)).await.unwrap();
    rig.tenant("best").set_limits(fast).await.unwrap();
    rig.add(0..20).await;
    for (first, name) in [(1000, "free"), (2000, "paid"), (3000, "best")] {
        rig.add_for(name, first..first + 20).await;
    }
    let running = rig.start(&probe).await;
    probe.stops_at(&rig, 49).await;
    assert_eq!(by_thousand(&probe.started.in_order()), [20, 3, 6, 20]);

    // What it has had in the two hours still counts.
    rig.tenant("paid").set_limits(fast.also_rate(9, 2 * HOUR)).await.unwrap();
    probe.stops_at(&rig, 52).await;
    rig.limits().clear_override().await.unwrap();
    rig.tenant("paid").clear_limits().await.unwrap();
    rig.empties().await;
    running.stop().await;
}

#[tokio::test]
async fn a_tenant_that_is_idle_between_its_jobs_keeps_its_rates() {
    let period = SECOND / 4;
    let none = Limits::new();
    for limits in [
        none.per_tenant_rate(1, period),
        none.per_tenant_rate(1000, SECOND).also_per_tenant_rate(1, period),
    ] {
        let (rig, probe, since) = (Rig::with(limits).await, Probe::instant(), Instant::now());
        for number in 0..3 {
            rig.add_for("acme", number..number + 1).await;
            drain(rig.worker(&probe)).await;
        }
        assert_eq!(probe.started.in_order(), [0, 1, 2]);
        assert_paced(probe.starts(), since, period);
    }
}

#[tokio::test]
async fn a_pause_holds_one_tenant_until_it_is_resumed() {
    let (rig, probe) = (Rig::new().await, Probe::instant());
    let (running, acme) = (rig.start(&probe).await, rig.tenant("acme"));
    acme.pause().await.unwrap();
    acme.pause().duration(Duration::from_millis(1)).await.unwrap();
    rig.add_for("acme", 0..5).await;
    rig.add_for("other", 1000..1005).await;
    probe.stops_at(&rig, 5).await;
    let stats = acme.stats().await.unwrap();
    assert_eq!((stats.waiting(), stats.is_paused(), stats.resumes_in()), (5, true, None));

    acme.resume().await.unwrap();
    rig.empties().await;
    assert_eq!(probe.started.in_order()[5..].iter().max(), Some(&4));
    rig.forgets_all_keys().await;
    running.stop().await;
}

#[tokio::test]
async fn a_pause_that_has_ended_leaves_nothing_though_its_tenant_never_had_a_job() {
    let rig = Rig::new().await;
    let running = rig.start(&Probe::instant()).await;
    rig.tenant("acme").pause().duration(Duration::from_millis(50)).await.unwrap();
    rig.forgets_all_keys().await;
    running.stop().await;
}

#[tokio::test]
async fn a_handler_pauses_its_own_tenant_for_a_time() {
    const PAUSE: Duration = Duration::from_millis(700);
    let (rig, seen) = (Rig::new().await, Seen::new());
    let handler = {
        let seen = seen.clone();
        move |Task(number), ctx: Context| {
            let is_throttled = number == 0 && seen.len() == 0;
            seen.add((Instant::now(), number, ctx.attempt()));
            async move {
                if is_throttled {
                    ctx.pause_tenant(PAUSE).await?;
                    return Err(JobError::snooze(Duration::ZERO));
                }
                Ok(())
            }
        }
    };
    rig.add_for("acme", 0..3).await;
    rig.add_for("other", 1000..1003).await;
    drain(rig.worker(&handler).concurrency(1)).await;

    let runs = seen.in_order();
    let order: Vec<_> = runs.iter().map(|&(_, number, attempt)| (number, attempt)).collect();
    assert_eq!(order, [0, 1000, 1001, 1002, 0, 1, 2].map(|number| (number, 1)));
    assert!(runs[4].0 - runs[0].0 >= PAUSE);
}

#[tokio::test]
async fn a_job_with_no_tenant_cannot_pause_one() {
    let (rig, errors) = (Rig::new().await, Seen::new());
    let handler = {
        let errors = errors.clone();
        move |_: Task, ctx: Context| {
            let errors = errors.clone();
            async move {
                let error = ctx.pause_tenant(HOUR).await.unwrap_err();
                errors.add(
                    error.kind() == ErrorKind::InvalidInput
                        && error.to_string().contains("no tenant"),
                );
                Ok(())
            }
        }
    };
    rig.add(0..1).await;
    drain(rig.worker(&handler)).await;
    assert_eq!(errors.in_order(), [true]);
}

#[tokio::test]
async fn more_pauses_than_one_call_looks_at_can_end_together() {
    const TENANTS: u32 = 450;
    let (rig, seen) = (Rig::new().await, Seen::new());
    let names = || (0..TENANTS).map(|number| format!("shop {number}"));
    rig.add_all(tasks(0..TENANTS).zip(names()).map(|(job, name)| job.tenant(name))).await;
    rig.client.pause(QUEUE, GROUP).await.unwrap();
    let filer = rig.start(&seen).await;
    rig.files(TENANTS).await;
    filer.stop().await;
    for name in names() {
        rig.tenant(&name).pause().duration(Duration::from_millis(20)).await.unwrap();
    }
    rig.pauses_end().await;

    rig.client.resume(QUEUE, GROUP).await.unwrap();
    let running = Running::start(rig.worker(&seen).concurrency(1000)).await;
    seen.reaches(TENANTS as usize).await;
    rig.forgets_all_keys().await;
    running.stop().await;
}

#[tokio::test]
async fn a_pause_or_a_rate_that_has_run_out_is_not_forgotten_by_a_call_that_only_reads_it() {
    let limits = Limits::new().per_key_rate(1, Duration::from_millis(300));
    let (rig, seen, acme) = (Rig::with(limits).await, Seen::new(), "acme");
    rig.client.create_group(QUEUE, "audit").await.unwrap();
    rig.tenant(acme).pause().await.unwrap();
    rig.add_for(acme, 0..1).await;
    rig.add_keyed("door", 1..5).await;
    let first = rig.start(&seen).await;
    seen.reaches(1).await;
    first.stop().await;
    rig.tenant(acme).resume().await.unwrap();
    rig.tenant(acme).pause().duration(Duration::from_millis(300)).await.unwrap();
    rig.pauses_end().await;

    // That lists every job of the former primary group.
    rig.client.set_primary_group(QUEUE, "audit").await.unwrap();
    let running = rig.start(&seen).await;
    seen.reaches(5).await;
    running.stop().await;
}
