//! Seeing a workflow, and signalling, cancelling and replaying it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use rillwork::{Context, Job, JobError, JobHandle, JobResult, JobState};
use rillwork_web::Dashboard;
use serde::{Deserialize, Serialize};
use testbed::eventually;

use crate::support::{Answer, MARKUP, Site, Task, task};

/// Waits for the text of an error, and has one of its tasks fail with that unless it is empty.
#[derive(Serialize, Deserialize, Job)]
#[job(kind = "order", output = String)]
struct Order {
    compensates: bool,
}

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "shipment")]
struct Shipment(String);

/// Tasks stop failing once the flag is set.
async fn shop() -> (Site, Arc<AtomicBool>) {
    let (site, is_mended) = (Site::start().await, Arc::new(AtomicBool::new(false)));
    let flag = Arc::clone(&is_mended);
    let worker = site.worker().register(async |order: Order, ctx: Context| {
        if order.compensates {
            ctx.on_abort("release", task("")).await?;
        }
        ctx.step(MARKUP, async { JobResult::Ok(()) }).await?;
        let error: String = ctx.signal("paid").await?;
        ctx.call("ship", Shipment(error)).await?;
        Ok("shipped".to_owned())
    });
    let worker = worker.register(async |Shipment(error), ctx: Context| {
        let parcels: Vec<_> = (0..20).map(|at| task(if at == 19 { &error } else { "" })).collect();
        ctx.call_all("parcels", parcels).await?;
        Ok(())
    });
    let worker = worker.register(move |Task(error), _: Context| {
        let succeeds = error.is_empty() || flag.load(Ordering::SeqCst);
        async move { if succeeds { Ok(()) } else { Err(JobError::permanent(error)) } }
    });
    tokio::spawn(worker.run_until(std::future::pending::<()>()));
    (site, is_mended)
}

async fn page_once(site: &Site, order: &JobHandle<String>, state: JobState) -> Answer {
    eventually(&state.to_string(), async || order.status().await.unwrap().state() == state).await;
    site.get(&format!("/job?job={order}")).await
}

async fn suspended(site: &Site, compensates: bool) -> (JobHandle<String>, Answer) {
    let order = site.client.enqueue(Order { compensates }).await.unwrap();
    let page = page_once(site, &order, JobState::Suspended).await;
    (order, page)
}

fn form(page: &Answer, attribute: &str, route: &str) -> String {
    page.urls(attribute).into_iter().find(|url| url.starts_with(route)).unwrap()
}

#[tokio::test]
async fn a_suspended_job_is_counted_listed_drawn_and_signalled() {
    let (site, _) = shop().await;
    let (order, page) = suspended(&site, true).await;
    page.says(&[
        "suspended",
        "release ready",
        MARKUP,
        "done",
        "paid waits",
        r#"Waits for signal "paid""#,
    ]);
    assert!(!page.body.contains(MARKUP) && page.body.contains(r#"value="paid""#));
    site.get("/").await.says(&["Suspended 1"]);
    site.get("/metrics").await.says(&[r#"rillwork_suspended_jobs{queue="order",group="crew"} 1"#]);
    assert_eq!(site.get("/suspended").await.says(&[r#"signal "paid""#]).jobs().len(), 1);

    let signal = form(&page, "action", "/signal");
    for (fields, why) in [
        ([("name", " "), ("value", "1")], "needs a name"),
        ([("name", "paid"), ("value", "yes")], "JSON"),
    ] {
        assert_eq!(site.post(&signal, &fields).await.says(&[why]).status, 400);
    }
    let sent = site.post(&signal, &[("name", " paid "), ("value", r#""""#)]).await;
    site.follow(&sent).await.says(&["Sent the signal."]);

    let done = page_once(&site, &order, JobState::Done).await;
    done.says(&[
        "not needed",
        "ship done",
        "shipment done",
        "parcels done",
        "task done",
        "Not shown: 12 other jobs",
    ]);
    done.says(&["Output", "shipped"]).lacks("Send a signal");
    assert_eq!(site.post(&signal, &[("name", "paid")]).await.says(&["too late"]).status, 409);
}

#[tokio::test]
async fn a_workflow_is_replayed_from_its_failed_child() {
    let (site, is_mended) = shop().await;
    let (order, _) = suspended(&site, false).await;
    order.signal("paid", "no label").await.unwrap();
    let page = page_once(&site, &order, JobState::Dead).await;
    page.says(&[
        "Replay from the failed child",
        "ship failed",
        "parcels failed",
        "task failed",
        "no label",
    ]);
    let child = site.get(&page.links("shipment")[0]).await;
    child.says(&["Started by", &order.id().to_string()]);

    is_mended.store(true, Ordering::SeqCst);
    site.submit(&page).await.says(&["Replayed 1 dead letter.", "Steps and waits"]);

    page_once(&site, &order, JobState::Done).await.says(&["ship done"]);
}

#[tokio::test]
async fn a_compensated_job_is_skipped_by_a_sweep_and_asked_about_alone() {
    let (site, _) = shop().await;
    let (order, _) = suspended(&site, true).await;
    order.signal("paid", "no label").await.unwrap();
    let page = page_once(&site, &order, JobState::Dead).await;

    let swept = site.submit(&site.get("/replay?queue=order").await).await;
    swept.says(&["Replayed 0 dead letters. Skipped 1 compensated job"]);
    let question = site.get(&page.links("Replay from the failed child")[0]).await;
    question.says(&["Resume or restart?"]);
    site.follow(&site.post(&form(&question, "formaction", "/replay"), &[]).await).await;

    page_once(&site, &order, JobState::Suspended).await.says(&["paid waits"]).lacks("call ship");
}

#[tokio::test]
async fn a_job_is_cancelled_after_a_question_unless_the_dashboard_is_read_only() {
    let (mut site, _) = shop().await;
    let (order, page) = suspended(&site, true).await;
    let cancel = page.links("Cancel").remove(0);
    let locked = Dashboard::new(site.client.clone()).read_only(true).router();
    let open = std::mem::replace(&mut site.router, locked);
    page_once(&site, &order, JobState::Suspended).await.lacks("Cancel").lacks("Send a signal");
    assert_eq!(site.ask(&cancel).await.status, 403);
    for path in [&cancel, &form(&page, "action", "/signal")] {
        assert_eq!(site.post(path, &[("name", "paid")]).await.status, 403);
    }

    site.router = open;
    let after = site.submit(&site.get(&cancel).await).await;

    after.says(&["Cancelled the job.", "cancelled", "release set off", "paid withdrawn"]);
}
