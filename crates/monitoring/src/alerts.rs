//! Checks that each alert rule finds the one queue or outbox that has its trouble, and no other.

use rillwork::Client;
use testbed::Cluster;

use crate::{
    Outcome, outboxes,
    prometheus::{Prometheus, Series, now},
    shop,
};

const HOUR: f64 = 3600.0;
/// How far `RillworkBacklogGrowing` looks back, in seconds.
const OFFSET: f64 = 300.0;

fn is_only(queue: &str, answer: &[Series]) -> bool {
    matches!(answer, [only] if only.label("queue") == Some(queue))
}

pub(crate) async fn check(prometheus: &Prometheus, client: &Client, cluster: &Cluster) -> Outcome {
    let backlog_reaches = |jobs: u32| {
        let query = format!("min(rillwork_waiting_jobs{{queue=~'deserted|paused'}}) > {jobs}");
        prometheus
            .expect(&format!("the backlog is over {jobs}"), &query, |answer| !answer.is_empty())
    };
    backlog_reaches(1000)?;
    let before_growth = now();
    shop::add_backlog(client, 100).await?;
    backlog_reaches(1100)?;

    let loaded = prometheus.get("rules", &[])?;
    let groups = loaded["groups"].as_array().into_iter().flatten();
    let mut rules: Vec<_> =
        groups.filter_map(|group| group["rules"].as_array()).flatten().collect();
    if rules.is_empty() {
        return Err("Prometheus has loaded no rule".into());
    }
    // This rule goes last: its check kills a node, and losing that node's queues would set off other rules.
    rules.sort_by_key(|rule| rule["name"] == "RillworkServerUnreachable");
    for rule in rules {
        let (name, query) =
            rule["name"].as_str().zip(rule["query"].as_str()).ok_or("a rule has no query")?;
        let finds = |queue| {
            prometheus.expect(&format!("{name} finds {queue}"), query, |it| is_only(queue, it))
        };
        let finds_outbox = |outbox| {
            prometheus.expect(
                &format!("{name} finds {outbox}"),
                query,
                |answer| matches!(answer, [only] if only.label("outbox") == Some(outbox)),
            )
        };
        // Asks a rule at a time when it must fire and at one when it must not, to spare minutes of waiting.
        let fires_only_at = |firing, quiet, is_right: fn(&[Series]) -> bool| -> Outcome {
            let (firing, quiet) =
                (prometheus.query_at(query, firing)?, prometheus.query_at(query, quiet)?);
            if !is_right(&firing) || !quiet.is_empty() {
                return Err(format!(
                    "{name} gives {firing:?} with its cause, and {quiet:?} without"
                )
                .into());
            }
            println!("ok  {name} fires only with its cause");
            Ok(())
        };
        match name {
            "RillworkNoWorkers" | "RillworkOldJobs" | "RillworkScheduleLate" => finds("deserted"),
            "RillworkDeadLetters" => finds("orders"),
            "RillworkQueueUnreadable" => finds("damaged"),
            "RillworkOutboxOldRows" => finds_outbox(outboxes::BEHIND),
            "RillworkOutboxRowsSetAside" => finds_outbox(outboxes::WITH_BAD_ROWS),
            "RillworkRelaySilent" => finds_outbox(outboxes::SILENT),
            "RillworkOutboxesUnreadable" => {
                prometheus.expect(&format!("{name} is quiet"), query, <[_]>::is_empty)?;
                cluster.owner(outboxes::KEY).run(&["SET", outboxes::KEY, "text"]);
                prometheus.expect(&format!("{name} finds the damage"), query, |it| it.len() == 1)
            }
            "RillworkBacklogGrowing" => {
                fires_only_at(before_growth + OFFSET, now() + OFFSET, |it| is_only("deserted", it))
            }
            "RillworkServerUnreachable" => {
                prometheus.expect(&format!("{name} is quiet"), query, <[_]>::is_empty)?;
                let client = Client::connect(cluster.url()).await?;
                for number in 0..8 {
                    client.create_group(&format!("q{number}"), shop::GROUP).await?;
                }
                prometheus.expect(
                    "the cluster's queues are scraped",
                    "rillwork_workers{queue='q7'}",
                    |it| !it.is_empty(),
                )?;
                cluster.owner("{q7}").kill();
                prometheus.expect(&format!("{name} finds a node"), query, |it| it.len() == 1)
            }
            "RillworkMetricsMissing" => fires_only_at(now() + HOUR, now(), |it| it.len() == 1),
            _ => Err(format!("nothing here sets off {name}").into()),
        }?;
    }
    Ok(())
}
