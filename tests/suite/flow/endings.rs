//! However a job ends, its key gets the slot back.

use std::{future::pending, time::Duration};

use rillwork::{
    Cancellation, Context, DeadReason, Handler, Job, JobError, JobHandle, JobResult, JobState,
    Limits, NewJob, async_trait,
};
use serde::{Deserialize, Serialize};
use testbed::eventually;

use super::{
    probe::Probe,
    rig::{HOUR, LEASE, Rig, crash, one_per_key},
};
use crate::support::{GROUP, QUEUE, Running, Seen};

const KEY: &str = "tenant";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Job)]
#[job(kind = "ending", queue = "task", max_retries = 1, backoff = "0s")]
enum Ending {
    Succeed,
    Fail,
    Reject,
    Panic,
    Hang,
    AwaitCancel,
    RetryInAnHour,
}

struct Actor(Seen<Ending>);

#[async_trait]
impl Handler<Ending> for Actor {
    async fn handle(&self, ending: Ending, ctx: Context) -> JobResult {
        self.0.add(ending);
        match ending {
            Ending::Succeed => Ok(()),
            Ending::Fail => Err("it fails".into()),
            Ending::Reject => Err(JobError::permanent("it is rejected")),
            Ending::Panic => panic!("it panics"),
            Ending::Hang => pending().await,
            Ending::AwaitCancel => {
                ctx.cancelled().await;
                Err("it is cancelled".into())
            }
            Ending::RetryInAnHour => Err(JobError::retry_after(HOUR, "not yet")),
        }
    }
}

/// One worker, for [`Ending`]s and for tasks that it holds.
struct Stage {
    rig: Rig,
    endings: Seen<Ending>,
    tasks: Probe,
    running: Running,
}

impl Stage {
    async fn on(rig: Rig) -> Self {
        let (endings, tasks) = (Seen::new(), Probe::holding());
        let worker = rig.worker(&tasks).register(Actor(endings.clone())).lease(LEASE);
        Self { running: Running::start(worker).await, rig, endings, tasks }
    }

    async fn add(&self, ending: Ending) -> JobHandle {
        self.rig.client.enqueue(ending).key(KEY).await.unwrap()
    }

    /// Checks that exactly this many jobs of the key can run, and that nothing is left after them.
    async fn has_slots(self, slots: u32) {
        let before = self.tasks.started.len();
        self.rig.add_keyed(KEY, 100..102 + slots).await;
        self.tasks.stops_at(&self.rig, before + slots as usize).await;
        self.tasks.release_all();
        self.tasks.started.reaches(before + slots as usize + 2).await;
        self.rig.forgets_all_keys().await;
        self.running.stop().await;
    }
}

async fn becomes(job: &JobHandle, state: JobState) {
    let what = format!("the job is {state}");
    eventually(&what, async || job.status().await.unwrap().state() == state).await;
}

#[tokio::test]
async fn success_errors_panics_timeouts_and_cancels_leave_every_slot() {
    for limits in [Limits::new().per_key_concurrency(3), Limits::new().concurrency(3)] {
        let stage = Stage::on(Rig::with(limits).await).await;
        let cancelled = stage.add(Ending::AwaitCancel).await;
        let endings = [Ending::Succeed, Ending::Fail, Ending::Reject, Ending::Panic, Ending::Hang];
        let job = |ending| NewJob::new(ending).key(KEY).timeout(Duration::from_millis(20));
        stage.rig.add_all(endings.repeat(4).into_iter().map(job)).await;
        stage.rig.counts_become([0, 1, 0, 16]).await;
        assert_eq!(cancelled.cancel().await.unwrap(), Cancellation::Asked);
        stage.rig.counts_become([0, 0, 0, 16]).await;

        assert_eq!(stage.endings.len(), 1 + 4 * 8);
        stage.has_slots(3).await;
    }
}

#[tokio::test]
async fn a_kill_leaves_every_slot() {
    let (rig, doomed) = (Rig::with(Limits::new().per_key_concurrency(3)).await, Probe::holding());
    let (proxy, worker) = rig.proxied(&doomed).await;
    let running = Running::start(worker).await;
    rig.add_keyed(KEY, 0..5).await;
    doomed.started.reaches(3).await;
    crash(proxy, running);

    let stage = Stage::on(rig).await;
    stage.tasks.stops_at(&stage.rig, 3).await;
    assert_eq!(stage.tasks.started.sorted(), [0, 1, 2]);
    stage.tasks.release(5);
    stage.rig.empties().await;
    stage.has_slots(3).await;
}

