//! A job that waits for its turn is off its stream, and all that is said of it stays true.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use rillwork::{Cancellation, Context, DeadReason, Job, JobState, NewJob, Priority};
use serde::{Deserialize, Serialize};
use testbed::eventually;

use super::{
    probe::Probe,
    rig::{HOUR, LEASE, Rig, one_per_key},
};
use crate::support::{GROUP, QUEUE, Running, Seen, Task, drain};

const STREAM: &str = "rill:{task}:stream";

#[derive(Serialize, Deserialize, Job)]
struct Summary;

#[tokio::test]
async fn status_pending_and_cancel_find_a_job_once_its_first_entry_is_freed() {
    let (rig, probe) = (Rig::with(one_per_key()).await, Probe::holding());
    let add =
        async |number| rig.client.enqueue(Task(number)).tenant("acme").key("door").await.unwrap();
    let [first, second, third] = [add(0).await, add(1).await, add(2).await];
    let running = rig.start(&probe).await;
    probe.started.reaches(1).await;
    eventually("the stream is freed", async || rig.server.query::<u32>(&["XLEN", STREAM]) == 0)
        .await;

    rig.counts_become([2, 1, 0, 0]).await;
    assert_eq!(first.status().await.unwrap().state(), JobState::Running);
    assert_eq!(second.status().await.unwrap().state(), JobState::Waiting);
    let pending = rig.client.xpending(QUEUE, GROUP).entries().await.unwrap();
    let pending: Vec<_> =
        pending.iter().map(|job| (job.handle().to_string(), job.tenant(), job.key())).collect();
    assert_eq!(pending, [(first.to_string(), Some("acme"), Some("door"))]);
    assert_eq!(
        rig.client.find(QUEUE, third.id()).await.unwrap().unwrap().to_string(),
        third.to_string()
    );

    assert_eq!(second.cancel().await.unwrap(), Cancellation::Cancelled);
    assert_eq!(first.cancel().await.unwrap(), Cancellation::Asked);
    probe.release_all();
    rig.empties().await;
    assert_eq!(probe.started.in_order(), [0, 2]);
    assert_eq!(second.status().await.unwrap().state(), JobState::Cancelled);
    assert_eq!(third.status().await.unwrap().state(), JobState::Done);
    running.stop().await;
}

#[tokio::test]
async fn long_lines_keep_their_order_and_their_counts_through_random_cancels() {
    for seed in 0..3 {
        let (rig, probe, mut dice) =
            (Rig::with(one_per_key()).await, Probe::holding(), Rng::with_seed(seed));
        let running = Running::start(rig.worker(&probe).concurrency(dice.usize(1..4))).await;
        let (mut wanted, mut handles) = (BTreeMap::<_, Vec<u32>>::new(), Vec::new());
        for round in 0..6 {
            let mut places = Vec::new();
            let jobs = (round * 150..(round + 1) * 150).map(|number| {
                let most = dice.u32(1..60);
                let key = dice.u32(..most) / 2;
                places.push((format!("key-{key}"), number));
                let priority = [Priority::Normal, Priority::High, Priority::Low][key as usize % 3];
                NewJob::new(Task(number))
                    .tenant(format!("{}", key % 20))
                    .key(format!("key-{key}"))
                    .priority(priority)
            });
            let added = rig.client.enqueue_all(jobs.collect::<Vec<_>>()).await.unwrap();
            for (handle, (key, number)) in added.into_iter().zip(places) {
                wanted.entry(key.clone()).or_default().push(number);
                handles.push((handle, key, number));
            }
            probe.release(dice.usize(..60));
            for _ in 0..dice.usize(..120) {
                let (handle, key, number) = handles.swap_remove(dice.usize(..handles.len()));
                if handle.cancel().await.unwrap() == Cancellation::Cancelled {
                    wanted.get_mut(&key).unwrap().retain(|&other| other != number);
                }
            }
        }
        probe.release_all();
        rig.empties().await;

        // One that was asked to stop before it began has not run.
        let ran = probe.started.sorted();
        let may_not_run = |number: &u32| !handles.iter().any(|(.., kept)| kept == number);
        for numbers in wanted.values_mut() {
            numbers.retain(|number| ran.contains(number) || !may_not_run(number));
        }
        wanted.retain(|_, numbers| !numbers.is_empty());
        assert_eq!(probe.by_key(), wanted, "seed {seed}");
        rig.forgets_all_keys().await;
        running.stop().await;
    }
}

#[tokio::test]
async fn cancelling_all_of_a_paused_tenants_jobs_leaves_only_its_pause() {
    let rig = Rig::new().await;
    let acme = rig.client.tenant(QUEUE, GROUP, "acme");
    acme.pause().await.unwrap();
    let job = |number| NewJob::new(Task(number)).tenant("acme").key(format!("{}", number.min(60)));
    let jobs = rig.client.enqueue_all((0..160).map(job)).await.unwrap();
    let running = rig.start(&Probe::instant()).await;
    rig.files(160).await;
    running.stop().await;
    for job in jobs {
        assert_eq!(job.cancel().await.unwrap(), Cancellation::Cancelled);
    }
    acme.resume().await.unwrap();
    rig.forgets_all_keys().await;
}

