//! Listing and steering tenants, and their gauges.

use std::time::Duration;

use rillwork::{NewJob, TenantLimits};
use rillwork_web::Dashboard;

use crate::support::{GROUP, MARKUP, QUEUE, Site, task};

const ACME: &str = "/tenant?queue=task@crew&tenant=acme";

async fn add(site: &Site, tenant: &str, jobs: usize) {
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    site.client.enqueue_all((0..jobs).map(|_| NewJob::new(task("")).tenant(tenant))).await.unwrap();
}

#[tokio::test]
async fn tenants_are_listed_by_backlog_and_their_names_stay_text() {
    let site = Site::start().await;
    add(&site, "small", 2).await;
    add(&site, MARKUP, 1500).await;
    let page = site.get("/tenants").await;
    page.says(&["task", "crew", MARKUP, "Active", "1,500", "small", "Active", "2"]);
    assert!(!page.body.contains("<script>alert"));

    let one = site.get(&page.links(MARKUP)[0]).await;
    site.submit(&one).await.says(&["Paused the tenant", MARKUP, "Paused", "Resume"]);
    assert!(site.client.tenant(QUEUE, GROUP, MARKUP).stats().await.unwrap().is_paused());
    site.get("/tenants").await.says(&[MARKUP, "Paused", "small", "Active"]);
    site.submit(&site.get(&page.links(MARKUP)[0]).await)
        .await
        .says(&["Resumed the tenant", "Active"]);
}

#[tokio::test]
async fn a_form_replaces_a_tenants_limits_and_a_bad_one_changes_nothing() {
    let site = Site::start().await;
    add(&site, "other", 1).await;
    let (save, acme) = (format!("{ACME}&do=limit"), site.client.tenant(QUEUE, GROUP, "acme"));
    let fields = [
        ("rate", " 5 "),
        ("seconds", "0.5"),
        ("rate2", "90"),
        ("seconds2", "60"),
        ("concurrency", ""),
        ("weight", "3"),
    ];
    site.follow(&site.post(&save, &fields).await).await.says(&[
        "Saved",
        "5 per 500ms, 90 per 1m",
        "its own",
    ]);
    let saved = TenantLimits::new()
        .rate(5, Duration::from_millis(500))
        .also_rate(90, Duration::from_secs(60))
        .weight(3);
    assert_eq!(acme.stats().await.unwrap().limits(), saved);

    for (fields, words) in [
        ([("weight", "0"), ("rate", "")], "1 to 1000"),
        ([("rate", "5"), ("seconds", "-1")], "number of seconds"),
        ([("rate", "many"), ("seconds", "1")], "`rate` is not valid"),
    ] {
        let answer = site.post(&save, &fields).await;
        assert_eq!(answer.says(&[words]).status, 400);
    }
    assert_eq!(acme.stats().await.unwrap().limits(), saved);
    site.follow(&site.post(&save, &[("seconds", "1")]).await).await.lacks("(its own)");
}

#[tokio::test]
async fn a_read_only_dashboard_shows_a_tenant_and_cannot_change_it() {
    let site = Site::with(|dashboard: Dashboard| dashboard.read_only(true).router()).await;
    add(&site, "acme", 3).await;
    assert!(
        !site.get(ACME).await.says(&["acme", "Waiting", "3"]).body.contains(r#"method="post""#)
    );
    assert_eq!(site.post(&format!("{ACME}&do=pause"), &[]).await.status, 403);
    assert!(!site.client.tenant(QUEUE, GROUP, "acme").stats().await.unwrap().is_paused());
}

#[tokio::test]
async fn the_gauges_name_only_the_ten_fullest_tenants() {
    let site = Site::start().await;
    for number in 1..=40 {
        add(&site, &format!("shop \"{number}\""), number).await;
    }
    site.client.tenant(QUEUE, GROUP, "shop \"3\"").pause().await.unwrap();
    let gauges = site.get("/metrics").await.body;
    let has =
        |line: &str| assert!(gauges.lines().any(|found| found == line), "no {line} in {gauges}");
    has(r#"rillwork_tenants{queue="task",group="crew"} 40"#);
    has(r#"rillwork_paused_tenants{queue="task",group="crew"} 1"#);
    has(r#"rillwork_paused_tenants_waiting_jobs{queue="task",group="crew"} 3"#);
    has(r#"rillwork_tenant_waiting_jobs{queue="task",group="crew",tenant="shop \"31\""} 31"#);
    assert_eq!(gauges.lines().filter(|line| line.contains("tenant=")).count(), 30);
}
