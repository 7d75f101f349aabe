//! The count of jobs that more workers could start. Consumers that take all they can say whether it is right.

use std::time::Duration;

use rillwork::{Consumer, Context, Job, Limits, NewJob, Priority, Pulled, Schedule, TenantLimits};
use serde::{Deserialize, Serialize};
use testbed::{Proxy, eventually};

use super::rig::{HOUR, LEASE, Rig, crash, one_per_key, over_keys, tasks};
use crate::{
    stored::formats::begin_in_format_1,
    support::{GROUP, QUEUE, Running, Seen, Task, server_and_client, worker},
};

const SOON: Duration = Duration::from_millis(700);

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "other")]
struct Other;

impl Rig {
    async fn startable(&self) -> u64 {
        self.client.stats(QUEUE, GROUP).await.unwrap().startable()
    }

    async fn startable_becomes(&self, wanted: u64) {
        eventually(&format!("{wanted} could start"), async || self.startable().await == wanted)
            .await;
    }

    async fn consumer(&self) -> Consumer<Task> {
        worker(&self.client).pull().await.unwrap()
    }

    /// Has a worker file the jobs, start none, and leave.
    async fn file_unstarted(&self, jobs: u32) {
        self.client.pause(QUEUE, GROUP).await.unwrap();
        let running = self.start(&Seen::new()).await;
        self.files(jobs).await;
        running.stop().await;
        self.client.resume(QUEUE, GROUP).await.unwrap();
    }

    /// Takes jobs one by one, and checks that the count falls with each until none can start.
    async fn counts_down(&self, consumer: &Consumer<Task>, from: u64) -> Vec<Pulled<Task>> {
        let mut held = Vec::new();
        for left in (1..=from).rev() {
            assert_eq!(self.startable().await, left);
            held.push(consumer.next(testbed::DEADLINE).await.unwrap().expect("a job could start"));
        }
        assert!(consumer.try_next().await.unwrap().is_none(), "more than {from} could start");
        assert_eq!(self.startable().await, 0);
        held
    }
}

fn of_tenants(tenants: u32, each: u32) -> impl Iterator<Item = NewJob> {
    (0..tenants)
        .flat_map(move |tenant| tasks(0..each).map(move |job| job.tenant(tenant.to_string())))
}

#[tokio::test]
async fn a_groups_limits_leave_what_admission_then_starts() {
    let hourly = Limits::new().rate(1, HOUR);
    for (limits, startable) in [
        (Limits::new(), 9),
        (Limits::new().concurrency(4), 4),
        (hourly, 1),
        (hourly.burst(5), 5),
        (hourly.burst(5).also_rate(3, 24 * HOUR), 3),
    ] {
        let rig = Rig::with(limits).await;
        rig.add(0..9).await;
        rig.counts_down(&rig.consumer().await, startable).await;
    }
}

#[tokio::test]
async fn the_limits_of_tenants_and_keys_leave_what_admission_then_starts() {
    let by_tenant = Limits::new().per_tenant_concurrency(5);
    for (limits, startable) in [
        (Limits::new(), 48),
        (by_tenant, 3 * 5 + 12),
        (Limits::new().per_tenant_rate(1, HOUR), 3 + 12),
        (one_per_key(), 4 * (2 + 4)),
        (Limits::new().per_key_concurrency(3), 4 * (6 + 4)),
        (Limits::new().per_key_rate(1, HOUR), 4 * (2 + 4)),
        (by_tenant.per_key_concurrency(1), 3 * 5 + 6),
        (by_tenant.concurrency(7), 7),
    ] {
        let rig = Rig::with(limits).await;
        // Three tenants and nobody each have four jobs under each of two keys, and four with none.
        for tenant in [Some("a"), Some("b"), Some("c"), None] {
            let urgent = tasks(0..4).map(|job| job.key("urgent").priority(Priority::High));
            let jobs = over_keys(1, 0..4).chain(urgent).chain(tasks(0..4));
            rig.add_all(jobs.map(|job| tenant.into_iter().fold(job, NewJob::tenant))).await;
        }
        rig.file_unstarted(48).await;
        rig.counts_down(&rig.consumer().await, startable).await;
    }
}

#[tokio::test]
async fn a_tenants_own_pause_and_limits_count_and_a_pause_ends_with_no_worker() {
    let rig = Rig::new().await;
    let tenant = |name| rig.client.tenant(QUEUE, GROUP, name);
    rig.add_all(of_tenants(3, 5)).await;
    rig.file_unstarted(15).await;
    tenant("0").pause().await.unwrap();
    tenant("1").set_limits(TenantLimits::new().concurrency(2)).await.unwrap();
    tenant("2").pause().await.unwrap();
    assert_eq!(rig.startable().await, 2);

    tenant("2").resume().await.unwrap();
    tenant("2").pause().duration(SOON).await.unwrap();
    rig.startable_becomes(7).await;
    rig.counts_down(&rig.consumer().await, 7).await;
}

#[tokio::test]
async fn one_tenant_is_found_among_many_that_are_held_back_at_a_bounded_cost() {
    let rig = Rig::with(Limits::new().per_tenant_rate(1, HOUR)).await;
    rig.add_all(of_tenants(2000, 2)).await;
    rig.file_unstarted(4000).await;
    rig.server.reset_stats();
    assert_eq!(rig.startable().await, 2000);
    assert!(rig.server.total_calls() < 300, "{:?}", rig.server.command_calls());

    let running = rig.start(&Seen::new()).await;
    rig.counts_become([2000, 0, 0, 0]).await;
    running.stop().await;
    assert_eq!(rig.startable().await, 0);
    rig.add_all(tasks(0..3).map(|job| job.tenant("new"))).await;
    rig.file_unstarted(2003).await;
    assert_eq!(rig.startable().await, 1);
}

