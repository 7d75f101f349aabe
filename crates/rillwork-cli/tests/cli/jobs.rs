//! `jobs`.

use rillwork::{Context, JobLog, JobResult, Worker};
use serde_json::json;
use tracing_subscriber::prelude::*;

use crate::{
    pty::Terminal,
    support::{Mail, NOT_FOUND, REFUSED, Site, USAGE, assert_has, column, drain, succeed},
};

#[tokio::test(flavor = "multi_thread")]
async fn it_lists_by_each_filter_in_one_queue_or_all() {
    let site = Site::new().await;
    site.bury(["bounced"]).await;
    site.run("enqueue mail 1 --tag order-1 --tag vip --key k").ok();
    let job = site.run("enqueue mail 2 --tag order-2 --tenant acme --delay 1h").ok().stdout.clone();
    site.feed("enqueue sms --tag-field order", "{\"order\": \"order-1\"}\n").ok();
    let states = |words: &str| column(&site.json(&format!("jobs {words}")), "state");
    assert_eq!(states("mail"), json!(["waiting", "delayed", "dead"]));
    assert_eq!(states("list --tag order-1"), json!(["waiting", "waiting"]));
    assert_eq!(states("--tag order-1 --tag vip"), json!(["waiting"]));
    assert_eq!(states("mail --state Dead,delayed"), json!(["delayed", "dead"]));
    assert_eq!(states("--key k"), json!(["waiting"]));
    assert_eq!(states("--tenant acme --kind mail"), json!(["delayed"]));
    assert_eq!(states("--containing BOUNCED"), json!(["dead"]));
    assert_eq!(states("--since 2100-01-01T00:00Z"), json!([]));
    assert_eq!(states(&format!("--find id={}", job.trim().to_uppercase())), json!(["delayed"]));
    assert_eq!(states("--find tag=order-2"), json!(["delayed"]));
    assert_eq!(site.json("jobs --tag vip")[0]["tags"], json!(["order-1", "vip"]));
    assert!(site.run("jobs -n 1").ok().prints("waiting").stderr.contains("the first 1"));
    site.run("jobs --tag none").ok().prints("No job matches.");
    site.run("jobs male").fails(NOT_FOUND, "male");
    site.run("jobs --state lost").fails(USAGE, "the states are waiting");
    site.run(&format!("jobs erase sms --yes --find {job}"))
        .fails(NOT_FOUND, "of the queue \"mail\"");
}

#[tokio::test(flavor = "multi_thread")]
async fn it_changes_all_that_match_once_that_is_confirmed() {
    let site = Site::new().await;
    site.bury(["a", "b"]).await;
    for (payload, tag) in [(1, "x"), (2, "x"), (3, "y")] {
        site.run(&format!("enqueue mail {payload} --tag {tag} --delay 1h")).ok();
    }
    site.run("jobs erase mail --yes").fails(USAGE, "with --all");
    site.run("jobs erase --find x --yes").fails(USAGE, "use --tag");
    site.run("jobs erase --tag x").fails(REFUSED, "no way back");
    assert_eq!(site.counts().await, [0, 0, 3, 2]);
    for (words, outcome, counts) in [
        ("run --tag x", json!({"started": 2}), [2, 0, 1, 2]),
        ("cancel mail --tag y", json!({"cancelled": 1}), [2, 0, 0, 2]),
        ("replay mail --all", json!({"replayed": 2}), [4, 0, 0, 0]),
        ("erase --tag x", json!({"erased": 2}), [2, 0, 0, 0]),
    ] {
        assert_eq!(
            (site.json(&format!("jobs {words} --yes")), site.counts().await),
            (outcome, counts)
        );
    }
    let replayed = &site.json("jobs")[0];
    assert_eq!(replayed["past_runs"][0]["reason"], "permanent");
    site.run(&format!("job {}", replayed["handle"].as_str().unwrap()))
        .ok()
        .prints("after it had died");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_question_names_the_group_and_counts_each_job_once() {
    let site = Site::new().await;
    for group in ["senders", "auditors"] {
        drain(Worker::new(group).client(site.client.clone()).register(succeed)).await;
    }
    site.feed("enqueue mail", "1\n2\n3\n").ok();
    assert_eq!(site.json("jobs mail").as_array().unwrap().len(), 6);
    for (words, place) in [
        ("cancel mail", r#""mail""#),
        ("erase", "every queue"),
        ("cancel mail --group auditors", r#"the group "auditors" of "mail""#),
        ("erase --group auditors", r#"the group "auditors" of every queue"#),
    ] {
        let question = Terminal::run(site.command(&format!("jobs {words} --all"))).shows("[y/N]");
        let screen = question.types("n\n").exits(REFUSED);
        assert!(screen.contains(&format!("all jobs (3 listed) in {place}")), "{screen:?}");
    }
}

#[tokio::test]
async fn a_finished_job_shows_its_run_its_output_and_its_log() {
    // While tracing knows of just one subscriber, a call site that another test reaches first is
    // switched off for all.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let _guard = tracing_subscriber::registry().with(JobLog::new()).set_default();
    let site = Site::new().await;
    let set = site.json("queues set mail --keep-finished 7d --keep-at-most 10");
    assert_has(&set, &json!({"keep_finished_ms": 604_800_000, "keep_at_most": 10}));
    assert_eq!(site.json("queues set mail --keep-at-most 20")["keep_finished_ms"], 604_800_000);
    let job = site.run("enqueue mail 7").ok().stdout.clone();
    let chatty = async |_: Mail, _: Context| -> JobResult {
        tracing::info!("sent \u{1b}[31mit");
        Ok(())
    };
    drain(site.worker().name("ann").register(chatty)).await;

    let shown = site.json(&format!("job {job}"));
    assert_has(&shown, &json!({"state": "done", "inferred": false, "payload": 7}));
    assert!(shown["run"]["worker"].as_str().unwrap().starts_with("ann"));
    assert_eq!(shown["run"], site.json("jobs --state done")[0]["run"]);
    assert_eq!(shown["log"][0]["events"][0]["message"], "sent \u{1b}[31mit");
    let ran = site.run(&format!("job {job}"));
    assert!(!ran.ok().prints("Took").prints("INFO").stdout.contains('\u{1b}'));

    site.run("queues set mail --keep-finished none").fails(REFUSED, "drop");
    site.run("queues set mail --keep-finished none --yes").ok();
    site.run("queues set mail --keep-at-most 5").fails(USAGE, "--keep-finished");
    assert_eq!(site.json("jobs"), json!([]));
}
