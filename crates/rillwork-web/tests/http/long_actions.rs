//! Changes that outlast their request.

use std::time::Duration;

use futures_util::future::join_all;
use rillwork::{Client, Context, JobError, JobResult};
use rillwork_web::Dashboard;
use testbed::{DEADLINE, Proxy, eventually};

use crate::support::{Answer, Site, Task, drain, task};

const PURGE: &str = "/purge?queue=task@crew";
/// They take 8 steps of two calls each.
const LETTERS: u64 = 2000;

/// The dashboard reaches Redis through the proxy. Also gives the question before a purge of everything.
async fn pile() -> (Site, Proxy, Answer) {
    let mut site = Site::start().await;
    site.client.enqueue_all((0..LETTERS).map(|_| task("no"))).await.unwrap();
    let reject = async |Task(error), _: Context| -> JobResult { Err(JobError::permanent(error)) };
    drain(site.worker().register(reject)).await;
    let proxy = Proxy::start(site.server.port());
    let client = Client::builder().url(proxy.url()).timeout(DEADLINE);
    site.router = Dashboard::new(client.connect().await.unwrap()).router();
    let question = site.get(PURGE).await;
    (site, proxy, question)
}

/// Starts a slow purge, and gives the path of its page once it has got somewhere.
async fn begin(site: &Site, proxy: &Proxy, question: &Answer) -> String {
    proxy.set_delay(Duration::from_millis(250));
    let answer = site.send_form(question, "", &[]).await;
    let path = answer.resolve(answer.header("location"));
    site.comes_to_say(&path, "0 of 2,000 dead letters so far").await;
    eventually("it has got somewhere", async || {
        !site.get(&path).await.text().contains("Purged 0 ")
    })
    .await;
    path
}

#[tokio::test]
async fn a_slow_change_shows_its_progress_and_its_end_on_every_page() {
    let (site, proxy, question) = pile().await;
    let path = begin(&site, &proxy, &question).await;
    assert!(
        site.get(&path).await.says(&["Purge dead letters", "task@crew", "Under way"]).is_live()
    );
    assert_eq!(site.ask("/job").await.says(&["task@crew:", "so far"]).links("Details"), [&*path]);

    proxy.set_delay(Duration::ZERO);
    site.comes_to_say("/workers", "task@crew: Purged 2,000 dead letters.").await;
    let end = site.get(&path).await;
    assert!(!end.says(&["Done", "Purged 2,000 dead letters."]).lacks("Stop").is_live());
    site.get(&end.links("Go back")[0]).await.says(&["No dead letters"]).lacks("Purged");
}

#[tokio::test]
async fn a_failure_half_way_is_told_with_the_count_until_somebody_has_looked() {
    let (site, proxy, question) = pile().await;
    let path = begin(&site, &proxy, &question).await;
    site.server.run(&["RENAME", "rill:{task}:group:crew:dead", "elsewhere"]);
    site.server.run(&["SET", "rill:{task}:group:crew:dead", "text"]);
    proxy.set_delay(Duration::ZERO);

    site.comes_to_say("/workers", "and then failed").await;
    site.server.kill();
    site.get(&path).await.says(&[
        "Failed",
        "Purged at least ",
        "0 dead letters",
        "WRONGTYPE",
        "Run it again",
    ]);
    site.server.start_again();
    site.get("/workers").await.lacks("failed");
}

#[tokio::test]
async fn a_slow_change_can_be_stopped() {
    let (site, proxy, question) = pile().await;
    let path = begin(&site, &proxy, &question).await;
    let stopped = site.press(&site.get(&path).await, "Stop").await;
    stopped.says(&["Stopped", "Purged at least", "was then stopped"]);

    proxy.set_delay(Duration::ZERO);
    // This follows on the same connection whatever was under way.
    site.get("/dead").await.says(&["no permanent"]);
    assert!((1..LETTERS).contains(&site.counts().await[3]));
}

#[tokio::test]
async fn a_question_that_is_answered_twice_reports_the_whole_count_twice() {
    let (site, _proxy, question) = pile().await;
    let twice =
        join_all([site.send_form(&question, "", &[]), site.send_form(&question, "", &[])]).await;
    let later = site.send_form(&question, "", &[]).await;
    for answer in twice.iter().chain([&later]) {
        assert_eq!(answer.header("location"), later.header("location"));
        site.comes_to_say(&answer.resolve(answer.header("location")), "Purged 2,000 dead letters.")
            .await;
    }
}

#[tokio::test]
async fn only_a_few_run_at_once() {
    let (site, _proxy, question) = pile().await;
    let purge = question.urls("action").pop().unwrap();
    site.server.freeze();
    let answers = join_all((0..5).map(|_| site.post(&purge, &[]))).await;
    site.server.thaw();

    let mut statuses: Vec<_> = answers.iter().map(|answer| answer.status.as_u16()).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [303, 303, 303, 303, 429]);
    eventually("all are purged", async || site.counts().await == [0; 4]).await;
    assert_eq!(site.ask("/progress?id=7").await.says(&["no such action"]).status, 404);
}
