//! What operators and other programs use.

mod doctor;
mod finding;
mod history;
mod import;
mod json;
mod monitoring;
mod plain_xadd;
mod renaming;
mod timings;

use std::time::Duration;

use rillwork::{Client, Consumer, DeadLetter, Job, Pulled};
use testbed::DEADLINE;

use crate::support::{GROUP, QUEUE, Seen, Task, drain, worker};

const HOUR: Duration = Duration::from_secs(3600);
const STREAM: &str = "rill:{task}:stream";

/// Drains [`GROUP`], and gives the tasks in the order in which they ran.
async fn run_in_order(client: &Client) -> Vec<u32> {
    let seen = Seen::new();
    drain(worker(client).concurrency(1).register(seen.clone())).await;
    seen.in_order()
}

pub(crate) async fn consumer(client: &Client) -> Consumer<Task> {
    worker(client).pull().await.unwrap()
}

pub(crate) async fn take<J: Job>(consumer: &Consumer<J>) -> Pulled<J> {
    consumer.next(DEADLINE).await.unwrap().expect("no job came")
}

async fn dead_letters(client: &Client) -> Vec<DeadLetter> {
    client.dead_letters(QUEUE, GROUP).list().await.unwrap().into_iter().collect()
}
