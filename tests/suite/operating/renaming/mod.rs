//! Renaming a queue that has jobs.

mod deleting;
mod moving;

use std::time::Duration;

use rillwork::{Client, Context, Job, Schedule, Worker};
use serde::{Deserialize, Serialize};
use testbed::eventually;

use super::HOUR;
use crate::support::{GROUP, QUEUE, Running, Seen, Task, counts, drain, server_and_client, worker};

const NEW: &str = "renamed";
const MONTH: Duration = Duration::from_secs(30 * 24 * 3600);

/// [`Task`] in a later release.
#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "task", queue = "renamed", max_retries = 2, backoff = "0s")]
struct Renamed(u32);

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(queue = "renamed")]
struct Stranger;

/// The interval of each, and whether it is paused.
async fn schedules_of(client: &Client, queue: &str) -> Vec<(Duration, bool)> {
    let listed = client.schedules(queue).list().await.unwrap();
    listed.iter().map(|each| (each.interval().unwrap(), each.is_paused())).collect()
}

/// Drains a group of the new queue, and gives the numbers that ran.
async fn run_renamed(client: &Client, group: &str) -> Vec<u32> {
    let seen = Seen::new();
    let log = seen.clone();
    let handler = move |Renamed(number), _: Context| {
        log.add(number);
        async { Ok(()) }
    };
    drain(Worker::new(group).client(client.clone()).register(handler)).await;
    seen.sorted()
}

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "task", queue = "renamed", former_queues = ["task"])]
struct Remembering(u32);

#[tokio::test]
async fn a_worker_reads_its_types_former_queues_and_a_producer_uses_only_the_new_one() {
    let ((_server, client), seen) = (server_and_client().await, Seen::new());
    client.enqueue(Task(1)).await.unwrap();
    let late = client.enqueue(Task(2)).delay(HOUR).await.unwrap();
    assert_eq!(client.enqueue(Remembering(3)).await.unwrap().queue(), NEW);
    client.delayed(QUEUE).run_now(late.id()).await.unwrap();

    let log = seen.clone();
    let handler = move |Remembering(number), ctx: Context| {
        log.add((number, ctx.queue().to_owned()));
        async { Ok(()) }
    };
    drain(worker(&client).register(handler)).await;
    assert_eq!(seen.sorted(), [(1, QUEUE.to_owned()), (2, QUEUE.to_owned()), (3, NEW.to_owned())]);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
}

#[tokio::test]
async fn a_schedule_does_not_go_on_ticking_on_its_types_former_queue() {
    let (_server, client) = server_and_client().await;
    let declare_as_of_old =
        async || client.set_schedule(Schedule::every("beat", HOUR, Task(1))).await.unwrap();
    declare_as_of_old().await;
    client.schedules(QUEUE).pause("beat").await.unwrap();
    let worker = worker(&client).register(async |_: Remembering, _: Context| Ok(()));
    let running =
        Running::start(worker.schedule(Schedule::every("beat", MONTH, Remembering(1)))).await;
    assert_eq!(
        (schedules_of(&client, QUEUE).await, schedules_of(&client, NEW).await),
        (vec![], vec![(MONTH, true)])
    );

    declare_as_of_old().await;
    eventually("it is removed again", async || schedules_of(&client, QUEUE).await.is_empty()).await;
    running.stop().await;
}
