//! What is said of a tenant, before and after its jobs are filed.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rillwork::{Client, NewJob, TenantLimits};

use crate::{
    flow::{
        probe::Probe,
        rig::{HOUR, Rig},
    },
    support::{GROUP, QUEUE, Running, Task, server_and_client},
};

async fn listing(client: &Client) -> Vec<(String, u64, u64)> {
    let tenants = client.tenants(QUEUE, GROUP).await.unwrap();
    assert!(tenants.is_exact());
    let all = tenants.by_backlog().iter();
    all.map(|tenant| (tenant.name().to_owned(), tenant.waiting(), tenant.running())).collect()
}

#[tokio::test]
async fn tenants_are_listed_by_backlog_with_no_group_with_no_worker_and_with_one() {
    let ((server, client), probe) = (server_and_client().await, Probe::holding());
    let rig = Rig { server, client };
    rig.add_for("small", 0..3).await;
    rig.add(0..7).await;
    rig.add_for("large", 0..2500).await;
    rig.client.enqueue(Task(0)).tenant("small").await.unwrap().cancel().await.unwrap();
    rig.client.enqueue(Task(0)).tenant("small").delay(HOUR).await.unwrap();
    let unread = [("large".to_owned(), 2500, 0), ("small".to_owned(), 3, 0)];
    assert_eq!(listing(&rig.client).await, unread);
    rig.client.create_group(QUEUE, GROUP).await.unwrap();
    assert_eq!(listing(&rig.client).await, unread);
    assert_eq!(rig.tenant("large").stats().await.unwrap().waiting(), 2500);
    assert!(!rig.server.keys().iter().any(|key| key.contains(":turns")), "looking has filed jobs");

    let own =
        TenantLimits::new().concurrency(2).rate(5000, HOUR / 3600).also_rate(7, HOUR).weight(4);
    for name in ["small", "large", "idle"] {
        rig.tenant(name).set_limits(own).await.unwrap();
    }
    let running = rig.start(&probe).await;
    rig.tenant_counts_become("large", [2498, 2]).await;
    rig.tenant_counts_become("small", [1, 2]).await;
    let filed = [("large", 2498, 2), ("small", 1, 2), ("idle", 0, 0)];
    assert_eq!(listing(&rig.client).await, filed.map(|(name, a, b)| (name.to_owned(), a, b)));
    assert_eq!(rig.tenant("idle").stats().await.unwrap().limits(), own);
    let unknown = rig.tenant("unknown").stats().await.unwrap();
    assert_eq!((unknown.name(), unknown.waiting(), unknown.oldest_waiting()), ("unknown", 0, None));
    probe.release_all();
    running.stop().await;
}

#[tokio::test]
async fn a_listing_has_more_tenants_than_a_page_and_says_when_it_has_not_read_all() {
    const JOBS: u32 = 24_000;
    let rig = Rig::new().await;
    rig.client.pause(QUEUE, GROUP).await.unwrap();
    rig.add_all((0..JOBS).map(|number| NewJob::new(Task(0)).tenant(format!("{}", number % 3000))))
        .await;
    let unread = rig.client.tenants(QUEUE, GROUP).await.unwrap();
    assert!(!unread.is_exact() && !unread.by_backlog()[0].waiting_is_exact());
    let one = rig.tenant("7").stats().await.unwrap();
    assert_eq!((one.waiting(), one.waiting_is_exact()), (8, true));

    let running = rig.start(&Probe::instant()).await;
    rig.files(JOBS).await;
    let all = listing(&rig.client).await;
    assert!(all.len() == 3000 && all.iter().all(|(_, waiting, _)| *waiting == 8), "{all:?}");
    running.stop().await;
}

#[tokio::test]
async fn the_oldest_age_is_never_too_low_and_follows_the_backlog_closely() {
    const JOBS: u32 = 200;
    const APART: Duration = Duration::from_secs(60);
    let (rig, probe) = (Rig::new().await, Probe::holding());
    // The same jobs again, as if one had come each minute.
    rig.add_for("acme", 0..JOBS).await;
    let stream = "rill:{task}:stream";
    let entries: Vec<(String, (String, Vec<u8>))> = rig.server.query(&["XRANGE", stream, "-", "+"]);
    rig.server.run(&["DEL", stream]);
    let first = SystemTime::now() - APART * JOBS;
    for (number, (_, (_, job))) in (0..).zip(&entries) {
        let id =
            (first + APART * number).duration_since(UNIX_EPOCH).unwrap().as_millis().to_string();
        rig.server.run(&[b"XADD", stream.as_bytes(), id.as_bytes(), b"job", job]);
    }
    let running = Running::start(rig.worker(&probe).concurrency(1)).await;

    for started in (1..JOBS).step_by(9) {
        rig.tenant_counts_become("acme", [(JOBS - started).into(), 1]).await;
        let least =
            (first + APART * started).elapsed().unwrap().saturating_sub(Duration::from_millis(2));
        let of_group = rig.client.stats(QUEUE, GROUP).await.unwrap().oldest_waiting();
        for age in [rig.tenant("acme").stats().await.unwrap().oldest_waiting(), of_group] {
            assert!(
                (least..least + APART * JOBS / 16).contains(&age.unwrap()),
                "{age:?} for {least:?}"
            );
        }
        probe.release(9);
    }
    probe.release_all();
    running.stop().await;
}
