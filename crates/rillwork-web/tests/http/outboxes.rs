//! The relays' reports, on the overview and in `/metrics`.

use std::time::{Duration, Instant, UNIX_EPOCH};

use rillwork::outbox::Report;
use rillwork_web::Dashboard;
use testbed::Cluster;

use crate::support::{GROUP, MARKUP, QUEUE, Site};

const KEY: &str = "rill:outboxes";
const MINUTE: Duration = Duration::from_secs(60);
const UNREADABLE: &str = "The reports of any outboxes cannot be read";

async fn publish<S>(site: &Site<S>, report: Report) {
    report.publish(&site.client).await.unwrap();
}

/// The queue is still served, and both say that the reports are not.
async fn does_without_the_reports<S>(site: &Site<S>, queue: &str, why: &str) {
    let page = site.get("/").await;
    page.says(&[UNREADABLE, why, &format!("{queue} crew")]).lacks("Unsent");
    let gauges = site.get("/metrics").await;
    gauges.says(&[&format!(r#"rillwork_workers{{queue="{queue}",group="crew"}} 0"#)]);
    gauges.says(&["rillwork_outbox_reports_unreadable 1"]).lacks("{outbox=");
}

#[tokio::test]
async fn without_an_outbox_none_is_mentioned() {
    let site = Site::start().await;
    site.get("/").await.says(&["No queues yet"]).lacks("utbox");
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    site.comes_to_say("/", "1 queue").await;
    site.get("/").await.lacks("utbox");
    site.get("/metrics").await.says(&["rillwork_outbox_reports_unreadable 0"]).lacks("{outbox=");
}

#[tokio::test]
async fn an_outbox_is_shown_before_there_is_a_queue_until_it_is_forgotten() {
    let site = Site::start().await;
    publish(&site, Report::new("shop", 3, Some(Duration::from_millis(250)), 0)).await;
    let page = site.get("/").await;
    page.says(&["No queues yet", "Outboxes", "shop Relaying 3 250ms 0"]).lacks("problem");
    assert!(page.is_live());

    site.client.forget_outbox("shop").await.unwrap();
    let is_gone = async || !site.get("/").await.text().contains("Outboxes");
    testbed::eventually("the outbox is gone", is_gone).await;
}

#[tokio::test]
async fn each_outbox_has_its_figures_and_findings() {
    let site = Site::start().await;
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    publish(&site, Report::new("audit", 0, None, 0)).await;
    let behind = Report::new("shop", 1200, Some(5 * MINUTE), 2);
    publish(&site, behind.with_trouble("task is at its cap")).await;

    site.get("/").await.says(&[
        "An outbox has a problem.",
        "task crew",
        "shop Outbox backlog Rows set aside 1,200 5m 2",
        "audit Relaying 0 – 0",
        "Outbox backlog shop",
        "The relay says: task is at its cap.",
        "Remove that cause.",
        "Rows set aside shop",
        "rillwork outbox retry",
    ]);
    site.get("/metrics").await.says(&[
        r#"rillwork_outbox_unsent_rows{outbox="audit"} 0 "#,
        r#"rillwork_outbox_unsent_rows{outbox="shop"} 1200 "#,
        r#"rillwork_outbox_oldest_unsent_seconds{outbox="audit"} 0 "#,
        r#"rillwork_outbox_oldest_unsent_seconds{outbox="shop"} 300 "#,
        r#"rillwork_outbox_set_aside_rows{outbox="shop"} 2 "#,
        "rillwork_outbox_reports_unreadable 0",
    ]);
}

#[tokio::test]
async fn a_silent_relay_shows_in_the_age_of_its_report() {
    let site = Site::start().await;
    let then = site.client.server_time().await.unwrap() - 10 * MINUTE;
    let millis = then.duration_since(UNIX_EPOCH).unwrap().as_millis();
    site.server.run(&["HSET", KEY, "shop", &format!(r#"{millis} {{"unsent":7}}"#)]);

    site.get("/").await.says(&["has a problem", "shop No relay 7 – 0 10m", "outbox forget NAME"]);
    let body = site.get("/metrics").await.body;
    let series = r#"rillwork_outbox_report_age_seconds{outbox="shop"} "#;
    let age: f64 =
        body.lines().find_map(|line| line.strip_prefix(series)).unwrap().parse().unwrap();
    assert!((600.0..660.0).contains(&age), "{age}");
}

#[tokio::test]
async fn a_name_and_a_trouble_stay_text() {
    let site = Site::start().await;
    let (name, trouble) = (format!("{MARKUP}\"}} 1\n\\"), format!("`{MARKUP}`"));
    publish(&site, Report::new(&name, 4, Some(2 * MINUTE), 0).with_trouble(&trouble)).await;

    let page = site.get("/").await;
    page.says(&[MARKUP, "Outbox backlog 4 2m", MARKUP, &trouble]);
    assert!(!page.body.contains("<script>alert") && !page.body.contains("\"} 1"));
    let series = format!(r#"rillwork_outbox_unsent_rows{{outbox="{MARKUP}\"}} 1\n\\"}} 4"#);
    let body = site.get("/metrics").await.body;
    assert!(body.lines().any(|line| line == series), "{body}");
}

#[tokio::test]
async fn of_many_outboxes_those_with_problems_are_shown() {
    let site = Site::start().await;
    for number in 0..103 {
        publish(&site, Report::new(&format!("db{number:03}"), 0, None, (number > 100).into()))
            .await;
    }
    let page = site.get("/").await;
    page.says(&["2 outboxes have problems", "db101", "db102", "db000", "db097", "Not shown: 3"]);
    page.lacks("db098");
    site.get("/metrics").await.says(&[r#"rillwork_outbox_unsent_rows{outbox="db098"} 0"#]);
}

#[tokio::test]
async fn reports_that_the_acl_refuses_hide_no_queue() {
    let site = Site::start().await;
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    publish(&site, Report::new("shop", 0, None, 0)).await;
    site.server.run(&["ACL", "SETUSER", "default", "resetkeys", "~rill:[^o]*"]);
    does_without_the_reports(&site, QUEUE, "permissions").await;

    site.server.run(&["ACL", "SETUSER", "default", "allkeys"]);
    site.comes_to_say("/", "shop Relaying").await;
}

#[tokio::test]
async fn a_damaged_report_is_named_and_hides_no_queue() {
    let site = Site::start().await;
    site.server.run(&["HSET", KEY, MARKUP, "1 text"]);
    site.get("/").await.says(&[UNREADABLE, MARKUP, "No queues yet"]);
    site.client.create_group(QUEUE, GROUP).await.unwrap();
    site.comes_to_say("/", "1 queue").await;
    does_without_the_reports(&site, QUEUE, "is damaged").await;
}

#[tokio::test]
async fn reports_on_a_node_that_hangs_hold_nothing_up() {
    let cluster = Cluster::builder().node_timeout(10 * MINUTE);
    let cluster = cluster.arg("--cluster-require-full-coverage", "no").start();
    let url = cluster.url();
    let mut site = Site::on(cluster, url).await;
    let port = site.server.owner(KEY).port();
    let mut queues = (0..100).map(|number| format!("q{number}"));
    let queue = queues.find(|queue| site.server.owner(format!("{{{queue}}}")).port() != port);
    let queue = queue.unwrap();
    site.client.create_group(&queue, GROUP).await.unwrap();
    publish(&site, Report::new("shop", 0, None, 0)).await;

    site.server.owner(KEY).freeze();
    for path in ["/", "/metrics"] {
        // A new dashboard has no reading to share.
        site.router = Dashboard::new(site.client.clone()).router();
        let began = Instant::now();
        site.get(path).await;
        assert!(began.elapsed() < Duration::from_secs(3), "{path}: {:?}", began.elapsed());
    }
    does_without_the_reports(&site, &queue, "").await;

    site.server.owner(KEY).thaw();
    site.comes_to_say("/", "shop Relaying").await;
}
