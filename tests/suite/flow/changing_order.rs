//! A key's order through changes of its limit, replays, moves and an upgrade.

use std::{collections::BTreeMap, time::Duration};

use rillwork::{Client, Context, JobError, JobResult, Limits, NewJob, Priority, Worker};

use super::{
    probe::Probe,
    rig::{HOUR, Rig, one_per_key, over_keys, stop_all, tasks},
};
use crate::{
    stored::formats::begin_in_format_1,
    support::{GROUP, QUEUE, Running, Seen, Task, drain, server_and_client},
};

/// Each of the keys of [`over_keys`], with its numbers in order.
fn in_order_over(keys: u32, jobs: u32) -> BTreeMap<String, Vec<u32>> {
    (0..keys)
        .map(|key| (format!("key-{key}"), (key..jobs).step_by(keys as usize).collect()))
        .collect()
}

#[tokio::test]
async fn a_limit_that_is_lifted_for_a_moment_holds_again_for_the_whole_backlog() {
    let (rig, probe) = (Rig::with(one_per_key()).await, Probe::holding());
    rig.add_keyed("door", 0..200).await;
    let running = rig.start(&probe).await;
    probe.stops_at(&rig, 1).await;
    rig.limits().set_override(Limits::new().concurrency(3)).await.unwrap();
    probe.stops_at(&rig, 3).await;
    rig.limits().set_override(one_per_key()).await.unwrap();
    probe.release(2);
    rig.counts_become([197, 1, 0, 0]).await;
    probe.stops_at(&rig, 3).await;
    probe.release(1);
    probe.stops_at(&rig, 4).await;

    probe.release_all();
    rig.empties().await;
    assert!(probe.started.in_order()[3..].iter().copied().eq(3..200));
    running.stop().await;
}

#[tokio::test]
async fn jobs_that_are_running_when_the_limit_is_set_count_against_it() {
    // More than one call takes stock of.
    const KEYS: u32 = 300;
    let (rig, probe) = (Rig::new().await, Probe::holding());
    let running = Running::start(rig.worker(&probe).concurrency(2000)).await;
    rig.add_all(over_keys(KEYS, 0..KEYS)).await;
    probe.started.reaches(KEYS as usize).await;
    rig.limits().set_override(one_per_key()).await.unwrap();
    rig.add_all(over_keys(KEYS, KEYS..3 * KEYS)).await;
    probe.stops_at(&rig, KEYS as usize).await;

    probe.release_all();
    rig.empties().await;
    assert_eq!((probe.by_key(), probe.peak_for_a_key()), (in_order_over(KEYS, 3 * KEYS), 1));
    running.stop().await;
}

#[tokio::test]
async fn order_holds_for_jobs_that_come_right_after_the_limit_is_set_under_a_fleet() {
    for round in 0..5 {
        let (rig, probe) = (Rig::new().await, Probe::taking(Duration::from_millis(1)));
        let mut workers = Vec::new();
        for slots in [1, 3, 7, 50] {
            workers.push(Running::start(rig.worker(&probe).concurrency(slots)).await);
        }
        rig.limits().set_override(one_per_key()).await.unwrap();
        rig.add_all(over_keys(4, 0..120)).await;
        rig.empties().await;
        assert_eq!((probe.by_key(), probe.peak_for_a_key()), (in_order_over(4, 120), 1), "{round}");
        stop_all(workers).await;
    }
}

#[tokio::test]
async fn entries_that_somebody_has_read_past_the_gate_keep_their_place() {
    let (rig, probe) = (Rig::with(one_per_key()).await, Probe::holding());
    let first = Running::start(rig.worker(&probe).shutdown_timeout(Duration::ZERO)).await;
    rig.add_keyed("door", 0..3).await;
    rig.files(2).await;
    first.stop().await;
    rig.add_keyed("door", 3..9).await;
    rig.server.run(&[
        "XREADGROUP",
        "GROUP",
        GROUP,
        "late",
        "COUNT",
        "3",
        "STREAMS",
        "rill:{task}:stream",
        ">",
    ]);

    let heir = Probe::instant();
    drain(rig.worker(&heir)).await;
    assert!(heir.started.in_order().into_iter().eq(0..9), "{:?}", heir.started);
}

