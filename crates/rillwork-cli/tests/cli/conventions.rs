//! What holds for every subcommand.

use std::{fs::File, io};

use serde_json::json;
use testbed::Server;

use crate::support::{
    NOT_FOUND, PROBLEMS, Ran, Site, UNREACHABLE, USAGE, assert_has, column, command, file_with,
    without_redis,
};

#[tokio::test(flavor = "multi_thread")]
async fn a_group_may_be_left_out_only_where_there_is_one() {
    let site = Site::new().await;
    assert_has(&site.json("pause mail"), &json!({ "group": "senders", "paused": true }));

    site.run("groups create mail audit").ok();
    site.run("resume mail").fails(USAGE, "choose one with --group: senders, audit");
    site.run("resume mail -g auditors").fails(NOT_FOUND, "senders, audit");
    site.run("stats mail -g auditors").fails(NOT_FOUND, "senders, audit");
    site.run("stats -g auditors").fails(NOT_FOUND, "no queue has a group");
    site.run("resume male").fails(NOT_FOUND, "the queues are \"mail\"");
    assert_eq!(column(&site.json("stats"), "paused"), json!([true, false]));

    site.run("resume ␣mail␣ --group ␣senders").ok();
    assert_eq!(column(&site.json("stats"), "paused"), json!([false, false]));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_url_and_the_prefix_choose_the_queues() {
    let site = Site::new().await;
    let url = &site.url;
    without_redis(&format!("--prefix shop enqueue orders 1 --url {url}")).ok();

    assert_eq!(column(&site.json("stats"), "queue"), json!(["mail"]));
    assert_eq!(column(&site.json("stats --prefix shop"), "queue"), json!(["orders"]));
    without_redis("stats").fails(UNREACHABLE, "none.sock");
    site.run(&format!("stats --url {}", url.replace("redis:", "http:"))).fails(USAGE, "URL");
}

#[test]
fn a_password_is_never_printed() {
    let server = Server::builder().password("right-s3cret").start();
    let wrong = server.url().replace("right", "wrong");
    let run = |url: &str, words: &str| Ran::of(&mut command(url, words));

    let mut runs = vec![
        (run(&server.url(), "doctor"), PROBLEMS),
        (run(&server.url(), "--help"), 0),
        (run(&wrong, "stats"), UNREACHABLE),
        (run(&format!("{wrong}/zero"), "stats"), USAGE),
        (run(&server.url(), &wrong), USAGE),
        (run(&server.url(), &format!("stats {wrong}")), USAGE),
        (run(&server.url(), &format!("stats mail {wrong}")), USAGE),
        (Ran::of(command(&wrong, "serve --help").env("RILLWORK_TOKEN", "s3cret")), 0),
    ];
    server.kill();
    runs.push((run(&server.url(), "stats"), UNREACHABLE));
    for (ran, code) in runs {
        assert!(!format!("{:?}", ran.fails(code, "")).contains("s3cret"), "{ran:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_closed_pipe_ends_quietly_and_cuts_no_change_short() {
    let site = Site::new().await;
    site.bury(["dead"]).await;
    let file = file_with("{}\n".repeat(4500));
    let into_closed_pipe = |words: &str| {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        Ran::of(site.command(words).stdout(writer))
    };

    let enqueue = format!("enqueue mail --json --file {}", file.display());
    for words in ["stats --watch", "dead export mail", "completions zsh", "--help", &enqueue] {
        assert_eq!(into_closed_pipe(words).ok().stderr, "", "{words}");
    }
    assert_eq!(site.counts().await, [4500, 0, 0, 1]);
    into_closed_pipe("doctor").fails(PROBLEMS, "found");
}

#[tokio::test(flavor = "multi_thread")]
#[cfg(target_os = "linux")]
async fn an_export_that_cannot_be_written_fails() {
    let site = Site::new().await;
    site.bury(["dead"]).await;
    let full_disk = File::options().write(true).open("/dev/full").unwrap();
    Ran::of(site.command("dead export mail").stdout(full_disk)).fails(1, "cannot write");
}

#[tokio::test(flavor = "multi_thread")]
async fn durations_rates_and_times_are_read_as_people_type_them() {
    let site = Site::new().await;
    for duration in ["1h30m", "␣1H␣30M␣", "90␣minutes", "1.5h", "1␣hour,␣30␣min", "PT90M"]
    {
        let limits = site.json(&format!("limits set mail --strict-priority {duration}"));
        assert_eq!(limits["strict_priority_ms"], 5_400_000, "{duration}");
    }
    for rate in ["1000/m", "1_000␣/␣MIN", "1000␣per␣minute", "1000/60s"] {
        let limits = site.json(&format!("limits set mail --rate {rate}"));
        assert_eq!(limits["rate"], json!({ "count": 1000, "period_ms": 60_000 }), "{rate}");
    }
    for time in ["2090-01-31T08:00:00Z", "2090-01-31␣09:00+01:00", "␣2090-01-31t08:00z"] {
        site.run(&format!("enqueue mail 1 --at {time}")).ok();
    }
    let due = column(&site.json("delayed list mail"), "due_at");
    assert_eq!(due, json!(vec!["2090-01-31T08:00:00.000Z"; 3]));

    for (words, hint) in [
        ("pause mail --for 30", "such as 30s"),
        ("pause mail --for 1␣month", "such as 30s"),
        ("pause mail --for=-5s", "such as 30s"),
        ("limits set mail --rate 100", "such as 100/s"),
        ("limits set mail --concurrency 1,000", "whole number"),
        ("enqueue mail 1 --at 2090-01-31␣09:00", "with its offset"),
    ] {
        site.run(words).fails(USAGE, hint);
    }
}

#[test]
fn help_and_completions_need_no_server() {
    for shell in ["bash", "zsh", "fish", "PowerShell"] {
        without_redis(&format!("completions {shell}")).ok().prints("import-list").prints("per-key");
    }
    without_redis("--help").ok().prints("Exit codes");
    without_redis("").fails(USAGE, "Usage:");
    without_redis("stat").fails(USAGE, "'stats'");
}
