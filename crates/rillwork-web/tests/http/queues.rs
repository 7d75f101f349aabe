//! The overview, a queue's own page, and what any page says when something is wrong.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rillwork::{Client, Limits, NewJob};
use rillwork_web::Dashboard;

use crate::support::{GROUP, MARKUP, QUEUE, Site, task};

#[tokio::test]
async fn every_page_says_when_it_has_nothing_to_show() {
    let site = Site::start().await;
    for (path, words) in [
        ("/", "No queues yet"),
        ("/workers", "No workers"),
        ("/pending", "No pending jobs"),
        ("/delayed", "No delayed jobs"),
        ("/schedules", "No schedules"),
        ("/dead", "No dead letters"),
    ] {
        site.get(path).await.says(&[words]);
    }
}

#[tokio::test]
async fn the_overview_counts_each_group_and_charts_the_sum() {
    let site = Site::start().await;
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    site.client.create_group(QUEUE, "audit").await.unwrap();
    site.run(["", "", "", "no"]).await;
    site.client.pause(QUEUE, GROUP).await.unwrap();
    site.client.enqueue(task("")).delay(Duration::from_secs(600)).await.unwrap();
    site.server.run(&["XADD", "rill:{task}:stream", "*", "kind", QUEUE, "payload", "\"\""]);

    site.get("/").await.says(&[
        "Backlog 6 Oldest",
        "Dead 1",
        "Throughput 3 done",
        "Failure rate 25.0% of attempts 1 failed, 1 dead",
        "task crew Paused 1 ",
        "s 0 1 0 1 3 25.0%",
        "task audit No workers 5 ",
    ]);
    site.get("/queue?queue=task").await.says(&["Group crew", "is paused", "Throughput 3 done"]);
    site.get("/queue?queue=task@audit").await.says(&["no live worker", "No job has run"]);
}

#[tokio::test]
async fn a_range_shows_the_minutes_within_it() {
    let site = Site::start().await;
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() / 60;
    for (ago, done) in [(10, 1), (200, 20), (1000, 3000)] {
        let (field, value) = ((now - ago) % 1440, format!("{} {done} 0 0", now - ago));
        site.server.run(&["HSET", "rill:{task}:group:crew:history", &field.to_string(), &value]);
    }
    for path in ["/queues", "/queue?queue=task@crew"] {
        let page = site.get(path).await;
        for (range, total, bar) in
            [("1h", "1", "1 min: 1"), ("6h", "21", "5 min: 20"), ("24h", "3,021", "20 min: 3,000")]
        {
            let page = site.get(&page.links(range)[0]).await;
            page.says(&[&format!("Throughput {total} done"), &format!("{bar} done")]);
        }
    }
}

#[tokio::test]
async fn many_queues_can_be_paged_filtered_and_sorted() {
    let site = Site::start().await;
    let job = |number| NewJob::json(&format!("q{number:03}"), "any", "1").unwrap();
    site.client.enqueue_all((0..130).chain([117, 117, 42]).map(job)).await.unwrap();

    let first = site.get("/").await;
    first.says(&["130 queues", "Backlog 133", "q000 no group yet", "q099"]).lacks("q100");
    let second = site.get(&first.links("Next page")[0]).await;
    assert!(second.says(&["q100", "q129"]).lacks("q099").links("Next page").is_empty());
    site.get(&first.links("Backlog")[0]).await.says(&["q117", "q042", "q000"]);
    site.get("/queues?q=Q11").await.says(&["10 queues matching", "Backlog 12"]).lacks("q042");
    site.get("/queues?q=zzz").await.says(&["No queue or group matches"]);
    site.get(&first.links("q042")[0]).await.says(&["No worker has ever joined", "Backlog 2"]);
}

#[tokio::test]
async fn a_queue_shows_its_limits_and_workers() {
    let site = Site::start().await;
    site.client.enqueue(task("")).await.unwrap();
    let _holder = site.hold(1).await;
    let limits = Limits::new().concurrency(7).rate(1200, Duration::from_secs(60));
    site.client.limits(QUEUE, GROUP).set_override(limits).await.unwrap();
    site.client.set_max_backlog(QUEUE, 5000).await.unwrap();
    let words = ["1 worker", "Concurrency 7 Rate 1,200 per 1m", "Backlog cap 5,000", "holder"];
    site.get("/queue?queue=task@crew").await.says(&words);
}

