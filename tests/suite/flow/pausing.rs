//! Pausing and resuming a group's work on a queue.

use std::time::{Duration, Instant};

use rillwork::{Client, Context, JobError};
use testbed::eventually;

use super::{
    probe::Probe,
    rig::{Rig, stop_all},
};
use crate::support::{GROUP, QUEUE, Running, Task, drain};

const BRIEFLY: Duration = Duration::from_millis(300);
/// The server counts a pause from a whole millisecond.
const ROUNDING: Duration = Duration::from_millis(1);

async fn is_paused(rig: &Rig) -> bool {
    rig.client.stats(QUEUE, GROUP).await.unwrap().is_paused()
}

#[tokio::test]
async fn a_pause_lets_running_jobs_finish_and_starts_no_more() {
    let (rig, probe) = (Rig::new().await, Probe::holding());
    let operator = Client::connect(rig.server.url()).await.unwrap();
    let mut workers = rig.fleet(2, &probe).await;
    rig.add(0..3).await;
    probe.started.reaches(3).await;

    operator.pause(QUEUE, GROUP).await.unwrap();
    rig.add(3..50).await;
    workers.push(rig.start(&probe).await);
    probe.release_all();
    rig.counts_become([47, 0, 0, 0]).await;
    probe.stops_at(&rig, 3).await;
    assert!(is_paused(&rig).await);

    operator.resume(QUEUE, GROUP).await.unwrap();
    rig.empties().await;
    assert!(probe.started.sorted().into_iter().eq(0..50));
    assert!(probe.starts().iter().all(|start| start.attempt == 1));
    assert!(!is_paused(&rig).await);
    stop_all(workers).await;
}

#[tokio::test]
async fn a_pause_takes_back_the_jobs_that_a_worker_has_read_ahead() {
    const JOBS: u32 = 5000;
    let (rig, probe) = (Rig::new().await, Probe::holding());
    rig.add(0..JOBS).await;
    probe.release(2000);
    let running = Running::start(rig.worker(&probe).concurrency(2)).await;
    probe.started.reaches(2002).await;

    rig.client.pause(QUEUE, GROUP).await.unwrap();
    rig.counts_become([2998, 2, 0, 0]).await;
    probe.release_all();
    probe.stops_at(&rig, 2002).await;
    rig.client.resume(QUEUE, GROUP).await.unwrap();
    rig.empties().await;
    assert!(probe.started.sorted().into_iter().eq(0..JOBS));
    running.stop().await;
}

#[tokio::test]
async fn a_timed_pause_ends_by_itself() {
    let (rig, probe, since) = (Rig::new().await, Probe::instant(), Instant::now());
    rig.client.pause(QUEUE, GROUP).duration(BRIEFLY).await.unwrap();
    rig.add(0..3).await;
    drain(rig.worker(&probe)).await;

    assert_eq!(probe.started.len(), 3);
    assert!(probe.starts()[0].at - since + ROUNDING >= BRIEFLY);
    assert!(!is_paused(&rig).await);
}

#[tokio::test]
async fn a_short_pause_does_not_end_a_longer_one() {
    let (rig, probe) = (Rig::new().await, Probe::instant());
    rig.client.pause(QUEUE, GROUP).await.unwrap();
    rig.client.pause(QUEUE, GROUP).duration(ROUNDING).await.unwrap();
    rig.add(0..3).await;
    let running = rig.start(&probe).await;
    probe.stops_at(&rig, 0).await;
    assert!(is_paused(&rig).await);
    running.stop().await;
}

#[tokio::test]
async fn a_handler_pauses_its_queue_for_the_whole_fleet() {
    let (rig, probe) = (Rig::new().await, Probe::instant());
    let counter = probe.clone();
    let handler = move |Task(number), ctx: Context| {
        drop(counter.enter(number, &ctx));
        let is_first = counter.started.len() == 1;
        async move {
            if is_first {
                ctx.pause_queue(BRIEFLY).await?;
                ctx.client().enqueue_all((1..10).map(Task)).await?;
                return Err(JobError::snooze(Duration::ZERO));
            }
            Ok(())
        }
    };
    let workers = rig.fleet(2, &handler).await;
    rig.add(0..1).await;
    probe.started.reaches(11).await;

    let starts = probe.starts();
    assert!(starts[1].at - starts[0].at + ROUNDING >= BRIEFLY);
    assert!(starts.iter().all(|start| start.attempt == 1));
    stop_all(workers).await;
}

#[tokio::test]
async fn a_worker_that_hears_no_hints_still_pauses_and_resumes() {
    let (rig, probe) = (Rig::new().await, Probe::instant());
    rig.server.run(&["ACL", "SETUSER", "default", "resetchannels"]);
    let running = rig.start(&probe).await;
    rig.client.pause(QUEUE, GROUP).await.unwrap();
    rig.add(0..10).await;
    probe.stops_at(&rig, 0).await;

    rig.client.resume(QUEUE, GROUP).await.unwrap();
    eventually("all have run", async || probe.started.len() == 10).await;
    running.stop().await;
}
