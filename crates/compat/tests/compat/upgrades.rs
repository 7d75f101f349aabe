//! Queues are upgraded to format 2 while released programs are still about.

use std::time::Duration;

use rillwork::ErrorKind;
use testbed::{Process, Signal, wait_until};
use tokio::time::{Instant, timeout};

use crate::programs::Version::{Present, Released};
use crate::site::{QUEUES, Site, journal_of, stop};
use crate::staged::Staged;

/// Jobs that exercise each of a worker's scripts, and its plain read.
const ASSORTED: [&str; 7] = [
    "plain",
    "plain.flaky",
    "plain.lead",
    "plain.broken",
    "task.high.lead",
    "keyed.key=d.flaky",
    "keyed.key=d",
];

fn assorted(label: &str) -> [String; 7] {
    ASSORTED.map(|stem| format!("{stem}.{label}"))
}

async fn upgrade_all(site: &Site) {
    for queue in QUEUES {
        site.client.upgrade_queue(queue).await.unwrap();
    }
    assert_eq!(site.formats(), [2; 4]);
}

fn thaw(worker: &Process) {
    let spells = || journal_of(worker).all("unready").count();
    let before = spells();
    worker.signal(Signal::Cont);
    wait_until("the thawed worker finds that it cannot work", || spells() > before);
}

#[tokio::test]
async fn an_upgrade_waits_for_a_live_released_worker_and_then_names_it() {
    const PATIENCE: Duration = Duration::from_millis(1500);
    let site = Site::of_the_release().await;
    let (staged, released) = Staged::on(&site, "alive", Released);
    let present = site.start_worker(Present);

    let start = Instant::now();
    let error = site.client.upgrade_queue("task").timeout(PATIENCE).await.unwrap_err();
    assert!(start.elapsed() >= PATIENCE, "it gave up after {:?}", start.elapsed());
    assert_eq!(error.kind(), ErrorKind::InUse, "{error}");
    let workers = site.client.workers("task", "workers").await.unwrap();
    assert_eq!(workers.len(), 2);
    for worker in &workers {
        let is_released = worker.name().contains(&format!("-{}-", released.pid()));
        assert_eq!(error.to_string().contains(worker.name()), is_released, "{worker:?} in {error}");
    }
    assert_eq!(site.formats(), [1; 4]);

    // An upgrade that is still waiting goes on once the released worker has left.
    let mut upgrade = site.client.upgrade_queue("task").into_future();
    assert!(timeout(PATIENCE, &mut upgrade).await.is_err());
    stop(&released);
    assert!(upgrade.await.unwrap());
    upgrade_all(&site).await;

    staged.set_free(|_| Present, Present);
    site.finish().await;
    stop(&present);
    site.check_endings(Present);
}

#[tokio::test]
async fn a_released_worker_that_was_frozen_holding_jobs_loses_none_when_it_thaws() {
    let site = Site::of_the_release().await;
    let (staged, released) = Staged::on(&site, "frozen", Released);
    site.silence(&released, Signal::Stop);
    upgrade_all(&site).await;

    // The released worker's handlers can succeed once it thaws, so it tries to settle their jobs with its own scripts.
    staged.set_free(|_| Present, Present);
    thaw(&released);
    site.run(Present, "enqueue", &assorted("thawed"));
    let present = site.start_worker(Present);
    site.finish().await;
    stop(&present);
    site.check_endings(Present);
}

#[tokio::test]
async fn a_released_worker_that_thaws_with_its_handlers_still_running_keeps_no_job() {
    let site = Site::of_the_release().await;
    let held =
        ["plain.held=gate.lead", "task.held=gate", "keyed.key=e.held=gate"].map(String::from);
    site.run(Released, "enqueue", &held);
    let released = site.start_worker(Released);
    wait_until("it holds the jobs", || journal_of(&released).names("started").len() == held.len());
    site.silence(&released, Signal::Stop);
    upgrade_all(&site).await;

    // The thawed worker goes on renewing whatever leases it can.
    thaw(&released);
    let present = site.start_worker(Present);
    wait_until("they are taken over", || journal_of(&present).names("started").len() == held.len());
    site.open("gate");
    site.finish().await;
    site.check_endings(Present);
}

#[tokio::test]
async fn a_released_worker_that_was_frozen_in_a_blocked_read_loses_no_job_when_it_thaws() {
    let site = Site::of_the_release().await;
    let released = site.start_worker(Released);
    // The worker's blocking read soon times out, so it may take several tries to give that read a job.
    for attempt in 0.. {
        assert!(attempt < 20, "the frozen worker was never in a read");
        wait_until("it waits in a read", || site.server.info::<u32>("blocked_clients") > 0);
        site.silence(&released, Signal::Stop);
        site.run(Present, "enqueue", &[format!("plain.lead.in-the-read-{attempt}")]);
        if site.client.stats("plain", "workers").await.unwrap().running() > 0 {
            break;
        }
        released.signal(Signal::Cont);
        site.finish().await;
    }
    upgrade_all(&site).await;

    // No other worker runs yet, so the released one has these jobs to itself when it thaws.
    site.run(Present, "enqueue", &assorted("frozen"));
    thaw(&released);
    site.run(Present, "enqueue", &assorted("thawed"));
    let present = site.start_worker(Present);
    site.run(Present, "enqueue", &assorted("shared"));
    site.finish().await;
    stop(&present);
    site.check_endings(Present);
}

#[tokio::test]
async fn what_a_released_producer_stores_during_an_upgrade_runs() {
    let site = Site::of_the_release().await;
    let present = site.start_worker(Present);
    let producers = ["plain.lead", "task.high.flaky", "keyed.key=f", "task.soon"]
        .map(|stem| site.spawn(Released, "trickle", &["over", stem].map(String::from)));
    let stored = |producer: &Process| journal_of(producer).all("stored").count();
    wait_until("each has stored some", || producers.iter().all(|producer| stored(producer) > 5));
    upgrade_all(&site).await;

    // Each producer may be refused, or may go on until it next reads the queue's format.
    for producer in &producers {
        let before = stored(producer);
        wait_until("it has met the new format", || {
            producer.exit_status().is_some() || stored(producer) > before + 5
        });
    }
    site.open("over");
    for producer in &producers {
        let is_sound = producer.wait().success() || producer.stderr().contains("format");
        assert!(is_sound, "{}", producer.stderr());
    }
    site.finish().await;
    stop(&present);
    site.check_endings(Present);
}

#[tokio::test]
async fn a_released_program_that_starts_afterwards_is_refused() {
    let site = Site::of_the_release().await;
    site.run(Released, "enqueue", &assorted("before"));
    upgrade_all(&site).await;

    for (command, args) in [("work", &[][..]), ("enqueue", &assorted("after"))] {
        let late = site.spawn(Released, command, args);
        assert!(!late.wait().success(), "{command} was not refused");
        assert!(late.stderr().contains("format"), "{}", late.stderr());
        assert_eq!(late.stdout(), "");
    }
    let present = site.start_worker(Present);
    site.finish().await;
    stop(&present);
    site.check_endings(Present);
}
