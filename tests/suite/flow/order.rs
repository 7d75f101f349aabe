//! With a limit of one, a key's jobs finish in the order in which they became ready.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;
use rillwork::{Backoff, Context, Handler, JobError, JobResult, NewJob, Priority, async_trait};
use testbed::{Fault, eventually};
use tokio::time::sleep;

use super::{
    probe::Probe,
    rig::{HOUR, LEASE, Rig, crash, one_per_key, stop_all, tasks},
};
use crate::support::{GROUP, QUEUE, Running, Task, counts, drain};

#[tokio::test]
async fn a_key_is_held_through_backoff_and_a_dead_letter_lets_the_next_go() {
    let (rig, probe) = (Rig::with(one_per_key()).await, Probe::instant());
    let counter = probe.clone();
    let handler = move |Task(number), ctx: Context| {
        drop(counter.enter(number, &ctx));
        let fails = number == 1 || (number == 0 && ctx.attempt() == 1);
        async move { if fails { Err("it fails".into()) } else { Ok(()) } }
    };
    let backoff = Backoff::fixed(Duration::from_millis(50));
    rig.add_all(tasks(0..4).map(|job| job.key("tenant").backoff(backoff))).await;
    let workers = rig.fleet(2, &handler).await;
    rig.counts_become([0, 0, 0, 1]).await;

    assert_eq!(probe.started.in_order(), [0, 0, 1, 1, 1, 2, 3]);
    stop_all(workers).await;
}

#[tokio::test]
async fn a_delayed_job_joins_its_key_when_it_is_due() {
    let (rig, probe) = (Rig::with(one_per_key()).await, Probe::instant());
    let call = rig.client.enqueue(Task(3)).key("tenant").delay(HOUR);
    let delayed = call.await.unwrap();
    rig.add_keyed("tenant", 0..3).await;
    assert!(rig.client.delayed(QUEUE).run_now(delayed.id()).await.unwrap());
    rig.add_keyed("tenant", 4..6).await;
    drain(rig.worker(&probe)).await;
    assert_eq!(probe.started.in_order(), [0, 1, 2, 3, 4, 5]);
}

#[tokio::test]
async fn the_job_of_a_dead_worker_runs_again_before_the_next_of_its_key() {
    let (rig, doomed, heir) = (Rig::with(one_per_key()).await, Probe::holding(), Probe::instant());
    let (proxy, worker) = rig.proxied(&doomed).await;
    let running = Running::start(worker).await;
    rig.add_keyed("tenant", 0..5).await;
    doomed.release(2);
    doomed.started.reaches(3).await;
    crash(proxy, running);

    rig.add_keyed("tenant", 5..8).await;
    rig.add_keyed("other", 100..101).await;
    drain(rig.worker(&heir).lease(LEASE)).await;
    assert_eq!(heir.by_key()["tenant"], [2, 3, 4, 5, 6, 7]);
    assert_eq!(heir.started.in_order()[0], 100);
}

/// Fails, snoozes and dawdles at random.
#[derive(Clone)]
struct Fickle {
    probe: Probe,
    dice: Arc<Mutex<Rng>>,
}

#[async_trait]
impl Handler<Task> for Fickle {
    async fn handle(&self, task: Task, ctx: Context) -> JobResult {
        let _run = self.probe.enter(task.0, &ctx);
        let [roll, millis] = [20, 4].map(|sides| self.dice.lock().unwrap().u64(..sides));
        let time = Duration::from_millis(millis);
        sleep(time).await;
        match roll {
            0 => Err(JobError::permanent("never")),
            1 => Err(JobError::snooze(time)),
            2 | 3 => Err(JobError::retry_after(time, "later")),
            4 | 5 => Err("again".into()),
            _ => Ok(()),
        }
    }
}

#[tokio::test]
async fn order_holds_under_random_failures_lost_replies_and_restarts() {
    const JOBS: u32 = 600;
    for seed in 0..3 {
        let (rig, mut dice) = (Rig::with(one_per_key()).await, Rng::with_seed(seed));
        let probe = Probe::instant();
        let fickle = Fickle { probe: probe.clone(), dice: Arc::new(dice.fork().into()) };
        let (proxy, flaky) = rig.proxied(&fickle).await;
        let flaky = Running::start(flaky.lease(4 * LEASE)).await;
        let mut workers = rig.fleet(2, &fickle).await;

        let (keys, mut wanted) = (dice.u32(5..20), BTreeMap::<_, Vec<u32>>::new());
        for first in (0..JOBS).step_by(100) {
            let jobs = (first..first + 100).map(|number| {
                let key = dice.u32(..keys);
                wanted.entry(format!("key-{key}")).or_default().push(number);
                let priority = [Priority::Normal, Priority::High, Priority::Low][key as usize % 3];
                NewJob::new(Task(number)).key(format!("key-{key}")).priority(priority)
            });
            rig.add_all(jobs).await;
            let fault = if dice.bool() { Fault::DropReply } else { Fault::DropRequest };
            proxy.fail_nth(fault, dice.usize(1..20));
            workers.swap_remove(dice.usize(..2)).stop().await;
            workers.push(Running::start(rig.worker(&fickle).concurrency(dice.usize(1..8))).await);
        }
        eventually("every job has ended", async || {
            counts(&rig.client, QUEUE, GROUP).await[..3] == [0; 3]
        })
        .await;

        // A job's attempts are next to each other if no other job of its key came between them.
        let mut ran = probe.by_key();
        ran.values_mut().for_each(Vec::dedup);
        assert_eq!(ran, wanted, "seed {seed}");
        assert_eq!(probe.peak_for_a_key(), 1, "seed {seed}");
        assert!(probe.starts().iter().any(|start| start.attempt == 3), "seed {seed}");
        rig.forgets_all_keys().await;
        workers.push(flaky);
        stop_all(workers).await;
    }
}

#[tokio::test]
async fn a_keys_backlog_holds_up_no_other_key_where_room_is_scarce() {
    let cases = [
        (one_per_key(), 1),
        (one_per_key().rate(100, Duration::from_secs(1)), 32),
        (one_per_key().per_key_concurrency(4).concurrency(4), 32),
    ];
    for (limits, slots) in cases {
        let (rig, probe) = (Rig::with(limits).await, Probe::instant());
        rig.add_keyed("hot", 0..3000).await;
        rig.add_keyed("other", 5000..5001).await;
        let worker = Running::start(rig.worker(&probe).concurrency(slots)).await;
        probe.started.reaches(50).await;
        worker.stop().await;
        let started = probe.started.in_order();
        assert!(started[..50].contains(&5000), "{limits:?}: {started:?}");
    }
}
