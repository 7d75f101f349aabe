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
    assert_eq!(one_error.says(&["with this error", "1003", "1002", "1001"]).jobs().len(), 3);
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
    let (list, seen_by_another) = (site.get(DEAD).await, site.get(DEAD).await);
    site.submit(&list)
        .await
        .says(&["Replayed 1 dead letter.", "5 dead letters"])
        .lacks("order 1003");
    site.submit(&list).await.says(&["Replayed 1 dead letter.", "5 dead letters"]);
    site.submit(&seen_by_another).await.says(&["nothing left to replay"]);
    assert_eq!(site.counts().await, [1, 0, 0, 5]);
}

#[tokio::test]
async fn one_letter_is_purged_only_after_a_question() {
    let site = Site::start().await;
    site.run(ERRORS).await;
    let link = site.get(DEAD).await.links("Purge").pop().unwrap();
    let question = site.get(&link).await;
    question.says(&["Purge 1 dead letter?", "HTTP 404", "cannot be undone"]);
    assert_eq!(site.counts().await, [0, 0, 0, 6]);

    site.submit(&question).await.says(&["Purged 1 dead letter."]).lacks("HTTP 404");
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

    site.get("/dead").await.says(&[
        "5,201 dead letters",
        "≥ 499 flood",
        "≥ 1 late",
        "of the newest 500",
    ]);
    let first = site.get(DEAD).await;
    first.says(&["≥ 4,999 flood", "≥ 1 late", "of the newest 5,000"]);
    let dead = site.client.dead_letters(QUEUE, GROUP);
    let last_of_flood = dead.list_newest_first().limit(2).await.unwrap()[1].died_at();
    let latest = format!("{:.3}", jiff::Timestamp::try_from(last_of_flood).unwrap());
    assert!(first.body.split_once("latest <time datetime=\"").unwrap().1.starts_with(&latest));
    let older = site.get(&first.links("Group older ones")[0]).await;
    older.says(&["≥ 201 flood", "of 201 older letters"]).lacks("1 late");
    site.get(&first.links("Purge all")[0]).await.says(&["Purge 5,201 dead letters?"]);

    let question = site.get(&first.links("Purge")[0]).await;
    site.submit(question.says(&["Purge at least 4,999 dead letters?"])).await;
    eventually("the flood is purged", async || site.counts().await == [0, 0, 0, 1]).await;
}

#[tokio::test]
async fn a_change_to_one_letter_returns_to_the_same_filter_and_page() {
    let site = Site::start().await;
    site.run((0..160).map(|number| if number % 2 == 0 { "even" } else { "odd" })).await;
    let filtered = site.get(&site.get(DEAD).await.links("even")[0]).await;
    let second = site.get(&filtered.links("Next page")[0]).await;
    assert_eq!(second.jobs().len(), 30);

    let replayed = site.press(&second, "Replay").await;
    assert_eq!(replayed.says(&["Replayed 1", "with this error"]).jobs(), second.jobs()[1..]);
    let question = site.get(&replayed.links("Purge").pop().unwrap()).await;
    assert_eq!(site.get(&question.links("Cancel")[0]).await.jobs(), replayed.jobs());
    let purged = site.submit(&question).await;
    assert_eq!(purged.says(&["Purged 1", "with this error"]).jobs(), second.jobs()[1..29]);
}

#[tokio::test]
async fn a_change_never_returns_to_another_site() {
    let site = Site::start().await;
    let job = site.run(["no"]).await.remove(0);
    for back in
        ["//localhost:1/", "http://localhost:1/", "../up", "\\\\localhost", "?x", "dead\r\nx"]
    {
        let answer =
            site.post(&format!("/replay?queue=task&id={}", job.id()), &[("back", back)]).await;
        assert!(answer.header("location").starts_with("dead?count="), "{back}");
    }
}