#[tokio::test]
async fn jobs_behind_a_key_count_once_its_rate_or_its_limit_allows_in_both_formats() {
    for is_format_1 in [true, false] {
        let (server, client) = server_and_client().await;
        if is_format_1 {
            begin_in_format_1(&server, QUEUE);
        }
        client.create_group(QUEUE, GROUP).await.unwrap();
        let rig = Rig { server, client };
        let run_what_can = async |period| {
            rig.limits().set_override(Limits::new().per_key_rate(1, period)).await.unwrap();
            let consumer = rig.consumer().await;
            consumer.next(testbed::DEADLINE).await.unwrap().unwrap().ack().await.unwrap();
            assert!(consumer.try_next().await.unwrap().is_none());
            consumer.close().await.unwrap();
        };
        rig.add_keyed("a", 0..5).await;
        run_what_can(3 * SOON).await;
        assert_eq!(rig.startable().await, 0);
        rig.startable_becomes(1).await;

        run_what_can(HOUR).await;
        assert_eq!(rig.startable().await, 0);
        rig.limits().set_override(Limits::new()).await.unwrap();
        assert!(rig.startable().await > 0);
    }
}

#[tokio::test]
async fn delays_retries_and_sleeps_count_once_they_are_due_unless_the_group_is_paused() {
    let rig = Rig::new().await;
    let handler = async |Task(number), ctx: Context| match number {
        0 => Err(rillwork::JobError::snooze(3 * SOON)),
        1 => ctx.sleep("nap", 3 * SOON).await,
        _ => ctx.signal("never").await,
    };
    let running = Running::start(worker(&rig.client).register(handler)).await;
    rig.add(0..3).await;
    rig.counts_become([0, 0, 1, 0]).await;
    running.stop().await;
    rig.add_all([3 * SOON, HOUR].map(|delay| NewJob::new(Task(3)).delay(delay))).await;
    assert_eq!(rig.startable().await, 0);
    rig.startable_becomes(3).await;
    rig.client.pause(QUEUE, GROUP).await.unwrap();
    assert_eq!(rig.startable().await, 0);
}

#[tokio::test]
async fn the_jobs_of_a_dead_worker_count_though_they_fill_the_limit() {
    for has_peer in [false, true] {
        let rig = Rig::with(Limits::new().concurrency(2)).await;
        let hang = async |_: Task, ctx: Context| {
            ctx.cancelled().await;
            Ok(())
        };
        rig.add(0..5).await;
        let proxy = Proxy::start(rig.server.port());
        let proxied = worker(&rillwork::Client::connect(proxy.url()).await.unwrap());
        let proxied = proxied.lease(LEASE).shutdown_timeout(Duration::ZERO);
        let running = Running::start(proxied.register(hang)).await;
        rig.counts_become([3, 2, 0, 0]).await;
        assert_eq!(rig.startable().await, 0);
        // With so long a lease it takes nothing over for seconds.
        let _peer = if has_peer {
            Some(worker(&rig.client).lease(HOUR).pull::<Task>().await.unwrap())
        } else {
            None
        };
        crash(proxy, running);
        rig.startable_becomes(2).await;
    }
}

#[tokio::test]
async fn a_due_tick_counts_even_in_a_paused_group() {
    let rig = Rig::new().await;
    rig.client.pause(QUEUE, GROUP).await.unwrap();
    for (name, interval) in [("soon", SOON), ("off", SOON), ("late", 1000 * HOUR)] {
        rig.client.set_schedule(Schedule::every(name, interval, Task(0))).await.unwrap();
    }
    rig.startable_becomes(2).await;
    rig.client.schedules(QUEUE).pause("off").await.unwrap();
    assert_eq!(rig.startable().await, 1);
}

#[tokio::test]
async fn a_check_of_children_and_an_outbox_count_until_a_worker_has_seen_to_them() {
    let rig = Rig::new().await;
    let parent = async |_: Task, ctx: Context| ctx.call("child", Other).await;
    let start = async || Running::start(worker(&rig.client).register(parent)).await;
    let running = start().await;
    rig.add(0..1).await;
    eventually("the child waits", async || {
        rig.client.stats("other", GROUP).await.is_ok_and(|stats| stats.waiting() == 1)
    })
    .await;
    running.stop().await;
    assert_eq!(rig.startable().await, 0);
    rig.startable_becomes(1).await;
    let running = start().await;
    rig.startable_becomes(0).await;
    running.stop().await;

    // A row for another queue, as a worker leaves it that dies before it has carried it there.
    let proxy = Proxy::start(rig.server.port());
    let relay = proxy.fail_on(testbed::Fault::Hold, |request| {
        request.is("EVALSHA")
            && request.args().contains(&b"rill:{other}:".as_slice())
            && request.args().contains(&b"rill:{task}:".as_slice())
    });
    let proxied = worker(&rillwork::Client::connect(proxy.url()).await.unwrap());
    let running = Running::start(proxied.shutdown_timeout(Duration::ZERO).register(parent)).await;
    rig.add(1..2).await;
    eventually("the row is on its way", async || relay.fired()).await;
    rig.counts_become([0; 4]).await;
    crash(proxy, running);
    assert_eq!(rig.startable().await, 1);
}
