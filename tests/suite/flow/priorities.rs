//! Which priority goes first, and that a job keeps its own.

use std::time::Duration;

use rillwork::{
    Context, Job, JobError, JobOptions, Limits, NewJob,
    Priority::{High, Low, Normal},
};
use serde::{Deserialize, Serialize};

use super::{
    probe::Probe,
    rig::{HOUR, Rig, one_per_key, stop_all, tasks},
};
use crate::support::{GROUP, QUEUE, Running, Seen, Task, drain, worker};

/// Numbers from 0 are high, from 1,000 normal and from 2,000 low. The lowest is enqueued first.
async fn add_of_each(rig: &Rig, jobs: u32, key: Option<&str>) {
    for (priority, first) in [(Low, 2000), (Normal, 1000), (High, 0)] {
        let jobs = tasks(first..first + jobs).map(|job| job.priority(priority));
        rig.add_all(jobs.map(|job| if let Some(key) = key { job.key(key) } else { job })).await;
    }
}

/// How many are high, normal and low.
fn mix(numbers: &[u32]) -> [usize; 3] {
    [0, 1, 2].map(|thousand| numbers.iter().filter(|&number| number / 1000 == thousand).count())
}

#[tokio::test]
async fn priorities_share_the_starts_by_weight() {
    let (rig, probe) = (Rig::with(Limits::new().concurrency(1)).await, Probe::instant());
    add_of_each(&rig, 64, None).await;
    drain(rig.worker(&probe)).await;

    let order = probe.started.in_order();
    assert_eq!(mix(&order), [64; 3]);
    for round in order.chunks(21).take(4) {
        assert_eq!(mix(round), [16, 4, 1], "{order:?}");
    }
}

#[tokio::test]
async fn low_priority_has_its_share_of_the_largest_reads() {
    let (rig, seen) = (Rig::new().await, Seen::new());
    rig.add_with(Low, 2000..3000).await;
    rig.client.enqueue_all((0..10_000).map(|_| Task(1000))).await.unwrap();
    rig.add_all((0..10_000).map(|_| NewJob::new(Task(0)).priority(High))).await;
    drain(rig.worker(&seen).concurrency(5000)).await;

    let [high, normal, low] = mix(&seen.in_order()[..8400]);
    assert!(high > 6000 && normal > 1400 && low > 350, "{high}, {normal} and {low}");
}

#[tokio::test]
async fn strict_priority_serves_in_order() {
    let (rig, probe) = (Rig::new().await, Probe::instant());
    add_of_each(&rig, 50, None).await;
    let strict = Limits::new().strict_priority(HOUR);
    drain(rig.worker(&probe).concurrency(1).limits(QUEUE, strict)).await;

    assert_eq!(probe.started.len(), 150);
    assert!(probe.started.in_order().is_sorted(), "{:?}", probe.started);
}

#[tokio::test]
async fn a_job_that_has_waited_too_long_is_lifted_over_endless_high_ones() {
    const LIFT_AFTER: Duration = Duration::from_millis(300);
    let (rig, waits) = (Rig::with(Limits::new().strict_priority(LIFT_AFTER)).await, Seen::new());
    let handler = {
        let waits = waits.clone();
        move |_: Task, ctx: Context| {
            let waits = waits.clone();
            async move {
                if ctx.priority() == Low {
                    waits.add(ctx.enqueued_at().elapsed()?);
                } else if waits.len() == 0 {
                    ctx.client().enqueue(Task(0)).priority(High).await?;
                }
                Ok(())
            }
        }
    };
    rig.add_with(High, 0..5).await;
    rig.add_with(Low, 5..6).await;
    drain(rig.worker(&handler).concurrency(1)).await;

    // The two clocks are read in whole milliseconds.
    assert!(waits.in_order()[0] >= LIFT_AFTER.mul_f32(0.98), "{waits:?}");
}

#[tokio::test]
async fn a_tight_rate_keeps_priority_order_and_costs_no_attempt() {
    let tight = Limits::new().rate(100, Duration::from_secs(1)).concurrency(1);
    let (rig, probe) = (Rig::with(tight.strict_priority(HOUR)).await, Probe::instant());
    add_of_each(&rig, 34, None).await;
    let workers = rig.fleet(3, &probe).await;
    rig.empties().await;

    assert_eq!(probe.started.len(), 102);
    assert!(probe.started.in_order().is_sorted(), "{:?}", probe.started);
    assert!(probe.starts().iter().all(|start| start.attempt == 1));
    stop_all(workers).await;
}

