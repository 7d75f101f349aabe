//! A cluster with a node down, a failover under Sentinel, and a server whose clock is not the dashboard's.

use std::time::{Duration, SystemTime};

use rillwork::{Client, Context, NewJob, Schedule};
use rillwork_web::Dashboard;
use testbed::{Cluster, Proxy, Sentinel, Server, eventually};

use crate::support::{GROUP, QUEUE, Site, Task, task};

const HOUR: Duration = Duration::from_secs(3600);
const PAGES: [&str; 8] =
    ["/", "/tenants", "/workers", "/pending", "/delayed", "/suspended", "/schedules", "/dead"];

/// A cluster that goes on without a node. It has `task` with a worker, twelve more queues, and `wide` on every node.
async fn cluster(builder: testbed::ClusterBuilder) -> (Site<Cluster>, Vec<String>) {
    let cluster = builder.arg("--cluster-require-full-coverage", "no").start();
    let url = cluster.url();
    let site = Site::on(cluster, url).await;
    let mut queues: Vec<_> = (0..12).map(|number| format!("q{number:02}")).collect();
    for queue in queues.iter().map(String::as_str).chain(["wide"]) {
        site.client.create_group(queue, GROUP).await.unwrap();
        site.client.enqueue_all([NewJob::json(queue, "any", "1").unwrap()]).await.unwrap();
    }
    site.client.raise_shards("wide", 6).await.unwrap();
    site.client.enqueue(task("")).await.unwrap();
    site.hold(1).await;
    queues.push(QUEUE.to_owned());
    (site, queues)
}

fn is_on(cluster: &Cluster, queue: &str, node: &Server) -> bool {
    cluster.owner(format!("{{{queue}}}")).port() == node.port()
}

