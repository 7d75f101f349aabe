//! `queues upgrade`.

use serde_json::{Value, json};
use testbed::{Process, Server, Signal, wait_until};

use crate::{
    pty::Terminal,
    support::{INTERRUPTED, NOT_FOUND, REFUSED, Site, USAGE, column},
};

const WORKERS: &str = "rill:{mail}:group:senders:workers";

async fn in_format_1() -> Site {
    let server = Server::start();
    server.run(&["HSET", "rill:{mail}:meta", "format", "1"]);
    Site::on(server).await
}

fn format(site: &Site) -> Value {
    site.json("queues list mail")[0]["format"].clone()
}

/// Writes the record of a live worker that knows only format 1.
fn add_old_worker(site: &Site) {
    let now = jiff::Timestamp::now().as_millisecond();
    site.server.run(&["HSET", WORKERS, "veteran", &format!("3600000 {now} {now} 0")]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upgrade_keeps_the_jobs_and_can_be_repeated() {
    let site = in_format_1().await;
    site.bury(["dead"]).await;
    site.feed("enqueue mail", "1\n2\n").ok();
    site.run("enqueue mail 3 --delay 1h").ok();
    site.run("enqueue new 1").ok();
    assert_eq!(column(&site.json("queues"), "format"), json!([1, 2]));

    let outcome = |upgraded| json!({ "queue": "mail", "format": 2, "upgraded": upgraded });
    assert_eq!(site.json("queues upgrade mail --yes --wait 0"), outcome(true));
    assert_eq!(site.json("queues upgrade mail --yes"), outcome(false));
    site.run("queues upgrade mail").ok().prints("in format 2 already");

    assert_eq!(column(&site.json("queues"), "format"), json!([2, 2]));
    assert_eq!(site.counts().await, [2, 0, 1, 1]);
    site.run("dead replay mail --all --yes").ok();
    let mut payloads = site.work_off().await;
    payloads.sort_by_key(Value::to_string);
    assert_eq!(payloads, [json!("dead"), json!(1), json!(2)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upgrade_needs_a_yes_and_a_queue_that_exists() {
    let site = in_format_1().await;
    let ask = || Terminal::run(site.command("queues upgrade mail")).shows("[y/N]");

    site.run("queues upgrade mail").fails(REFUSED, "add --yes");
    assert!(ask().types("n\n").exits(REFUSED).contains("for good"));
    site.run("queues upgrade mail --yes --wait 30").fails(USAGE, "such as 30s");
    site.run("queues upgrade male --yes").fails(NOT_FOUND, "no queue");
    assert_eq!(column(&site.json("queues"), "format"), json!([1]));

    assert!(ask().types("y\n").exits(0).contains("Upgraded \"mail\" to format 2."));
    assert_eq!(format(&site), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_old_worker_is_waited_for_and_named() {
    let site = in_format_1().await;
    add_old_worker(&site);
    let waiting = || {
        let process = Process::spawn(&mut site.command("queues upgrade mail --yes --wait 1h"));
        wait_until("it says why it waits", || process.stderr().contains("up to 1h"));
        process
    };

    site.run("queues upgrade mail --yes --wait 200ms").fails(REFUSED, "veteran");
    let interrupted = waiting();
    interrupted.signal(Signal::Term);
    assert_eq!(interrupted.wait().code(), Some(INTERRUPTED));
    assert_eq!(format(&site), 1);

    let patient = waiting();
    site.server.run(&["HDEL", WORKERS, "veteran"]);
    assert!(patient.wait().success(), "{}", patient.output());
    assert_eq!(format(&site), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_in_format_1_is_shown_without_a_log() {
    let site = in_format_1().await;
    let job = site.run("enqueue mail 1").ok().stdout.clone();
    let shown = site.json(&format!("job {job}"));
    assert_eq!((&shown["state"], &shown["log"]), (&json!("waiting"), &json!([])));
}