#[tokio::test]
async fn jobs_that_were_under_way_together_go_on_in_order_once_the_limit_is_lowered() {
    let (rig, probe) = (Rig::with(Limits::new().per_key_concurrency(3)).await, Probe::instant());
    let jobs = rig.client.enqueue_all(over_keys(1, 0..6)).await.unwrap();
    let snoozer =
        rig.start(&async |_: Task, _: Context| -> JobResult { Err(JobError::snooze(HOUR)) }).await;
    rig.counts_become([3, 0, 3, 0]).await;
    snoozer.stop().await;
    rig.limits().set_override(one_per_key()).await.unwrap();

    let running = rig.start(&probe).await;
    for job in jobs[..3].iter().rev() {
        probe.stops_at(&rig, 0).await;
        assert!(rig.client.retries(QUEUE, GROUP).run_now(job.id()).await.unwrap());
    }
    rig.empties().await;
    assert_eq!((probe.by_key(), probe.peak()), (in_order_over(1, 6), 1));
    running.stop().await;
}

#[tokio::test]
async fn a_replay_joins_the_back_of_its_key() {
    let (rig, seen) = (Rig::with(one_per_key()).await, Seen::new());
    rig.add_keyed("door", 1200..1202).await;
    drain(rig.worker(&async |_: Task, _: Context| -> JobResult { Err(JobError::permanent("no")) }))
        .await;
    // More than one call files.
    rig.add_keyed("door", 0..1200).await;
    assert_eq!(rig.client.dead_letters(QUEUE, GROUP).replay_all().await.unwrap(), 2);
    rig.add_keyed("door", 1202..1204).await;
    drain(rig.worker(&seen)).await;
    assert!(seen.in_order().into_iter().eq(0..1204));
}

#[tokio::test]
async fn a_low_job_that_has_its_key_is_as_urgent_as_the_high_one_behind_it() {
    let (rig, seen) = (Rig::with(one_per_key().strict_priority(HOUR)).await, Seen::new());
    let low = rig.client.enqueue(Task(0)).key("door").priority(Priority::Low).await.unwrap();
    let snoozer =
        rig.start(&async |_: Task, _: Context| -> JobResult { Err(JobError::snooze(HOUR)) }).await;
    rig.counts_become([0, 0, 1, 0]).await;
    snoozer.stop().await;
    rig.add_all(over_keys(10, 100..150)).await;
    rig.add_all(tasks(1..2).map(|job| job.key("door").priority(Priority::High))).await;
    assert!(rig.client.retries(QUEUE, GROUP).run_now(low.id()).await.unwrap());

    drain(rig.worker(&seen).concurrency(1)).await;
    assert_eq!(seen.in_order()[..2], [0, 1]);
}

#[tokio::test]
async fn a_low_job_that_has_not_started_holds_up_no_high_one_of_its_key() {
    let (rig, probe) = (Rig::with(one_per_key().strict_priority(HOUR)).await, Probe::holding());
    let running = Running::start(rig.worker(&probe).concurrency(1)).await;
    rig.add_keyed("door", 0..1).await;
    rig.add_all(tasks(9..10).map(|job| job.key("door").priority(Priority::Low))).await;
    rig.add_keyed("till", 1..2).await;
    probe.release(1);
    probe.started.reaches(2).await;
    rig.add_all(tasks(2..3).map(|job| job.key("door").priority(Priority::High))).await;
    probe.release_all();
    rig.empties().await;
    assert_eq!(probe.started.in_order(), [0, 1, 2, 9]);
    running.stop().await;
}

