//! Searching for jobs, and changing all that match.

use std::time::Duration;

use rillwork::{Context, JobLog, JobResult, NewJob};
use rillwork_web::Dashboard;
use tracing_subscriber::prelude::*;

use crate::support::{GROUP, MARKUP, QUEUE, Site, Task, drain, page_sizes, task};

const HOUR: Duration = Duration::from_secs(3600);

fn encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

#[tokio::test]
async fn jobs_are_listed_in_pages_and_by_each_filter() {
    let site = Site::start().await;
    site.run(["SMTP said no"]).await;
    site.client.enqueue_all((0..60).map(|_| task(""))).await.unwrap();
    let later = site.client.enqueue(task(MARKUP)).tag(MARKUP).key("k").tenant("acme").delay(HOUR);
    later.await.unwrap();
    assert_eq!(page_sizes(&site, "/jobs").await, [50, 12]);
    for (filter, count) in [
        ("state=waiting&queue=task@crew", 50),
        ("state=Dead", 1),
        ("containing=smtp+SAID", 1),
        ("key=k&tenant=acme&kind=task", 1),
        ("since=2100-01-01T00:00", 0),
        ("until=2100-01-01&state=delayed", 1),
    ] {
        assert_eq!(site.get(&format!("/jobs?{filter}")).await.jobs().len(), count, "{filter}");
    }
    let tagged = site.get(&format!("/jobs?q={}", encoded(MARKUP))).await;
    assert!(tagged.jobs().len() == 1 && !tagged.body.contains("<script>"));
    site.get("/jobs?q=nobody").await.says(&["No job has this tag or id", "--keep-finished"]);
    site.ask("/jobs?since=yesterday").await.says(&["`since` is not valid"]);
    site.ask("/jobs?state=lost").await.says(&["the states are waiting"]);
    site.ask("/jobs?after=1.2.3").await.says(&["`after` is not valid"]);
}

#[tokio::test]
async fn the_search_box_takes_a_handle_an_id_or_a_tag_as_it_was_copied() {
    let site = Site::start().await;
    site.client.create_group("other", GROUP).await.unwrap();
    let job = site.client.enqueue(task("")).tag("order-7").await.unwrap();
    let (handle, id) = (job.to_string(), job.id().to_string());
    for text in
        [handle.to_uppercase(), format!("\"{handle}\","), format!("id={id}"), id.to_uppercase()]
    {
        for route in ["/jobs?q", "/job?job"] {
            let page = site.get(&format!("{route}={}", encoded(&text))).await;
            page.says(&["Timeline", "Waits for a worker", &handle]);
        }
    }
    let shown = site.get(&format!("/job?job={job}")).await;
    assert_eq!(site.get(&shown.links("order-7")[0]).await.jobs().len(), 1);
    assert_eq!(site.get("/jobs?q=tag%3D%27order-7%27").await.jobs().len(), 1);
}

#[tokio::test]
async fn a_change_asks_first_and_spares_the_jobs_that_come_meanwhile() {
    let site = Site::start().await;
    site.run(["no"]).await;
    let tagged = |tag| NewJob::new(task("")).tag(tag).delay(HOUR);
    site.client.enqueue_all([tagged("a"), tagged("a"), tagged("b")]).await.unwrap();
    let ask = async |filter: &str, button: &str| {
        site.get(&site.get(&format!("/jobs?{filter}")).await.links(button)[0]).await
    };
    let question = ask("q=a", "Start all").await;
    question.says(&["Start 2 jobs?"]);
    let asked_at = site.client.server_time().await.unwrap() + Duration::from_millis(50);
    testbed::eventually("time passes", async || {
        site.client.server_time().await.unwrap() > asked_at
    })
    .await;
    site.client.enqueue_all([tagged("a")]).await.unwrap();
    site.submit(&question).await.says(&["Started 2 jobs."]);
    assert_eq!(site.counts().await, [2, 0, 2, 1]);

    site.submit(&ask("", "Replay all").await).await.says(&["Replayed 1 dead letter."]);
    site.submit(&ask("q=b", "Cancel all").await).await.says(&["Cancelled 1 job."]);
    let question = ask("q=a", "Erase all").await;
    question.says(&["Erase 3 jobs?", "cannot be undone"]);
    site.submit(&question).await.says(&["Erased 3 jobs.", "No job has this tag"]);
    assert_eq!(site.counts().await, [1, 0, 0, 0]);
    site.post("/selection?do=erasure", &[]).await.says(&["nothing has changed"]);
}

#[tokio::test]
async fn a_read_only_dashboard_searches_and_changes_nothing() {
    let site = Site::with(|dashboard| Dashboard::read_only(dashboard, true).router()).await;
    site.client.enqueue(task("")).await.unwrap();
    assert_eq!(site.get("/jobs").await.lacks("Erase").jobs().len(), 1);
    site.ask("/selection?do=erasure").await.says(&["read-only"]);
    assert_eq!(site.post("/selection?do=erasure&asked_at=9999999999999", &[]).await.status, 403);
    assert_eq!(site.counts().await, [1, 0, 0, 0]);
}

#[tokio::test]
async fn a_finished_job_has_its_run_its_payload_and_its_log_until_it_is_erased() {
    // While tracing knows of just one subscriber, a call site that another test reaches first is
    // switched off for all.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let _guard = tracing_subscriber::registry().with(JobLog::new()).set_default();
    let site = Site::start().await;
    site.client.set_keep_finished(QUEUE, HOUR).await.unwrap();
    let job = site.client.enqueue(task("for ada")).await.unwrap();
    let chatty = async |_: Task, _: Context| -> JobResult {
        tracing::warn!("sent {MARKUP}");
        Ok(())
    };
    drain(site.worker().name("ann").register(chatty)).await;
    site.get("/jobs?state=done").await.says(&["done", "on ann", "for ada", "Ended"]);
    site.get(&format!("/queue?queue={QUEUE}"))
        .await
        .says(&["Keeps finished jobs", "1h, up to 100,000"]);

    let page = site.get(&format!("/job?job={job}")).await;
    page.says(&[
        "Ran for",
        "on ann",
        "Done",
        "for ada",
        "Log Attempt 1",
        "WARN",
        &format!("sent {MARKUP}"),
    ]);
    assert!(!page.body.contains("<script>"));
    site.submit(&site.get(&page.links("Erase")[0]).await).await.says(&["Erased 1 job."]);
    site.get(&format!("/job?job={job}")).await.says(&["no record"]).lacks("for ada").lacks("WARN");
}

#[tokio::test]
async fn an_answer_covers_just_what_the_question_did() {
    let site = Site::start().await;
    let parent = site.client.enqueue(task("")).await.unwrap();
    site.client.enqueue(task("")).tag(parent.id().to_string()).await.unwrap();
    let by_tag = site.get(&format!("/selection?do=erasure&q={}", parent.id())).await;
    let if_dead = site.get(&format!("/selection?do=erasure&q={parent}&state=dead")).await;
    site.client.jobs(QUEUE).tag(parent.id().to_string()).erase().await.unwrap();
    for question in [by_tag, if_dead] {
        site.submit(&question).await.says(&["nothing left to erase"]);
    }
    assert_eq!(site.counts().await, [1, 0, 0, 0]);
}