#[tokio::test]
async fn a_retry_holds_its_key_until_it_is_removed_or_cancelled() {
    let stage = Stage::on(Rig::with(one_per_key()).await).await;
    let removed = stage.add(Ending::RetryInAnHour).await;
    let cancelled = stage.add(Ending::RetryInAnHour).await;
    stage.add(Ending::Succeed).await;
    stage.rig.counts_become([2, 0, 1, 0]).await;
    stage.tasks.stops_at(&stage.rig, 0).await;
    assert_eq!(stage.endings.len(), 1);

    assert!(stage.rig.client.retries(QUEUE, GROUP).cancel(removed.id()).await.unwrap());
    becomes(&cancelled, JobState::Retrying).await;
    assert_eq!(cancelled.cancel().await.unwrap(), Cancellation::Cancelled);
    stage.rig.empties().await;
    assert_eq!(stage.endings.len(), 3);
    stage.has_slots(1).await;
}

#[tokio::test]
async fn a_job_that_is_cancelled_while_it_waits_for_its_key_takes_no_slot() {
    let stage = Stage::on(Rig::with(one_per_key()).await).await;
    stage.rig.add_keyed(KEY, 0..1).await;
    let (next, parked) = (stage.add(Ending::Fail).await, stage.add(Ending::Fail).await);
    stage.add(Ending::Succeed).await;
    stage.tasks.stops_at(&stage.rig, 1).await;
    assert_eq!(parked.cancel().await.unwrap(), Cancellation::Cancelled);

    // The pause catches the next job after it has been given the key, and before it starts.
    stage.rig.client.pause(QUEUE, GROUP).await.unwrap();
    stage.tasks.release(1);
    stage.rig.counts_become([2, 0, 0, 0]).await;
    assert_eq!(next.cancel().await.unwrap(), Cancellation::Cancelled);
    stage.rig.client.resume(QUEUE, GROUP).await.unwrap();
    stage.rig.empties().await;
    assert_eq!(stage.endings.in_order(), [Ending::Succeed]);
    stage.has_slots(1).await;
}

#[tokio::test]
async fn a_job_that_expires_while_it_waits_for_its_key_takes_no_slot() {
    const PATIENCE: Duration = Duration::from_millis(150);
    let stage = Stage::on(Rig::with(one_per_key()).await).await;
    stage.rig.add_keyed(KEY, 0..1).await;
    stage
        .rig
        .add_all((0..3).map(|_| NewJob::new(Ending::Fail).key(KEY).expires_in(PATIENCE)))
        .await;
    tokio::time::sleep(2 * PATIENCE).await;
    stage.tasks.release(1);
    stage.rig.counts_become([0, 0, 0, 3]).await;

    let letters = stage.rig.client.dead_letters(QUEUE, GROUP).list().await.unwrap();
    assert!(letters.into_iter().all(|letter| letter.reason() == DeadReason::Expired));
    assert_eq!(stage.endings.len(), 0);
    stage.has_slots(1).await;
}

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "task")]
struct Misfit(String);

#[tokio::test]
async fn a_job_that_cannot_be_decoded_takes_no_slot() {
    let stage = Stage::on(Rig::with(one_per_key()).await).await;
    let misfit = NewJob::new(Misfit("not a number".into())).key(KEY);
    stage.rig.add_all([misfit]).await;
    stage.rig.counts_become([0, 0, 0, 1]).await;
    stage.has_slots(1).await;
}

#[tokio::test]
async fn a_key_is_freed_when_somebody_deletes_the_job_that_holds_it() {
    let stage = Stage::on(Rig::with(one_per_key()).await).await;
    stage.add(Ending::RetryInAnHour).await;
    stage.rig.counts_become([0, 0, 1, 0]).await;
    let retries = "rill:{task}:group:workers:retry";
    stage.rig.server.run(&["DEL", retries, &format!("{retries}:jobs")]);
    stage.has_slots(1).await;
}