async fn shows_the_healthy_queues(site: &Site<Cluster>, healthy: &[&String], named: &[&String]) {
    site.comes_to_say("/", "Part of the cluster is down").await;
    for path in PAGES {
        let page = site.get(path).await;
        page.says(&["Part of the cluster is down", "leaves out", "wide"]);
        for queue in named {
            page.says(&["leaves out", queue]);
        }
    }
    let (overview, gauges) = (site.get("/").await, site.get("/metrics").await);
    for queue in healthy {
        overview.says(&[&format!("{queue} crew")]);
        gauges.says(&[&format!(r#"rillwork_waiting_jobs{{queue="{queue}",group="crew"}}"#)]);
    }
    for queue in named {
        overview.lacks(&format!("{queue} crew"));
        gauges.says(&[&format!(r#"rillwork_unreadable{{queue="{queue}"}} 1"#)]);
    }
    gauges.says(&[r#"rillwork_unreadable{queue="wide"} 1"#, "rillwork_unreachable_servers 1"]);
}

#[tokio::test]
async fn whichever_node_of_a_cluster_is_down_the_other_queues_are_shown_and_can_be_changed() {
    let (site, queues) = cluster(Cluster::builder().node_timeout(HOUR / 60)).await;
    site.get("/").await.says(&["14 queues"]);
    for node in site.server.nodes() {
        let (lost, healthy): (Vec<_>, Vec<_>) =
            queues.iter().partition(|queue| is_on(&site.server, queue, node));
        let has_worker = !is_on(&site.server, QUEUE, node);
        node.freeze();
        shows_the_healthy_queues(&site, &healthy, &lost).await;
        assert_eq!(site.get("/workers").await.text().contains("holder"), has_worker);
        let page = site.get(&format!("/queue?queue={}", healthy[0])).await;
        site.press(&site.press(&page, "Pause").await, "Resume").await.says(&["Resumed the group"]);

        node.thaw();
        site.comes_to_say("/", "14 queues").await;
        site.get("/metrics").await.says(&["rillwork_unreachable_servers 0"]).lacks("unreadable{");
    }
}

#[tokio::test]
async fn a_dashboard_that_starts_while_the_list_of_queues_is_down_finds_the_others() {
    let (mut site, queues) = cluster(Cluster::builder()).await;
    let node = site.server.owner("rill:queues");
    let healthy: Vec<_> = queues.iter().filter(|queue| !is_on(&site.server, queue, node)).collect();
    node.kill();
    site.router = Dashboard::new(Client::connect(site.server.url()).await.unwrap()).router();

    let page = site.get("/").await;
    page.says(&[
        "Part of the cluster is down",
        "there may be more",
        &format!("Failed {} crew", healthy[0]),
    ]);
    for queue in healthy {
        page.says(&[&format!("{queue} crew")]);
    }
    site.get("/metrics").await.says(&["rillwork_unreachable_servers 1"]);
}

#[tokio::test]
async fn a_node_that_hangs_is_left_for_its_replica() {
    let (mut site, _) = cluster(Cluster::builder().replicas()).await;
    // With a client of its own, so that no worker finds the new primary for it.
    site.router = Dashboard::new(Client::connect(site.server.url()).await.unwrap()).router();
    site.get("/").await.says(&["14 queues"]);
    site.server.wait_until_settled();
    site.server.owner("rill:queues").freeze();
    site.comes_to_say("/", "Part of the cluster is down").await;
    site.comes_to_say("/", "14 queues").await;
}

#[tokio::test]
async fn pages_and_changes_follow_a_failover_under_sentinel() {
    let sentinel = Sentinel::start();
    let url = sentinel.url();
    let site = Site::on(sentinel, url).await;
    site.run(["no", "no"]).await;
    let question = site.get("/replay?queue=task").await;
    let (old, new) = (site.server.primary(), site.server.replica());
    let letters = |server: &Server| server.query::<u64>(&["XLEN", "rill:{task}:group:crew:dead"]);
    eventually("the replica has the letters", async || letters(new) == 2).await;

    old.kill();
    let during = site.ask("/dead").await;
    assert!(during.is_live() && [200, 503].contains(&during.status.as_u16()));
    during.lacks("No dead letters");
    site.server.wait_for_new_primary(old);
    site.comes_to_say("/dead", "2 dead letters").await;
    for path in PAGES {
        site.get(path).await;
    }
    site.submit(&question).await;
    eventually("the new primary has replayed them", async || letters(new) == 0).await;
    site.comes_to_say("/metrics", r#"rillwork_waiting_jobs{queue="task",group="crew"} 2"#).await;
}

/// Has scripts, which is where rillwork reads the time, see a clock that is this far ahead.
fn skew(proxy: &Proxy, seconds: i64) {
    proxy.prefix_scripts(Some(format!(
        "local real = redis
        local redis = setmetatable({{ call = function(name, ...)
          local reply = real.call(name, ...)
          return name == 'TIME' and {{ tostring(reply[1] + {seconds}), reply[2] }} or reply
        end }}, {{ __index = real }}) "
    )));
}

#[tokio::test]
async fn times_go_by_the_servers_clock_whether_it_is_ahead_or_behind() {
    // In this order, since the ids that one thread makes never go back in time.
    for seconds in [-5 * 3600, 5 * 3600] {
        let server = Server::start();
        let proxy = Proxy::start(server.port());
        skew(&proxy, seconds);
        let site = Site::on(server, proxy.url()).await;
        let ahead = jiff::Timestamp::try_from(site.client.server_time().await.unwrap())
            .unwrap()
            .as_second()
            - jiff::Timestamp::try_from(SystemTime::now()).unwrap().as_second();
        assert!((ahead - seconds).abs() < 60, "{ahead}");

        site.client.create_group(QUEUE, GROUP).await.unwrap();
        let later = site.client.enqueue(task("")).delay(HOUR * 5 / 2).await.unwrap();
        site.client.set_schedule(Schedule::every("often", HOUR / 2, task(""))).await.unwrap();
        site.client.pause(QUEUE, GROUP).duration(HOUR * 3 / 2).await.unwrap();
        let page = site.get("/queue?queue=task").await;
        page.says(&["The pause ends in 1h "]).lacks("overdue");
        site.get("/delayed").await.says(&["in 2h "]).lacks("Overdue");
        let job = site.get(&format!("/job?job={later}")).await;
        job.says(&["Enqueued", "Due in 2h "]).lacks("Enqueued in").lacks("h ago").lacks("m ago");
        site.get("/schedules").await.says(&["Active", "never in "]).lacks("in 4h").lacks("in 5h");
        site.get("/metrics").await.says(&[r#"schedule="often"} 0"#]);

        site.client.resume(QUEUE, GROUP).await.unwrap();
        let worker = site.worker().register(async |_: Task, _: Context| Ok(()));
        tokio::spawn(worker.run_until(std::future::pending::<()>()));
        site.comes_to_say("/workers", "Alive task 0 now").await;
    }
}

#[tokio::test]
async fn a_step_of_the_servers_clock_is_followed() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let site = Site::on(server, proxy.url()).await;
    site.client.enqueue(task("")).delay(HOUR * 21 / 2).await.unwrap();
    site.get("/delayed").await.says(&["in 10h "]);
    skew(&proxy, 3 * 3600);
    site.comes_to_say("/delayed", "in 7h ").await;
}
