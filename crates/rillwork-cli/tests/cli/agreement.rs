//! The command and the dashboard tell the same of every queue, also of a damaged one.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
};

use rillwork::QueueInfo;
use serde_json::json;

use crate::{
    serve::Served,
    support::{GROUP, NOT_FOUND, PROBLEMS, QUEUE, Site},
};

/// A line for each group that was counted, and for each queue that could not be.
type Account = BTreeSet<String>;

fn by_the_command(site: &Site) -> Account {
    let ran = site.run("stats --json");
    let rows = ran.json();
    let counted = rows.as_array().unwrap().iter().map(|row| {
        let [queue, group] = ["queue", "group"].map(|name| row[name].as_str().unwrap_or_default());
        format!("{queue}@{group}: {} waiting, paused {}", row["waiting"], row["paused"])
    });
    let unreadable = ran.stderr.lines().filter_map(|line| {
        let (queue, _) = line.strip_prefix("cannot read the queue \"")?.split_once('"')?;
        Some(format!("{queue}: unreadable"))
    });
    counted.chain(unreadable).collect()
}

fn by_the_dashboard(served: &Served) -> Account {
    let metrics = served.get("/metrics");
    let series = |name: &str| -> Vec<(Vec<&str>, &str)> {
        let start = format!("rillwork_{name}{{");
        let lines = metrics.lines().filter_map(|line| line.strip_prefix(&start)?.split_once("} "));
        lines
            .map(|(labels, value)| (labels.split('"').skip(1).step_by(2).collect(), value))
            .collect()
    };
    let counted = series("waiting_jobs").into_iter().zip(series("paused"));
    let counted = counted.map(|((labels, waiting), (_, paused))| {
        format!("{}: {waiting} waiting, paused {}", labels.join("@"), paused == "1")
    });
    let unreadable = series("unreadable").into_iter();
    counted.chain(unreadable.map(|(labels, _)| format!("{}: unreadable", labels[0]))).collect()
}

/// Both must give these lines, and one for the site's own queue.
#[track_caller]
fn assert_both_tell(site: &Site, lines: &[&str]) -> Served {
    let sound = ["mail@senders: 0 waiting, paused false"];
    let wanted: Account = lines.iter().chain(&sound).map(ToString::to_string).collect();
    let served = Served::start(&mut site.command("serve"));
    assert_eq!(by_the_command(site), wanted, "the command");
    assert_eq!(by_the_dashboard(&served), wanted, "the dashboard");
    served
}

#[tokio::test(flavor = "multi_thread")]
async fn any_damage_to_one_queue_hides_no_other() {
    let site = Site::new().await;
    for queue in ["garbled", "mistyped", "newer"] {
        site.client.create_group(queue, GROUP).await.unwrap();
    }
    site.server.run(&["HSET", "rill:{garbled}:meta", "shards", "many"]);
    site.server.run(&["SET", "rill:{mistyped}:group:senders:dead", "text"]);
    site.server.run(&["HSET", "rill:{newer}:meta", "format", "99"]);

    assert_both_tell(&site, &["garbled: unreadable", "mistyped: unreadable", "newer: unreadable"]);
    site.run("workers").fails(1, "cannot read the queue \"garbled\"");
    site.run("doctor").fails(PROBLEMS, "").prints("unreadable: queue garbled");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queue_whose_keys_are_lost_is_reported() {
    let site = Site::new().await;
    site.client.create_group("lost", GROUP).await.unwrap();
    site.server.run(&["DEL", "rill:{lost}:meta"]);

    let served = assert_both_tell(&site, &["lost: unreadable"]);
    assert!(served.get("/").contains("is listed, but Redis does not have its keys"));
    site.run("stats lost").fails(NOT_FOUND, "is listed, but Redis does not have its keys");
    site.run("doctor").fails(PROBLEMS, "").prints("SREM");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queue_with_no_group_shows_nothing_of_a_group_to_come() {
    let site = Site::new().await;
    for (queue, group) in [("one", "any"), ("two", "first")] {
        site.run(&format!("enqueue {queue} 1")).ok();
        site.run(&format!("pause {queue} --group {group}")).ok();
    }

    let lines = ["one@: 1 waiting, paused false", "two@: 1 waiting, paused false"];
    let served = assert_both_tell(&site, &lines);
    assert!(served.get("/queue?queue=two").contains("No worker has ever joined"));
}

// Only a reader of the test's own can delete the group at the right moment.
#[tokio::test(flavor = "multi_thread")]
async fn a_group_that_is_deleted_while_its_queue_is_read_is_left_out_alone() {
    let Site { client, server: _server, .. } = Site::new().await;
    client.create_group(QUEUE, "retired").await.unwrap();
    let is_deleted = AtomicBool::new(false);
    let read = async |queue: QueueInfo| {
        if !is_deleted.swap(true, Ordering::Relaxed) {
            client.delete_group(QUEUE, "retired").await?;
        }
        for group in queue.groups() {
            client.workers(queue.name(), group).await?;
        }
        Ok(queue.groups().to_vec())
    };

    let survey = client.survey(&[QUEUE.to_owned()], read).await.unwrap();

    assert_eq!(json!(survey.found()), json!([[QUEUE, [GROUP]]]));
    assert!(survey.unreadable().is_empty(), "{survey:?}");
}
