//! How one worker divides itself among its queues.

use rillwork::{Context, ErrorKind, Handler, Job, JobResult, Limits, Worker, async_trait};
use serde::{Deserialize, Serialize};

use super::{
    probe::Probe,
    rig::{HOUR, Rig},
};
use crate::support::{GROUP, QUEUE, Running, Task, drain};

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "chore")]
struct Chore(u32);

const FIRST_CHORE: u32 = 10_000;

#[async_trait]
impl Handler<Chore> for Probe {
    async fn handle(&self, chore: Chore, ctx: Context) -> JobResult {
        self.run(chore.0, &ctx).await
    }
}

async fn add_chores(rig: &Rig, chores: u32) {
    rig.client.enqueue_all((FIRST_CHORE..FIRST_CHORE + chores).map(Chore)).await.unwrap();
}

fn worker_of_both(rig: &Rig, tasks: &Probe, chores: &Probe) -> Worker {
    rig.worker(tasks).register::<Chore>(chores.clone())
}

#[tokio::test]
async fn queues_get_starts_in_proportion_to_their_weights() {
    for concurrency in [1, 32] {
        let (rig, probe) = (Rig::new().await, Probe::instant());
        rig.add(0..1000).await;
        add_chores(&rig, 1000).await;
        let worker = worker_of_both(&rig, &probe, &probe).queue_weight(QUEUE, 3);
        drain(worker.concurrency(concurrency)).await;

        let order = probe.started.in_order();
        let chores = order[200..1000].iter().filter(|&&number| number >= FIRST_CHORE).count();
        assert!((170..=230).contains(&chores), "{chores} of 800 with {concurrency} slots");
        assert_eq!(order.len(), 2000);
    }
}

#[tokio::test]
async fn a_heavy_queue_that_cannot_run_leaves_the_worker_to_a_light_one() {
    let rig = Rig::with(Limits::new().rate(1, HOUR)).await;
    let (tasks, chores) = (Probe::instant(), Probe::instant());
    let worker = worker_of_both(&rig, &tasks, &chores).queue_weight(QUEUE, 1000);
    let running = Running::start(worker).await;
    rig.add(0..100).await;
    add_chores(&rig, 500).await;

    chores.started.reaches(500).await;
    tasks.stops_at(&rig, 1).await;
    running.stop().await;
}

#[tokio::test]
async fn a_queue_takes_no_more_than_its_slots_over_all_its_shards() {
    let (rig, tasks, chores) = (Rig::new().await, Probe::holding(), Probe::holding());
    rig.client.raise_shards(QUEUE, 3).await.unwrap();
    for number in 0..30 {
        rig.client.enqueue(Task(number)).await.unwrap();
    }
    let worker = worker_of_both(&rig, &tasks, &chores).concurrency(5).queue_slots(QUEUE, 2);
    let running = Running::start(worker).await;
    tasks.stops_at(&rig, 2).await;
    add_chores(&rig, 10).await;
    chores.stops_at(&rig, 3).await;

    chores.release_all();
    tasks.release_all();
    rig.empties().await;
    assert_eq!((tasks.started.len(), tasks.peak()), (30, 2));
    running.stop().await;
}

#[tokio::test]
async fn a_paused_queue_does_not_hold_up_the_workers_other_queue() {
    let (rig, tasks, chores) = (Rig::new().await, Probe::instant(), Probe::instant());
    let running = Running::start(worker_of_both(&rig, &tasks, &chores).concurrency(1)).await;
    rig.client.pause(QUEUE, GROUP).await.unwrap();
    rig.add(0..20).await;
    add_chores(&rig, 20).await;
    chores.started.reaches(20).await;
    tasks.stops_at(&rig, 0).await;

    rig.client.resume(QUEUE, GROUP).await.unwrap();
    tasks.stops_at(&rig, 20).await;
    running.stop().await;
}

#[tokio::test]
async fn settings_that_make_no_sense_are_refused_by_name() {
    let rig = Rig::new().await;
    let worker = || rig.worker(&Probe::instant());
    let limited = |limits| worker().limits(QUEUE, limits);
    let none = Limits::new();
    for (worker, words) in [
        (worker().queue_weight(QUEUE, 0), "a weight must be 1 to 1000"),
        (worker().queue_weight(QUEUE, 1001), "a weight must be 1 to 1000"),
        (worker().queue_slots(QUEUE, 0), "no slots"),
        (worker().queue_slots("tsak", 1), r#""tsak", but its queues are ["task"]"#),
        (limited(none.rate(0, HOUR)), "the rate must be above zero"),
        (limited(none.rate(1, std::time::Duration::ZERO)), "period must be above zero"),
        (limited(none.burst(5)), "a burst needs a rate"),
        (limited(none.per_key_concurrency(0)), "concurrency for each key must be above zero"),
    ] {
        let error = worker.drain().await.unwrap_err();
        assert!(error.kind() == ErrorKind::Setup && error.to_string().contains(words), "{error:?}");
    }
}
