//! Listing and steering tenants.

use std::time::Duration;

use rillwork::{Context, JobError, JobResult, Limits};
use serde_json::{Value, json};
use testbed::eventually;

use crate::support::{
    GROUP, Mail, PROBLEMS, QUEUE, Site, USAGE, assert_has, column, drain, start, succeed,
};

#[tokio::test]
async fn tenants_are_listed_by_backlog_and_their_names_stay_text() {
    let site = Site::new().await;
    site.run("tenants").ok().prints("No tenant has jobs or settings.");
    let lines = [r#"{"shop": 7}"#, r#"{"shop": "a\u001b[2Jb"}"#, r#"{"shop": 7}"#];
    site.feed("enqueue mail --tenant-field shop", lines.join("\n")).ok();
    site.feed("enqueue mail --tenant-field shop", r#"{"shop": "7 "}"#).fails(USAGE, "white space");
    let job = site.json("enqueue mail 1 --tenant ␣7␣");
    site.run(&format!("job {}", job["handle"].as_str().unwrap())).ok().prints("Tenant");

    let listed = site.json("tenants");
    assert_eq!(column(&listed, "tenant"), json!(["7", "a\u{1b}[2Jb"]));
    assert_eq!(column(&listed, "waiting"), json!([3, 1]));
    assert!(!site.run("tenants list mail").ok().stdout.contains('\u{1b}'));
    assert_eq!(column(&site.json("tenants list -n 1"), "tenant"), json!(["7"]));
}

#[tokio::test]
async fn a_tenants_limits_are_changed_one_by_one() {
    let site = Site::new().await;
    let rate = |count: u32, seconds: u32| json!({ "count": count, "period_ms": seconds * 1000 });
    site.run("tenants set mail acme --rate 5/s --also-rate 100/min --also-rate 900/h")
        .ok()
        .prints("5/s, 100/m, 900/h");
    let set = site.json("tenants set mail acme --weight 3 --concurrency 2");
    let rates = json!([rate(100, 60), rate(900, 3600)]);
    assert_has(
        &set,
        &json!({ "rate": rate(5, 1), "also_rates": rates, "concurrency": 2, "weight": 3 }),
    );
    let stats = site.client.tenant(QUEUE, GROUP, "acme").stats().await.unwrap();
    assert_eq!(stats.limits().get_rate(), Some((5, Duration::from_secs(1))));

    assert_has(
        &site.json("tenants set mail acme --rate none"),
        &json!({ "also_rates": [], "weight": 3 }),
    );
    site.run("tenants set mail acme --also-rate 1/h").fails(USAGE, "adds to a `rate`");
    site.run("tenants set mail acme --rate 1/s --also-rate 1/h --also-rate none")
        .fails(USAGE, "not both");
    site.run("tenants set mail acme --weight 1001").fails(USAGE, "1 to 1000");
    assert_has(&site.json("tenants reset mail acme"), &json!({ "weight": null }));
    assert_eq!(site.json("tenants"), json!([]));
}

#[tokio::test]
async fn the_groups_limits_for_tenants_are_kept_through_other_changes() {
    let site = Site::new().await;
    site.run("limits set mail --per-tenant-rate 5/s --also-per-tenant-rate 60/min --per-tenant-concurrency 2").ok();
    site.run("limits set mail --rate 100/s --also-rate 2000/min").ok();
    site.run("limits set mail --concurrency 9").ok().prints("100/s, 2000/m").prints("5/s, 60/m");
    let (second, minute) = (Duration::from_secs(1), Duration::from_secs(60));
    let limits = Limits::new().rate(100, second).also_rate(2000, minute).concurrency(9);
    let limits = limits
        .per_tenant_rate(5, second)
        .also_per_tenant_rate(60, minute)
        .per_tenant_concurrency(2);
    assert_eq!(site.client.limits(QUEUE, GROUP).get().await.unwrap(), limits);
}

#[tokio::test]
async fn a_paused_tenant_waits_and_the_doctor_says_why() {
    let site = Site::new().await;
    site.run("tenants pause mail acme --for 1h").ok().prints("paused for");
    assert_has(
        &site.json("tenants pause mail acme"),
        &json!({ "paused": true, "resumes_in_ms": null }),
    );
    site.run("enqueue mail 1 --tenant acme").ok();
    site.run("enqueue mail 2 --tenant other").ok();
    let _worker = start(site.worker().register(succeed)).await;
    site.counts_become([1, 0, 0, 0]).await;
    eventually("the doctor finds the pause", async || {
        let ran = site.run("doctor mail");
        ran.code == Some(PROBLEMS) && ran.stdout.contains("rillwork tenants resume mail")
    })
    .await;

    assert_has(&site.json("tenants resume mail acme"), &json!({ "paused": false }));
    site.counts_become([0; 4]).await;
    assert_has(&site.json("tenants show mail acme"), &json!({ "tenant": "acme", "waiting": 0 }));
}

#[tokio::test]
async fn an_exported_letter_comes_back_with_its_tenant() {
    let site = Site::new().await;
    site.client.enqueue(Mail(Value::Null)).tenant("acme").await.unwrap();
    let fail = async |_: Mail, _: Context| -> JobResult { Err(JobError::permanent("no")) };
    drain(site.worker().register(fail)).await;
    site.feed("enqueue mail --exported", &site.run("dead export mail").ok().stdout).ok();
    assert_eq!(column(&site.json("tenants"), "tenant"), json!(["acme"]));
}
