//! Every link works, wherever the dashboard is mounted.

use std::{collections::BTreeSet, time::Duration};

use axum::Router;
use rillwork::Schedule;

use crate::support::{Site, task};

/// Follows every link from `start`, and replays a job.
async fn tour(mount: fn(Router) -> Router, start: &str) {
    let site = Site::with(|dashboard| mount(dashboard.router())).await;
    site.run(["no"]).await;
    site.client.create_group("eu/mail:é.1", "a/b").await.unwrap();
    site.client.enqueue(task("")).delay(Duration::from_secs(600)).await.unwrap();
    site.client.set_schedule(Schedule::cron("nightly", "0 0 * * *", task(""))).await.unwrap();

    let directory = format!("{}/", start.trim_end_matches('/'));
    let (mut seen, mut unseen) = (BTreeSet::new(), vec![start.to_owned()]);
    while let Some(path) = unseen.pop() {
        let page = site.get(&path).await;
        if page.header("content-type").starts_with("text/html") {
            assert!(page.urls("action").iter().all(|url| url.starts_with(&directory)), "{path}");
            let links = [page.urls("href"), page.urls("src")].concat();
            unseen.extend(links.into_iter().filter(|link| seen.insert(link.clone())));
        }
    }
    let names = seen.iter().map(|url| url.strip_prefix(&directory).unwrap().split('?').next());
    let names: Vec<_> = names.flatten().collect::<BTreeSet<_>>().into_iter().collect();
    assert_eq!(
        names.join(" "),
        "cancel controls.js dead delayed icon.svg job jobs limits live.js pending purge queue queues replay scan.js schedules selection style.css suspended tenants workers"
    );
    let dead = site.get(&format!("{directory}dead?queue=task")).await;
    site.submit(&dead).await.says(&["Replayed 1 dead letter."]);
}

#[tokio::test]
async fn at_the_root() {
    tour(|dashboard| dashboard, "/").await;
}

#[tokio::test]
async fn as_a_service_with_and_without_the_slash() {
    for start in ["/admin/jobs", "/admin/jobs/"] {
        tour(|dashboard| Router::new().nest_service("/admin/jobs", dashboard), start).await;
    }
}

#[tokio::test]
async fn nested_twice_under_a_parameter() {
    let mount = |dashboard| Router::new().nest("/{team}", Router::new().nest("/a:b", dashboard));
    tour(mount, "/red/a:b").await;
}
