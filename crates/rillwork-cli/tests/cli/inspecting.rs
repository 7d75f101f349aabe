use rillwork::{Context, Job, JobError, JobResult, Worker};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use testbed::{Process, Signal, eventually, wait_until};

use crate::support::{
    Mail, NOT_FOUND, REFUSED, Site, USAGE, assert_has, column, drain, hang, start,
};

async fn fail(_: Mail, _: Context) -> JobResult {
    Err(std::io::Error::other("the mailbox is full").into())
}

#[tokio::test(flavor = "multi_thread")]
async fn stats_shows_every_queue_and_group_in_aligned_columns() {
    let site = Site::new().await;
    site.bury(["dead"]).await;
    site.run("groups create mail 監査").ok();
    site.feed("enqueue mail --delay 1h", "1\n".repeat(12)).ok();
    site.run("enqueue alone 1 --delay 1h").ok();
    site.run("pause mail -g senders").ok();

    let wanted = "\
QUEUE  GROUP    WAITING  OLDEST  STARTABLE  RUNNING  DELAYED  SUSPENDED  DEAD  WORKERS  STATE
alone  -              0       -          0        0        1          0     0        0  no worker
mail   senders        0       -          0        0       12          0     1        0  paused
mail   監査           0       -          0        0       12          0     0        0  no worker
";
    assert_eq!(site.run("stats").ok().stdout, wanted);

    site.run("enqueue mail 1").ok();
    let rows = site.json("stats -g senders");
    assert_eq!(column(&rows, "waiting"), json!([1]));
    assert!(rows[0]["oldest_waiting_ms"].is_u64(), "{rows}");
    assert_eq!(column(&site.json("stats mail"), "startable"), json!([0, 1]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_queue_hides_no_other() {
    let site = Site::new().await;
    site.run("groups create broken senders").ok();
    site.server.run(&["SET", "rill:{broken}:group:senders:dead", "text"]);
    site.server.run(&["SADD", "rill:queues", "bad name"]);

    site.bury(["dead"]).await;

    for words in ["stats --json", "dead list --json"] {
        let rows = site.run(words).fails(1, "cannot read the queue \"broken\"").json();
        assert_eq!(column(&rows, "queue"), json!(["mail"]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn watching_goes_on_through_an_outage_until_a_signal() {
    let site = Site::new().await;
    let words = "stats --watch --interval 100ms --redis-timeout 1s --json";
    let watch = Process::spawn(&mut site.command(words));
    wait_until("it has looked", || watch.stdout().contains("\"waiting\":0"));

    site.server.kill();
    wait_until("it reports the outage", || !watch.stderr().is_empty());
    site.server.start_again();
    site.run("enqueue mail 1").ok();
    wait_until("it sees the job", || watch.stdout().contains("\"waiting\":1"));

    watch.signal(Signal::Int);
    assert!(watch.wait().success());
    assert!(watch.stdout().lines().all(|line| serde_json::from_str::<Vec<Value>>(line).is_ok()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_job_is_shown_with_its_worker_and_can_be_told_to_stop() {
    let site = Site::new().await;
    let job = site.client.enqueue(Mail(json!({ "to": "ada" }))).await.unwrap();
    let _worker = start(site.worker().name("first").register(hang)).await;
    site.counts_become([0, 1, 0, 0]).await;

    let worker = &site.json("workers")[0];
    assert_has(worker, &json!({ "queue": "mail", "alive": true, "running": 1 }));
    let name = worker["worker"].as_str().unwrap();
    let wanted = json!({ "id": job.id(), "worker": name, "payload": { "to": "ada" } });
    assert_has(&site.json(&format!("pending mail --worker {name}"))[0], &wanted);
    assert_has(&site.json(&format!("job mail {}", job.id())), &wanted);
    assert_eq!(site.json("pending mail --worker other"), json!([]));
    assert_eq!(site.json("pending mail --min-idle 1h"), json!([]));

    assert_eq!(site.json(&format!("cancel {job} --yes"))["outcome"], "asked");
    site.counts_become([0; 4]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_is_shown_with_its_failures_and_its_state_in_each_group() {
    let site = Site::new().await;
    site.run("groups create mail audit").ok();
    let job = site.client.enqueue(Mail(json!(1))).await.unwrap();
    drain(site.worker().register(fail)).await;

    let shown = site.json(&format!("job {job}"));
    let states = json!({ "senders": "retrying", "audit": "waiting" });
    assert_has(&shown, &json!({ "state": "retrying", "states": states, "failures": 1 }));
    assert_has(&shown["history"][0], &json!({ "attempt": 1, "error": "the mailbox is full" }));
    site.run(&format!("job {job}")).ok().prints("waiting in audit").prints("the mailbox is full");
    assert_eq!(site.json(&format!("job {job} -g audit"))["state"], "waiting");
    let failed = column(&site.json("history mail -g senders --last 5m"), "failed");
    assert_eq!(failed.as_array().unwrap().iter().filter_map(Value::as_u64).sum::<u64>(), 1);
    for (last, period) in [("5m", 60_000), ("1d", 1_200_000)] {
        let minutes = site.json(&format!("history mail -g senders --last {last}"));
        let mut minutes = minutes.as_array().unwrap().iter();
        assert_has(
            minutes.next().unwrap(),
            &json!({ "run_p50_ms": null, "timed_over_ms": period }),
        );
        let timed = ["wait_p99_ms", "run_p99_ms"]
            .map(|time| minutes.clone().any(|minute| minute[time].is_u64()));
        assert_eq!(timed, [true; 2]);
    }

    site.run(&format!("job {}", job.id())).fails(USAGE, "a queue and then an id");
    site.run("job mail 01900000-0000-7000-8000-000000000000").fails(NOT_FOUND, "not found");
    assert_eq!(site.json(&format!("cancel mail {} -y", job.id()))["outcome"], "cancelled");
    assert_eq!(site.counts().await, [0; 4]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_finished_job_shows_its_output_and_cannot_be_cancelled() {
    #[derive(Serialize, Deserialize, Job)]
    #[job(kind = "mail", output = u32)]
    struct Double(u32);

    let site = Site::new().await;
    let tracked = site.run("enqueue mail 21 --track").ok().stdout.clone();
    let untracked = site.run("enqueue mail 1").ok().stdout.clone();
    let double = async |Double(number), _: Context| Ok::<_, JobError>(2 * number);
    drain(site.worker().register(double)).await;

    assert_has(&site.json(&format!("job {tracked}")), &json!({ "state": "done", "output": 42 }));
    assert_has(
        &site.json(&format!("job {untracked}")),
        &json!({ "state": "done", "output": null }),
    );
    site.run(&format!("cancel {tracked} --yes")).fails(REFUSED, "is already done");
}

#[tokio::test(flavor = "multi_thread")]
async fn delayed_jobs_and_retries_are_listed_by_time_and_can_be_moved() {
    let site = Site::new().await;
    let retry = site.client.enqueue(Mail(json!("retry"))).await.unwrap();
    drain(site.worker().register(fail)).await;
    site.feed("enqueue mail --delay 2d", "\"late\"\n".repeat(300)).ok();
    let soon = site.run("enqueue mail \"soon\" --at in␣10m").ok().stdout.clone();

    let first = site.run("delayed list mail -n 3 --json");
    let rows = first.fails(0, "These are the first 3").json();
    assert_eq!(column(&rows, "payload"), json!(["soon", "retry", "late"]));
    assert_eq!(column(&rows, "group"), json!([null, "senders", null]));
    assert_eq!(site.run("delayed list mail --all").ok().stdout.lines().count(), 1 + 302);

    site.run(&format!("delayed reschedule {soon} --delay 3h")).ok();
    assert_eq!(column(&site.json("delayed list mail -n 2"), "payload"), json!(["retry", "soon"]));
    site.run(&format!("delayed run mail {}", retry.id())).ok();
    eventually("the retry is ready", async || site.counts().await[0] == 1).await;
    assert_eq!(site.work_off().await, ["retry"]);
    site.run(&format!("delayed run {retry}")).fails(NOT_FOUND, "not waiting for a time");
}

#[tokio::test(flavor = "multi_thread")]
async fn listings_cover_every_queue_and_group_unless_told_otherwise() {
    let site = Site::new().await;
    site.run("groups create mail audit").ok();
    site.bury(["dead"]).await;
    site.run("enqueue mail 1").ok();
    site.run("enqueue mail 2 --delay 1h").ok();
    site.run("enqueue alone 3 --delay 2h").ok();
    let _senders = start(site.worker().register(hang)).await;
    let _audit = start(Worker::new("audit").client(site.client.clone()).register(hang)).await;
    let groups = |words| column(&site.json(words), "group");
    wait_until("all are held", || groups("pending") == json!(["senders", "audit", "audit"]));

    assert_eq!(groups("pending mail -g audit -n 1"), json!(["audit"]));
    assert_eq!(groups("dead"), json!(["senders"]));
    assert_eq!(groups("dead list -g audit"), json!([]));
    assert_eq!(column(&site.json("delayed"), "queue"), json!(["alone", "mail"]));
    assert_eq!(column(&site.json("delayed list mail"), "payload"), json!([2]));
    for noun in ["dead", "delayed", "limits", "schedules", "queues"] {
        assert_eq!(site.json(noun), site.json(&format!("{noun} list")), "{noun}");
    }
    assert_eq!(groups("groups"), json!(["senders", "audit"]));
    site.run("pending male").fails(NOT_FOUND, "no queue");
    site.run("delayed list mail -g auditors").fails(NOT_FOUND, "senders, audit");
}