#[tokio::test]
async fn filed_jobs_keep_their_order_in_another_queue() {
    const JOBS: u32 = 900;
    let (rig, probe) = (Rig::with(one_per_key()).await, Probe::instant());
    let old = |number: u32| {
        NewJob::json("old", QUEUE, number.to_string()).unwrap().key(format!("key-{}", number % 3))
    };
    rig.add_all((0..JOBS).map(|number| old(number).tenant("é".repeat(100)))).await;
    rig.client.pause("old", GROUP).await.unwrap();
    file_on_the_old_queue(&rig, JOBS).await;
    assert_eq!(rig.client.move_queue("old", QUEUE).await.unwrap().left(), 0);
    assert!(!rig.server.keys().iter().any(|key| key.contains("{old}") && key.contains(":turns")));

    drain(rig.worker(&probe)).await;
    assert_eq!(probe.by_key(), in_order_over(3, JOBS));
}

#[tokio::test]
async fn a_retry_then_filed_jobs_then_unread_ones_keep_their_order_in_another_queue() {
    let (rig, probe) = (Rig::with(one_per_key()).await, Probe::instant());
    rig.client.create_group("old", GROUP).await.unwrap();
    rig.client.limits("old", GROUP).set_override(one_per_key()).await.unwrap();
    let add = async |number| rig.client.enqueue(Old(number)).key("door").await.unwrap();
    let [first, ..] = [add(0).await, add(1).await, add(2).await];
    file_on_the_old_queue(&rig, 2).await;
    let _ = (add(3).await, add(4).await);
    // So that the unread ones move for one group, as the filed ones do.
    rig.client.create_group("old", "audit").await.unwrap();
    rig.server.run(&["XGROUP", "SETID", "rill:{old}:stream", "audit", "$"]);
    assert_eq!(rig.client.move_queue("old", QUEUE).await.unwrap().left(), 0);

    let running = rig.start(&probe).await;
    probe.stops_at(&rig, 0).await;
    assert!(rig.client.retries(QUEUE, GROUP).run_now(first.id()).await.unwrap());
    rig.empties().await;
    assert_eq!(probe.by_key()["door"], [0, 1, 2, 3, 4]);
    rig.forgets_all_keys().await;
    running.stop().await;
}

#[derive(serde::Serialize, serde::Deserialize, rillwork::Job)]
#[job(kind = "task", queue = "old")]
struct Old(u32);

/// A job that starts meanwhile is snoozed.
async fn file_on_the_old_queue(Rig { server, client }: &Rig, jobs: u32) {
    let snooze = async |_: Old, _: Context| -> JobResult { Err(JobError::snooze(HOUR)) };
    let worker = Worker::new(GROUP).client(Client::clone(client));
    let running = Running::start(worker.register(snooze)).await;
    let filed = ["HLEN", "rill:{old}:group:workers:turns:filed"];
    testbed::eventually("all are filed", async || {
        server.query::<u32>(&filed) == jobs
            && client.stats("old", GROUP).await.unwrap().running() == 0
    })
    .await;
    running.stop().await;
}

#[tokio::test]
async fn parked_jobs_keep_their_order_through_an_upgrade_under_running_workers() {
    // More than one call takes over.
    const KEYS: u32 = 300;
    let ((server, client), probe) = (server_and_client().await, Probe::holding());
    begin_in_format_1(&server, QUEUE);
    let rig = Rig { server, client };
    rig.add_all(over_keys(KEYS, 0..4 * KEYS)).await;
    let running =
        Running::start(rig.worker(&probe).limits(QUEUE, one_per_key()).concurrency(2000)).await;
    probe.stops_at(&rig, KEYS as usize).await;
    let parked = ["ZCARD", "rill:{task}:group:workers:parked"];
    assert_eq!(rig.server.query::<u32>(&parked), 3 * KEYS);

    rig.client.upgrade_queue(QUEUE).await.unwrap();
    rig.add_all(over_keys(KEYS, 4 * KEYS..5 * KEYS)).await;
    rig.files(4 * KEYS).await;
    probe.stops_at(&rig, KEYS as usize).await;
    probe.release_all();
    rig.empties().await;
    assert_eq!((probe.by_key(), probe.peak_for_a_key()), (in_order_over(KEYS, 5 * KEYS), 1));
    rig.forgets_all_keys().await;
    running.stop().await;
}
