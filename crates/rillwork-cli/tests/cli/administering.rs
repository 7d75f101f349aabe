use std::time::Duration;

use rillwork::Limits;
use serde_json::json;
use testbed::wait_until;

use crate::support::{
    GROUP, NOT_FOUND, QUEUE, REFUSED, Site, USAGE, assert_has, column, drain, hang, start, succeed,
};

#[tokio::test(flavor = "multi_thread")]
async fn a_timed_pause_ends_by_itself() {
    let site = Site::new().await;
    let is_paused = || site.json("stats")[0]["paused"] == true;
    site.run("pause mail --for 1h").ok();
    assert!(is_paused());
    site.run("resume mail").ok();
    site.run("pause mail --for 100ms").ok();
    wait_until("the pause ends", || !is_paused());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_override_changes_only_the_limits_that_it_names() {
    let site = Site::new().await;
    let declared = Limits::new().rate(5, Duration::from_secs(10)).burst(3).concurrency(8);
    drain(site.worker().register(succeed).limits(QUEUE, declared)).await;
    let in_force = async || site.client.limits(QUEUE, GROUP).get().await.unwrap();

    site.run("limits set mail --concurrency 2 --per-key-rate 1/h")
        .ok()
        .prints("5/10s")
        .prints("1/h");
    assert_eq!(
        in_force().await,
        declared.concurrency(2).per_key_rate(1, Duration::from_secs(3600))
    );
    site.run("limits set mail --rate None --per-key-rate none --per-key-concurrency 1").ok();
    assert_eq!(in_force().await, Limits::new().concurrency(2).per_key_concurrency(1));
    let listed = &site.json("limits list")[0];
    assert_has(listed, &json!({ "concurrency": 2, "rate": null, "overridden": true }));
    assert_eq!(listed["declared"]["concurrency"], 8);

    site.run("limits set mail --burst 5").fails(USAGE, "a burst needs a rate");
    site.run("limits set mail").fails(USAGE, "--rate");
    assert_eq!(site.json("limits reset mail")["overridden"], false);
    assert_eq!(in_force().await, declared);
}

#[tokio::test(flavor = "multi_thread")]
async fn schedules_are_set_paused_triggered_and_deleted() {
    let site = Site::new().await;
    let set = "schedules set mail nightly {\"n\":1} --cron 30␣2␣*␣*␣* --time-zone Europe/Berlin";
    let wanted = json!({ "cron": "30 2 * * *", "time_zone": "Europe/Berlin", "paused": false });
    assert_has(&site.json(set), &wanted);
    site.run("schedules set mail hourly 2 --every 1h").ok().prints("every 1h");
    site.run("schedules set mail bad 1 --cron 99␣*␣*␣*␣*").fails(USAGE, "99");

    site.run("schedules pause mail nightly").ok();
    assert_eq!(column(&site.json("schedules list"), "paused"), json!([false, true]));
    assert_eq!(site.json("schedules resume mail nightly")["paused"], false);
    site.run("schedules trigger mail nightly").ok().prints("mail~0~");
    assert_eq!(site.work_off().await, [json!({ "n": 1 })]);

    site.run("schedules delete mail nightly --yes").ok();
    assert_eq!(column(&site.json("schedules list mail"), "schedule"), json!(["hourly"]));
    for verb in ["pause", "resume", "trigger", "delete"] {
        site.run(&format!("schedules {verb} mail nightly")).fails(NOT_FOUND, "no schedule");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_group_is_deleted_only_while_it_has_no_worker() {
    let site = Site::new().await;
    site.run("groups create mail audit").ok();
    site.run("groups set-primary mail audit").ok();
    assert_eq!(column(&site.json("groups list"), "primary"), json!([false, true]));
    let _worker = start(site.worker().register(succeed)).await;

    site.run("groups delete mail senders --yes").fails(REFUSED, "1 live worker");
    site.run("groups delete mail audit --yes").ok();
    site.run("groups delete mail audit --yes").fails(NOT_FOUND, "senders");
    assert_eq!(site.client.groups(QUEUE).await.unwrap(), [GROUP]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queue_keeps_jobs_for_a_rewind_and_takes_a_cap_and_shards() {
    let site = Site::new().await;
    site.run("queues set mail --retention 1d --max-backlog 2").ok();
    site.feed("enqueue mail", "1\n2\n").ok();
    site.run("enqueue mail 3").fails(REFUSED, "cap");
    assert_eq!(site.work_off().await, [1, 2]);

    assert!(site.json("groups rewind mail senders --since 1h␣ago -y")["rewound_to"].is_string());
    assert_eq!(site.work_off().await, [1, 2]);

    site.run("queues set mail --max-backlog none").ok();
    site.run("queues set mail --shards 3 --yes").ok();
    let wanted = json!([{
        "queue": "mail", "format": 2, "shards": 3, "max_backlog": null,
        "retention_ms": 86_400_000, "keep_finished_ms": 0, "keep_at_most": null, "groups": ["senders"],
    }]);
    site.run("queues set mail --shards 2 --yes").fails(REFUSED, "none can be removed");
    site.run("queues set male --retention 1h").fails(NOT_FOUND, "no queue");
    assert_eq!(site.json("queues list"), wanted);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rewind_replaces_dead_letters_and_is_refused_while_a_job_runs() {
    let site = Site::new().await;
    let rewind = "groups rewind mail senders --since 1h␣ago";
    site.run("queues set mail --retention 1d").ok();
    site.bury(["dead"]).await;
    site.run(rewind).fails(REFUSED, "drop their retries and dead letters");
    site.run(&format!("{rewind} --yes")).ok();
    assert_eq!(site.counts().await, [1, 0, 0, 0]);

    let _worker = start(site.worker().register(hang)).await;
    site.counts_become([0, 1, 0, 0]).await;
    site.run(&format!("{rewind} --yes")).fails(REFUSED, "running");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_group_can_be_paused_before_its_first_worker() {
    let site = Site::new().await;
    site.run("enqueue fresh 1").ok();
    site.run("pause fresh").fails(NOT_FOUND, "--group");
    site.run("pause fresh -g later").fails(0, "check the spelling of \"later\"");
    assert_eq!(site.json("groups create fresh later")["paused"], true);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_unique_key_is_freed() {
    let site = Site::new().await;
    let enqueue = || site.json("enqueue mail 1 --unique=-7 --unique-for 1h");
    let first = enqueue();
    assert_eq!(enqueue()["duplicate"], true);
    site.run("free-unique mail -7 --kind other").fails(NOT_FOUND, "see --kind");
    assert_eq!(site.json("free-unique mail -7")["handle"], first["handle"]);
    assert_eq!(enqueue()["duplicate"], false);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queue_is_moved_and_deleted_once_that_is_confirmed() {
    let site = Site::new().await;
    site.run("enqueue old 1 --kind mail").ok();
    site.run("enqueue old 2 --kind mail --delay 30d").ok();
    site.run("queues move old mail").fails(REFUSED, "2 unfinished jobs");
    site.run("queues move none mail --yes").fails(NOT_FOUND, "none");
    site.run("queues move old mail --yes").ok().prints("Moved 2 jobs and 0 schedules");
    assert_eq!(site.counts().await, [1, 0, 1, 0]);

    site.run("queues delete old").fails(REFUSED, "0 unfinished jobs");
    site.run("queues delete old --yes").ok();
    site.run("queues delete old --yes").fails(NOT_FOUND, "old");
    assert_eq!(site.client.queues().await.unwrap(), [QUEUE]);

    let _worker = start(site.worker().register(hang)).await;
    site.counts_become([0, 1, 1, 0]).await;
    site.run("queues delete mail --yes").fails(REFUSED, "live worker");
    site.run("queues move mail new --yes").fails(REFUSED, "still has 1 job");
}
