//! Who is next. With one slot, jobs start in the order in which Redis chose them.

use rillwork::{Context, Job, Limits, NewJob, Priority, TenantLimits, Worker};
use serde::{Deserialize, Serialize};
use testbed::Cluster;

use super::{by_thousand, jobs_of};
use crate::{
    flow::{
        probe::Probe,
        rig::{HOUR, Rig, one_per_key, over_keys},
    },
    support::{GROUP, QUEUE, Running, Seen, Task, drain, server_and_client, worker},
};

async fn order_of_starts(rig: &Rig) -> Vec<u32> {
    let seen = Seen::new();
    drain(rig.worker(&seen).concurrency(1)).await;
    seen.in_order()
}

#[tokio::test]
async fn tenants_take_turns_with_no_set_up_and_jobs_with_none_count_as_one() {
    let (server, client) = server_and_client().await;
    let rig = Rig { server, client };
    rig.add(0..100).await;
    rig.add_all(over_keys(50, 1000..1200).map(|job| job.tenant("large"))).await;
    rig.add_for("small", 2000..2010).await;

    let order = order_of_starts(&rig).await;
    assert_eq!(by_thousand(&order), [100, 200, 10]);
    let early = by_thousand::<3>(&order[..30]);
    assert!(early.iter().all(|starts| (9..=11).contains(starts)), "{order:?}");
    assert!(order.iter().filter(|&&number| number < 1000).is_sorted(), "{order:?}");
    rig.forgets_all_keys().await;
}

#[tokio::test]
async fn a_weight_is_a_tenants_share_of_the_starts() {
    let rig = Rig::new().await;
    for (thousand, (name, weight)) in (0..).zip([("free", 1), ("paid", 3), ("best", 6)]) {
        rig.tenant(name).set_limits(TenantLimits::new().weight(weight)).await.unwrap();
        rig.add_for(name, 1000 * thousand..1000 * thousand + 150).await;
    }
    let order = order_of_starts(&rig).await;
    assert_eq!(by_thousand(&order[20..220]), [20, 60, 120], "{order:?}");
}

#[tokio::test]
async fn the_keys_of_a_tenant_take_turns_and_lie_within_it() {
    let (rig, probe) = (Rig::with(one_per_key()).await, Probe::holding());
    rig.add_all(jobs_of("acme", 0..50).map(|job| job.key("door"))).await;
    rig.add_all(jobs_of("acme", 1000..1005).map(|job| job.key("till"))).await;
    assert_eq!(order_of_starts(&rig).await[..6], [0, 1000, 1, 1001, 2, 1002]);

    // Joined without care, the first two would be one.
    for (tenant, key) in [("a", "bc"), ("ab", "c"), ("{a}", "bc"), ("a\0é", "bc")] {
        rig.add_all(jobs_of(tenant, 0..3).map(|job| job.key(key))).await;
    }
    rig.add_keyed("bc", 0..3).await;
    let running = rig.start(&probe).await;
    probe.stops_at(&rig, 5).await;
    probe.release_all();
    running.stop().await;
}

#[tokio::test]
async fn a_priority_lies_within_its_tenant() {
    let rig = Rig::with(Limits::new().strict_priority(HOUR)).await;
    rig.add_all(jobs_of("pushy", 0..40).map(|job| job.priority(Priority::High))).await;
    rig.add_all(jobs_of("calm", 1100..1105).map(|job| job.key("later").priority(Priority::Low)))
        .await;
    rig.add_all(jobs_of("calm", 1000..1005).map(|job| job.key("sooner"))).await;

    let order = order_of_starts(&rig).await;
    assert_eq!(by_thousand(&order[..22]), [12, 10], "{order:?}");
    assert!(order.iter().filter(|&&number| number >= 1000).is_sorted(), "{order:?}");
}

#[tokio::test]
async fn a_new_tenant_has_the_next_slot_though_a_backlog_came_while_none_was_free() {
    const BACKLOG: u32 = 20_000;
    // Over many tenants, and over many keys of one.
    for tenants in [4000, 1] {
        let (rig, probe) = (Rig::new().await, Probe::holding());
        let running = Running::start(rig.worker(&probe).concurrency(1)).await;
        rig.add_for("first", 0..1).await;
        probe.started.reaches(1).await;
        let job = |number| {
            NewJob::new(Task(1)).tenant(format!("{}", number % tenants)).key(format!("{number}"))
        };
        rig.add_all((0..BACKLOG).map(job)).await;
        rig.files(BACKLOG).await;
        probe.release(41);
        probe.started.reaches(42).await;

        rig.add_for("new", 2..3).await;
        probe.release(1);
        probe.started.reaches(43).await;
        assert_eq!(probe.started.in_order()[42], 2, "among {tenants}");
        probe.release_all();
        running.stop().await;
    }
}