#[tokio::test]
async fn entries_of_other_programs_are_filed_with_their_ids_kinds_and_priorities() {
    let (rig, seen) = (Rig::with(one_per_key()).await, Seen::new());
    rig.client.pause(QUEUE, GROUP).await.unwrap();
    rig.add_with(Priority::Low, 0..1).await;
    let high = format!("{STREAM}:high");
    rig.server.run(&["XADD", &high, "*", "kind", "task", "payload", "1"]);
    rig.server.run(&["XADD", STREAM, "*", "payload", "2"]);
    rig.server.run(&["XADD", STREAM, "*", "nonsense", "3"]);
    let note = {
        let seen = seen.clone();
        move |Task(number), ctx: Context| {
            seen.add((number, ctx.priority().to_string(), ctx.handle().to_string()));
            async { Ok(()) }
        }
    };
    // This group reads them plainly, for comparison.
    drain(rillwork::Worker::new("plain").client(rig.client.clone()).register(note.clone())).await;
    let plainly = seen.sorted();

    let running = rig.start(&note).await;
    rig.files(4).await;
    let filed = rig.client.handle::<()>(&plainly[2].2).unwrap();
    assert_eq!(filed.status().await.unwrap().state(), JobState::Waiting);
    rig.client.resume(QUEUE, GROUP).await.unwrap();
    rig.counts_become([0, 0, 0, 1]).await;
    let mut by_turns = seen.in_order().split_off(3);
    by_turns.sort();
    assert_eq!(by_turns, plainly);
    let letter_in = async |group| {
        let letter =
            rig.client.dead_letters(QUEUE, group).list().await.unwrap().into_iter().next().unwrap();
        (letter.id(), letter.reason())
    };
    assert_eq!(letter_in(GROUP).await, (letter_in("plain").await.0, DeadReason::Malformed));
    running.stop().await;
}

#[tokio::test]
async fn a_consumer_that_pulls_gets_jobs_by_turns() {
    let rig = Rig::new().await;
    let job =
        |number: u32| NewJob::new(Task(number)).tenant(if number < 5 { "large" } else { "small" });
    rig.add_all((0..6).map(job)).await;
    let consumer = crate::support::worker(&rig.client).pull::<Task>().await.unwrap();
    let mut order = Vec::new();
    while let Some(job) = consumer.next(Duration::ZERO).await.unwrap() {
        order.push(job.0);
        job.ack().await.unwrap();
    }
    assert_eq!(order, [0, 1, 5, 2, 3, 4]);
    rig.forgets_all_keys().await;
    consumer.close().await.unwrap();
}

#[tokio::test]
async fn a_late_success_of_a_job_that_is_back_in_its_line_leaves_its_key_usable() {
    const REDO: &str = "rill:{task}:group:workers:redo";
    let (rig, probe) = (Rig::with(one_per_key()).await, Probe::holding());
    let acme = rig.client.tenant(QUEUE, GROUP, "acme");
    rig.add_all((0..3).map(|number| NewJob::new(Task(number)).tenant("acme").key("door"))).await;
    let late = Running::start(rig.worker(&probe).concurrency(1).lease(HOUR)).await;
    probe.started.reaches(1).await;

    acme.pause().await.unwrap();
    let entry: String = rig.server.query(&[
        "EVAL",
        "return redis.call('XRANGE', KEYS[1], '-', '+')[1][1]",
        "1",
        REDO,
    ]);
    rig.server.run(&["XCLAIM", REDO, GROUP, "ghost", "0", &entry, "IDLE", "3600000", "JUSTID"]);
    let rescuer = Running::start(rig.worker(&probe).lease(LEASE)).await;
    rig.files(3).await;
    rescuer.stop().await;
    acme.resume().await.unwrap();

    probe.release_all();
    rig.empties().await;
    assert_eq!(probe.started.in_order(), [0, 0, 1, 2]);
    rig.forgets_all_keys().await;
    late.stop().await;
}

#[tokio::test]
async fn a_job_that_is_cancelled_after_somebody_has_read_it_past_the_gate_has_its_ending() {
    let (rig, seen) = (Rig::with(one_per_key()).await, Seen::new());
    rig.add_keyed("door", 0..1).await;
    drain(rig.worker(&seen)).await;
    let job = rig.client.enqueue(Task(1)).key("door").track().await.unwrap();
    rig.add_keyed("door", 2..3).await;
    rig.server.run(&["XREADGROUP", "GROUP", GROUP, "late", "STREAMS", STREAM, ">"]);
    job.cancel().await.unwrap();

    drain(rig.worker(&seen)).await;
    assert_eq!(seen.in_order(), [0, 2]);
    assert_eq!(job.status().await.unwrap().state(), JobState::Cancelled);
    assert!(!rig.server.keys().iter().any(|key| key.ends_with(":stopping")));
}

#[tokio::test]
async fn deleting_its_group_or_its_queue_cancels_a_filed_job_for_its_batch_and_leaves_nothing() {
    for deletes_the_queue in [true, false] {
        let rig = Rig::with(one_per_key().per_tenant_rate(1, HOUR)).await;
        rig.client.tenant(QUEUE, GROUP, "acme").pause().duration(HOUR).await.unwrap();
        let job = |n| NewJob::new(Task(n)).tenant("acme").key(format!("{}", n % 20));
        let batch = rig.client.enqueue_all((0..1200).map(job)).then(Summary).await.unwrap();
        let running = rig.start(&Probe::instant()).await;
        rig.files(1200).await;
        running.stop().await;

        if deletes_the_queue {
            rig.client.delete_queue(QUEUE).await.unwrap();
        } else {
            rig.client.delete_group(QUEUE, GROUP).await.unwrap();
        }
        rig.forgets_all_keys().await;
        let callback = batch.callback().status().await.unwrap();
        assert_eq!(callback.state(), JobState::Waiting, "queue deleted: {deletes_the_queue}");
    }
}