#[tokio::test]
async fn a_tight_rate_keeps_the_weights() {
    let tight = Limits::new().rate(100, Duration::from_secs(1));
    let (rig, probe) = (Rig::with(tight).await, Probe::instant());
    add_of_each(&rig, 100, None).await;
    let running = Running::start(rig.worker(&probe).concurrency(1)).await;
    probe.started.reaches(42).await;

    assert_eq!(mix(&probe.started.in_order()[..42]), [32, 8, 2]);
    running.stop().await;
}

#[tokio::test]
async fn the_jobs_that_wait_for_one_key_go_by_priority() {
    for limits in [one_per_key(), one_per_key().strict_priority(HOUR)] {
        let (rig, probe) = (Rig::with(limits).await, Probe::holding());
        let running = rig.start(&probe).await;
        rig.add_keyed("tenant", 1999..2000).await;
        probe.started.reaches(1).await;
        add_of_each(&rig, 20, Some("tenant")).await;
        rig.files(60).await;
        probe.release_all();
        rig.empties().await;

        let order = &probe.started.in_order()[1..];
        let is_strict = limits.get_strict_priority().is_some();
        assert_eq!(mix(&order[..21]), if is_strict { [20, 1, 0] } else { [16, 4, 1] });
        assert_eq!((order.len(), order.is_sorted()), (60, is_strict));
        running.stop().await;
    }
}

#[tokio::test]
async fn a_priority_is_kept_through_a_delay_a_retry_and_a_replay() {
    let (rig, probe) = (Rig::with(Limits::new().strict_priority(HOUR)).await, Probe::instant());
    let fail = async |Task(number), _: Context| match number % 1000 {
        1 => Err(JobError::retry_after(HOUR, "not yet")),
        _ => Err::<(), _>(JobError::permanent("never")),
    };
    let mut ids = Vec::new();
    for (priority, first) in [(Low, 2000), (High, 0)] {
        let call = |number: u32| rig.client.enqueue(Task(first + number)).priority(priority);
        ids.push([call(0).delay(HOUR).await, call(1).await, call(2).await].map(Result::unwrap));
    }
    drain(rig.worker(&fail)).await;
    rig.counts_become([0, 0, 4, 2]).await;

    for [delayed, retried, dead] in ids {
        assert!(rig.client.delayed(QUEUE).run_now(delayed.id()).await.unwrap());
        assert!(rig.client.retries(QUEUE, GROUP).run_now(retried.id()).await.unwrap());
        assert!(rig.client.dead_letters(QUEUE, GROUP).replay(dead.id()).await.unwrap());
        rig.add(1000..1003).await;
    }
    drain(rig.worker(&probe).concurrency(1)).await;
    let order = probe.started.in_order();
    let thirds = [&order[..3], &order[3..9], &order[9..]].map(mix);
    assert_eq!(thirds, [[3, 0, 0], [0, 6, 0], [0, 0, 3]], "{order:?}");
}

#[derive(Serialize, Deserialize)]
struct Alarm;

impl Job for Alarm {
    const KIND: &'static str = "alarm";
    const OPTIONS: JobOptions = JobOptions::new().queue(QUEUE).priority(High);
    type Output = ();
}

#[tokio::test]
async fn a_running_worker_serves_the_priority_of_a_type_or_of_a_call() {
    let (rig, seen) = (Rig::new().await, Seen::new());
    let note = {
        let seen = seen.clone();
        move |_: Alarm, ctx: Context| {
            seen.add(ctx.priority().to_string());
            async { Ok(()) }
        }
    };
    let plain = Running::start(rig.worker(&Probe::instant())).await;
    rig.add_with(Low, 0..10).await;
    rig.empties().await;
    plain.stop().await;

    rig.client.enqueue(Alarm).priority(Low).await.unwrap();
    rig.client.enqueue(Alarm).await.unwrap();
    drain(worker(&rig.client).register(note)).await;
    assert_eq!(seen.sorted(), ["high", "low"]);
}

#[tokio::test]
async fn a_job_that_has_waited_for_its_key_does_not_wait_again_to_be_lifted() {
    const LIFT_AFTER: Duration = Duration::from_secs(2);
    let (rig, lows) = (Rig::with(one_per_key().strict_priority(LIFT_AFTER)).await, Seen::new());
    let handler = {
        let lows = lows.clone();
        move |Task(number), ctx: Context| {
            let lows = lows.clone();
            async move {
                if ctx.priority() == Low {
                    lows.add(number);
                } else if lows.len() < 50 {
                    ctx.client().enqueue(Task(0)).priority(High).await?;
                }
                Ok(())
            }
        }
    };
    rig.add_with(High, 0..5).await;
    rig.add_all(tasks(0..50).map(|job| job.key("tenant").priority(Low))).await;
    // With a wait for each, this would be far past its deadline.
    drain(rig.worker(&handler).concurrency(1)).await;
    assert!(lows.in_order().into_iter().eq(0..50));
}