#[tokio::test]
async fn tenants_that_keep_coming_new_starve_no_other() {
    let (rig, seen) = (Rig::new().await, Seen::new());
    let handler = {
        let seen = seen.clone();
        move |Task(number), ctx: Context| {
            seen.add(number);
            async move {
                if (1000..1060).contains(&number) {
                    ctx.client().enqueue(Task(number + 1)).tenant(format!("{number}")).await?;
                }
                Ok(())
            }
        }
    };
    rig.add_for("old", 0..20).await;
    rig.add_for("new", 1000..1001).await;
    drain(rig.worker(&handler).concurrency(1)).await;
    assert_eq!(by_thousand(&seen.in_order()[..42]), [20, 22], "{seen:?}");
}

#[tokio::test]
async fn a_delayed_job_a_follow_up_and_a_later_group_have_their_tenants_turns() {
    #[derive(Serialize, Deserialize, Job)]
    #[job(kind = "parent")]
    struct Parent;

    let rig = Rig::new().await;
    rig.add(0..50).await;
    let follow = async |_: Parent, ctx: Context| {
        ctx.follow_up(NewJob::new(Task(1000)).tenant("follower")).await?;
        Ok(())
    };
    rig.client.enqueue(Parent).await.unwrap();
    drain(worker(&rig.client).register(follow)).await;
    let delayed = rig.client.enqueue(Task(1001)).tenant("late").delay(HOUR).await.unwrap();
    assert!(rig.client.delayed(QUEUE).run_now(delayed.id()).await.unwrap());

    for group in ["later", GROUP] {
        let seen = Seen::new();
        drain(Worker::new(group).client(rig.client.clone()).concurrency(1).register(seen.clone()))
            .await;
        assert_eq!(by_thousand(&seen.in_order()[..5]), [3, 2], "{seen:?}");
    }
}

#[tokio::test]
async fn on_a_cluster_a_tenant_has_one_shard_with_its_limits_and_its_pause() {
    #[derive(Serialize, Deserialize, Job)]
    #[job(kind = "task", shards = 4, tenant = "shop {shop}", key = "{number}")]
    struct Hook {
        shop: u32,
        number: u32,
    }

    let (cluster, seen) = (Cluster::start(), Seen::new());
    let client = rillwork::Client::connect(cluster.url()).await.unwrap();
    let jobs = client
        .enqueue_all((0..120).map(|number| Hook { shop: number % 12, number }))
        .await
        .unwrap();
    assert!(jobs.iter().zip(&jobs[12..]).all(|(job, next)| job.shard() == next.shard()));
    assert!((0..4).all(|shard| jobs.iter().any(|job| job.shard() == shard)));
    let tenant = |shop: u32| client.tenant(QUEUE, GROUP, &format!("shop {shop}"));
    for shop in 0..6 {
        tenant(shop).pause().await.unwrap();
    }
    tenant(6).set_limits(TenantLimits::new().rate(1, HOUR)).await.unwrap();

    let note = {
        let seen = seen.clone();
        move |hook: Hook, ctx: Context| {
            seen.add((hook.shop, ctx.tenant().unwrap().to_owned()));
            async { Ok(()) }
        }
    };
    let limits = one_per_key().per_tenant_concurrency(2);
    let running = Running::start(worker(&client).limits(QUEUE, limits).register(note)).await;
    crate::support::counts_become(&client, QUEUE, GROUP, [69, 0, 0, 0]).await;
    assert!(
        seen.in_order().iter().all(|(shop, name)| *shop >= 6 && *name == format!("shop {shop}"))
    );
    let listed = client.tenants(QUEUE, GROUP).await.unwrap();
    let waiting: Vec<_> = listed.by_backlog().iter().map(rillwork::TenantStats::waiting).collect();
    assert_eq!(waiting, [10, 10, 10, 10, 10, 10, 9]);

    for shop in 0..7 {
        tenant(shop).resume().await.unwrap();
        tenant(shop).clear_limits().await.unwrap();
    }
    seen.reaches(120).await;
    running.stop().await;
}
