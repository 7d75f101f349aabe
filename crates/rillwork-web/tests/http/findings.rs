//! What `rillwork doctor` finds shows wherever the queue is listed.

use std::time::Duration;

use rillwork::{Context, Limits, NewJob, Schedule};

use crate::support::{GROUP, MARKUP, QUEUE, Site, Task, task};

fn serve(site: &Site, limits: Limits) {
    let worker = site.worker().limits(QUEUE, limits).register(async |_: Task, _: Context| Ok(()));
    tokio::spawn(worker.run_until(std::future::pending::<()>()));
}

/// `status` is the group's whole status, and `details` are on its own page.
async fn comes_to_find(site: &Site, status: &str, details: &[&str]) {
    site.comes_to_say("/", &format!("task crew {status} ")).await;
    let page = site.get("/queue?queue=task@crew").await;
    page.says(&[&format!("Group crew {status}"), "Findings"]).says(details);
    assert!(!site.get("/").await.body.contains("badge good") && !page.body.contains("<script>"));
}

#[tokio::test]
async fn a_healthy_group_has_none() {
    let site = Site::start().await;
    serve(&site, Limits::new());
    site.comes_to_say("/", "task crew 1 worker 0 ").await;
    assert!(site.get("/").await.body.contains("badge good"));
}

#[tokio::test]
async fn a_limited_and_full_queue() {
    let site = Site::start().await;
    site.client.enqueue_all((0..5).map(|_| task(""))).await.unwrap();
    site.client.set_max_backlog(QUEUE, 3).await.unwrap();
    serve(&site, Limits::new().rate(1, Duration::from_secs(3600)));
    comes_to_find(&site, "1 worker Limited Queue full", &["--rate 1/h", "at its cap of 3 jobs"])
        .await;
}

#[tokio::test]
async fn a_kind_that_no_worker_handles() {
    let site = Site::start().await;
    site.client.enqueue_all([NewJob::json(QUEUE, "tusk", "1").unwrap()]).await.unwrap();
    serve(&site, Limits::new());
    comes_to_find(&site, "1 worker Unknown kind", &["No worker handles", "tusk"]).await;
}

#[tokio::test]
async fn a_job_that_keeps_killing_its_workers() {
    let site = Site::start().await;
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    site.client.enqueue(task("")).await.unwrap();
    let stream = "rill:{task}:stream";
    site.server.run(&["XREADGROUP", "GROUP", GROUP, "first", "STREAMS", stream, ">"]);
    site.server.run(&["XAUTOCLAIM", stream, GROUP, "second", "0", "0"]);
    comes_to_find(&site, "No workers Crash loop", &["died again and again"]).await;
}

#[tokio::test]
async fn an_attempt_that_is_overdue() {
    let site = Site::start().await;
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    let now = jiff::Timestamp::now().as_millisecond();
    let record = format!("3600000 {now} {now} 0 2");
    site.server.run(&["HSET", "rill:{task}:group:crew:workers", "stuck", &record]);
    comes_to_find(&site, "1 worker Overdue attempt", &["2 attempts far past"]).await;
}

#[tokio::test]
async fn a_schedule_that_nobody_fires() {
    let site = Site::start().await;
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    site.client
        .set_schedule(Schedule::every("often", Duration::from_millis(100), task("")))
        .await
        .unwrap();
    comes_to_find(&site, "No workers", &["a schedule overdue"]).await;
}

#[tokio::test]
async fn a_paused_tenant_whose_name_stays_text() {
    let site = Site::start().await;
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    site.client.tenant(QUEUE, GROUP, MARKUP).pause().await.unwrap();
    site.client.enqueue(task("")).tenant(MARKUP).await.unwrap();
    serve(&site, Limits::new());
    comes_to_find(&site, "1 worker Paused tenant", &[MARKUP]).await;
}
