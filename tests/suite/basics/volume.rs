//! Amounts that overflow an unbounded script, or show a leak.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Instant, SystemTime},
};

use rillwork::{Handler, NewJob, Worker};
use testbed::{eventually, eventually_within};

use super::{
    fixtures::{STREAM, abandon, enqueue_tasks, instant, length, ms, reject},
    memory::FREED_WITHIN,
};
use crate::support::{
    GROUP, QUEUE, Running, Task, counts, counts_become, drain, server_and_client, worker,
};

/// No script may handle more jobs than this.
const BATCH_BOUND: u64 = 1000;

/// How many tasks ran, and the sum of their numbers.
#[derive(Clone, Default)]
struct Tally(Arc<(AtomicU64, AtomicU64)>);

impl Tally {
    fn handler(&self) -> impl Handler<Task> + use<> {
        let tally = Arc::clone(&self.0);
        instant(move |task: Task, _| {
            tally.1.fetch_add(task.0.into(), Relaxed);
            tally.0.fetch_add(1, Relaxed);
            Ok(())
        })
    }

    fn count(&self) -> u64 {
        self.0.0.load(Relaxed)
    }

    /// The deadline is for each step, so that it does not depend on the machine's speed.
    async fn reaches(&self, wanted: u64) {
        while self.count() < wanted {
            let before = self.count();
            eventually("more tasks run", async || self.count() > before || before >= wanted).await;
        }
    }

    #[track_caller]
    fn assert_each_ran_once(&self, total: u64) {
        assert_eq!((self.count(), self.0.1.load(Relaxed)), (total, total * (total - 1) / 2));
    }
}

async fn half_a_million_jobs_leave_nothing_behind(groups: &[&str]) {
    const TOTAL: u32 = 500_000;
    const WAVE: u32 = 10_000;
    let (server, client) = server_and_client().await;
    let (mut tallies, mut running) = (Vec::new(), Vec::new());
    for &group in groups {
        let tally = Tally::default();
        let worker = Worker::new(group).client(client.clone()).register(tally.handler());
        running.push(Running::start(worker).await);
        tallies.push(tally);
    }
    let memory_at_start: u64 = server.info("used_memory");

    let mut waves_done = Vec::new();
    for sent in (WAVE..=TOTAL).step_by(WAVE as usize) {
        enqueue_tasks(&client, sent - WAVE..sent).await;
        for tally in &tallies {
            tally.reaches(sent.into()).await;
        }
        waves_done.push(Instant::now());
        let recent = waves_done.iter().filter(|done| done.elapsed() < FREED_WITHIN).count();
        assert!(length(&server, STREAM) <= recent as u64 * u64::from(WAVE));
    }

    eventually_within("the stream is empty", FREED_WITHIN, async || length(&server, STREAM) == 0)
        .await;
    // The jobs took over 20 MB. What may remain is scripts, buffers and the server's statistics.
    let is_near_start = async || server.info::<u64>("used_memory") < memory_at_start + (2 << 20);
    eventually("memory is near its start", is_near_start).await;
    for tally in tallies {
        tally.assert_each_ran_once(TOTAL.into());
    }
}

#[tokio::test]
async fn half_a_million_jobs_leave_nothing_behind_with_one_group() {
    half_a_million_jobs_leave_nothing_behind(&[GROUP]).await;
}

#[tokio::test]
async fn half_a_million_jobs_leave_nothing_behind_with_two_groups() {
    half_a_million_jobs_leave_nothing_behind(&[GROUP, "audit"]).await;
}

#[tokio::test]
async fn two_hundred_thousand_jobs_due_at_once_are_promoted_in_bounded_batches() {
    let (server, client) = server_and_client().await;
    let due = SystemTime::now() + ms(100);
    client.enqueue_all((0..200_000).map(|n| NewJob::new(Task(n)).at(due))).await.unwrap();
    assert!(server.calls("evalsha") >= 200_000 / BATCH_BOUND);
    let scheduled: u64 = server.query(&["ZCARD", "rill:{task}:delayed"]);
    assert_eq!(scheduled, 200_000);

    let tally = Tally::default();
    let start = || Running::start(worker(&client).register(tally.handler()));
    let _running = (start().await, start().await);
    tally.reaches(200_000).await;
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;

    tally.assert_each_ran_once(200_000);
    assert!(server.calls("zrem") >= 200_000 / BATCH_BOUND);
}

#[tokio::test]
async fn twenty_thousand_abandoned_jobs_are_recovered() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    enqueue_tasks(&client, 0..20_000).await;
    abandon(&server, "dead", 20_000);
    server.reset_stats();

    let tally = Tally::default();
    let _running = Running::start(worker(&client).lease(ms(2000)).register(tally.handler())).await;
    tally.reaches(20_000).await;
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;

    tally.assert_each_ran_once(20_000);
}

#[tokio::test]
async fn twenty_thousand_dead_letters_are_kept_and_replayed_in_bounded_batches() {
    let (server, client) = server_and_client().await;
    enqueue_tasks(&client, 0..20_000).await;
    drain(worker(&client).register(reject)).await;
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0, 0, 0, 20_000]);

    server.reset_stats();
    assert_eq!(client.dead_letters(QUEUE, GROUP).replay_all().await.unwrap(), 20_000);
    assert!(server.calls("evalsha") >= 20_000 / BATCH_BOUND);

    let tally = Tally::default();
    drain(worker(&client).register(tally.handler())).await;
    tally.assert_each_ran_once(20_000);
}