#[tokio::test]
async fn a_queue_shows_its_format() {
    let site = Site::start().await;
    site.server.run(&["HSET", "rill:{task}:meta", "format", "1"]);
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    site.get("/queue?queue=task").await.says(&["Format 1"]);
    site.client.upgrade_queue(QUEUE).await.unwrap();
    site.get("/queue?queue=task").await.says(&["Format 2"]);
}

#[tokio::test]
async fn a_damaged_queue_is_named_and_does_not_hide_the_others() {
    let site = Site::start().await;
    site.run(["no"]).await;
    site.client.create_group("broken", GROUP).await.unwrap();
    site.server.run(&["SET", "rill:{broken}:group:crew:dead", "text"]);
    for path in ["/", "/dead"] {
        site.get(path).await.says(&["The queue broken cannot be read", "task crew"]);
    }
}

#[tokio::test]
async fn bad_requests_are_explained() {
    let site = Site::start().await;
    site.run(["no"]).await;
    for (path, status, words) in [
        ("/?range=week", 400, "use 1h, 6h or 24h"),
        ("/?sort=size", 400, "use one of waiting"),
        ("/?page=0", 400, "`page` is not valid"),
        ("/?page=18446744073709551615", 200, "No queue or group matches"),
        ("/queue", 400, "`queue` is missing"),
        ("/queue?queue=tusk", 404, r#"the queues are "task""#),
        ("/pending?queue=task@crow", 404, r#"the groups are "crew""#),
        ("/pending?queue=task&group=crow", 404, r#"the groups are "crew""#),
        ("/pending?queue=task&after=soon", 400, "not a cursor"),
        ("/delayed?list=all", 400, "use later or retries"),
        ("/dead?queue=task&error=%FF", 400, "`error` is not valid"),
        ("/purge?queue=task&id=7", 400, "`id` is not valid"),
        ("/job", 400, "`job` is missing"),
        ("/job?job=seven", 400, "neither a job's handle nor its id"),
    ] {
        assert_eq!(site.ask(path).await.says(&[words]).status, status, "{path}");
    }
    let markup: String = url::form_urlencoded::byte_serialize(MARKUP.as_bytes()).collect();
    for path in ["/?q=", "/queue?queue="] {
        let page = site.ask(&format!("{path}{markup}")).await;
        assert!(!page.says(&[MARKUP]).body.contains("<script>"));
    }
}

#[tokio::test]
async fn an_outage_is_reported_and_then_forgotten() {
    let mut site = Site::start().await;
    let client = Client::builder().url(site.server.url()).timeout(Duration::from_millis(500));
    site.router = Dashboard::new(client.connect().await.unwrap()).router();
    site.server.kill();

    let page = site.ask("/").await;
    assert_eq!(page.says(&["Redis cannot be reached", "keeps trying"]).status, 503);
    assert_eq!(site.ask("/metrics").await.says(&["Redis cannot be read"]).status, 503);
    let change = site.send("POST", "/purge?queue=task@crew&until=1", &[]).await;
    assert_eq!(change.says(&["Redis cannot be reached"]).lacks("keeps trying").status, 503);

    site.server.start_again();
    site.comes_to_say("/", "No queues yet").await;
}

#[tokio::test]
async fn what_somebody_has_set_is_shown_exactly() {
    let site = Site::start().await;
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    let limits = Limits::new().rate(5, Duration::from_millis(1500)).burst(20);
    let limits = limits.strict_priority(Duration::from_secs(90));
    site.client.limits(QUEUE, GROUP).set_override(limits).await.unwrap();
    let odd = rillwork::Schedule::every("odd", Duration::from_secs(3630), task(""));
    site.client.set_schedule(odd).await.unwrap();

    let words = ["Rate 5 per 1s 500ms Burst 20", "Strict priority for jobs younger than 1m 30s"];
    site.get("/queue?queue=task").await.says(&words);
    site.get("/schedules").await.says(&["every 1h 30s"]);
}

#[tokio::test]
async fn the_page_of_a_queue_or_a_group_that_is_not_there_yet_keeps_trying() {
    let site = Site::start().await;
    site.client.create_group("other", "audit").await.unwrap();
    for path in ["/queue?queue=task", "/dead?queue=other@crew"] {
        let page = site.ask(path).await;
        assert!(page.says(&["Not found", "keeps trying"]).is_live(), "{path}");
    }
    assert!(!site.ask("/queue").await.is_live());
}
