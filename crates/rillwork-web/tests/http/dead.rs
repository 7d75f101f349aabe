//! Dead letters: their grouping, replay and purge.

use std::time::SystemTime;

use rillwork::{Context, JobError, JobResult};
use testbed::eventually;

use crate::support::{GROUP, MARKUP, QUEUE, Site, Task, drain, page_sizes, task};

const DEAD: &str = "/dead?queue=task@crew";
const ERRORS: [&str; 6] =
    ["HTTP 404", "no order 1001", "HTTP 500", "no order 1002", "HTTP 500", "no order 1003"];

#[tokio::test]
async fn letters_are_grouped_by_their_error_apart_from_ids() {
    let site = Site::start().await;
    site.run(ERRORS).await;
    for path in ["/dead", DEAD] {
        let words = ["6 dead letters", "3 no order # permanent", "2 HTTP 500", "1 HTTP 404"];
        site.get(path).await.says(&words);
    }
    let one_error = site.get(&site.get("/dead").await.links("no order #")[0]).await;
    assert_eq!(one_error.says(&["with this error", "1001", "1002", "1003"]).jobs().len(), 3);
}

#[tokio::test]
async fn markup_in_errors_and_payloads_stays_text() {
    let site = Site::start().await;
    site.run([MARKUP]).await;
    let list = site.get(DEAD).await;
    for path in
        [vec![DEAD.to_owned(), "/dead".to_owned()], list.links("Purge"), list.jobs()].concat()
    {
        assert!(!site.get(&path).await.says(&[MARKUP]).body.contains("<script>"), "{path}");
    }
}

#[tokio::test]
async fn one_letter_is_replayed_at_once_and_only_once() {
    let site = Site::start().await;
    site.run(ERRORS).await;
    let list = site.get(DEAD).await;
    site.submit(&list).await.says(&["Replayed 1 dead letter.", "5 dead letters"]).lacks("HTTP 404");
    site.submit(&list).await.says(&["nothing left to replay"]);
    assert_eq!(site.counts().await, [1, 0, 0, 5]);
}

#[tokio::test]
async fn one_letter_is_purged_only_after_a_question() {
    let site = Site::start().await;
    site.run(ERRORS).await;
    let link = site.get(DEAD).await.links("Purge").pop().unwrap();
    let question = site.get(&link).await;
    question.says(&["Purge 1 dead letter?", "no order 1003", "cannot be undone"]);
    assert_eq!(site.counts().await, [0, 0, 0, 6]);

    site.submit(&question).await.says(&["Purged 1 dead letter."]).lacks("no order 1003");
    assert_eq!(site.counts().await, [0, 0, 0, 5]);
    assert_eq!(site.ask(&link).await.says(&["no such dead letters"]).status, 404);
}

#[tokio::test]
async fn a_change_covers_its_error_or_all_and_no_other_group() {
    for (label, asked, counts) in [
        ("Replay", "Replay 3 dead letters?", [3, 0, 0, 3]),
        ("Purge", "Purge 3 dead letters?", [0, 0, 0, 3]),
        ("Replay all", "Replay 6 dead letters?", [6, 0, 0, 0]),
        ("Purge all", "Purge 6 dead letters?", [0, 0, 0, 0]),
    ] {
        let site = Site::start().await;
        site.client.create_group(QUEUE, "audit").await.unwrap();
        site.run(ERRORS).await;
        let reject =
            async |Task(error), _: Context| -> JobResult { Err(JobError::permanent(error)) };
        drain(rillwork::Worker::new("audit").client(site.client.clone()).register(reject)).await;

        let question = site.get(&site.get(DEAD).await.links(label)[0]).await;
        site.submit(question.says(&[asked])).await;
        assert_eq!(site.counts().await, counts, "{label}");
        assert_eq!(site.client.stats(QUEUE, "audit").await.unwrap().dead(), 6);
    }
}

#[tokio::test]
async fn a_purge_spares_jobs_that_died_after_the_question() {
    let site = Site::start().await;
    site.run(["old"]).await;
    let question = site.get(&site.get(DEAD).await.links("Purge all")[0]).await;
    let asked = SystemTime::now();
    eventually("time passes", async || asked.elapsed().is_ok_and(|time| time.as_millis() > 1))
        .await;
    site.run(["new"]).await;

    site.submit(&question).await.says(&["Purged 1 dead letter.", "1 new"]);
    let unasked = site.send("POST", "/purge?queue=task@crew", &[]).await;
    assert_eq!(unasked.says(&["nothing has changed"]).status, 400);
    assert_eq!(site.counts().await, [0, 0, 0, 1]);
}

#[tokio::test]
async fn letters_are_paged_with_or_without_an_error_over_shards() {
    let site = Site::start().await;
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    site.client.raise_shards(QUEUE, 3).await.unwrap();
    site.run((0..165).map(|number| if number % 3 == 0 { "third" } else { "other" })).await;
    assert_eq!(page_sizes(&site, DEAD).await, [50, 50, 50, 15]);
    let list = site.get(DEAD).await;
    assert_eq!(page_sizes(&site, &list.links("other")[0]).await, [50, 50, 10]);
    assert_eq!(page_sizes(&site, &list.links("third")[0]).await, [50, 5]);
}

#[tokio::test]
async fn a_large_pile_is_grouped_in_stretches_and_purged_whole() {
    let site = Site::start().await;
    site.client.enqueue_all((0..5200).map(|_| task("flood"))).await.unwrap();
    let reject = async |Task(error), _: Context| -> JobResult { Err(JobError::permanent(error)) };
    drain(site.worker().register(reject)).await;
    site.run(["late"]).await;

    site.get("/dead").await.says(&["5,201 dead letters", "500 flood", "of the oldest 500"]);
    let first = site.get(DEAD).await;
    first.says(&["5,000 flood", "of the oldest 5,000"]).lacks("1 late");
    site.get(&first.links("Group the next ones")[0]).await.says(&["200 flood", "1 late"]);
    site.get(&first.links("Purge all")[0]).await.says(&["Purge 5,201 dead letters?"]);

    let question = site.get(&first.links("Purge")[0]).await;
    site.submit(question.says(&["Purge at least 5,000 dead letters?"])).await;
    eventually("the flood is purged", async || site.counts().await == [0, 0, 0, 1]).await;
}

#[tokio::test]
async fn slow_sweeps_go_on_in_the_background_up_to_a_bound() {
    let mut site = Site::start().await;
    site.run(ERRORS).await;
    let client = rillwork::Client::builder().url(site.server.url()).timeout(testbed::DEADLINE);
    site.router = rillwork_web::Dashboard::new(client.connect().await.unwrap()).router();
    let purge = site.get("/purge?queue=task@crew").await.urls("action").pop().unwrap();

    site.server.freeze();
    let answers =
        futures_util::future::join_all((0..5).map(|_| site.send("POST", &purge, &[]))).await;
    site.server.thaw();

    let statuses: Vec<_> = answers.iter().map(|answer| answer.status.as_u16()).collect();
    assert_eq!(statuses, [303, 303, 303, 303, 429]);
    let back = answers[0].resolve(answers[0].header("location"));
    site.get(&back).await.says(&["The purge goes on in the background."]);
    eventually("all are purged", async || site.counts().await == [0; 4]).await;
}
