//! What holds jobs back still does after a failover.

use std::time::{Duration, UNIX_EPOCH};

use rillwork::{Confirm, ErrorKind, JobState, Limits, Pulled};
use testbed::{DEADLINE, Sentinel, eventually};

use super::{assert_error, connect};
use crate::support::{GROUP, QUEUE, Task, counts_become, worker};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn limits_a_pause_a_cap_unique_keys_and_a_pulled_job_outlast_their_primary() {
    let group = Sentinel::builder().down_after(Duration::from_secs(2)).start();
    let client = connect(group.url()).await;
    let limits = Limits::new().per_key_rate(1, HOUR).strict_priority(HOUR);
    let consumer = worker(&client).limits(QUEUE, limits).pull::<Task>().await.unwrap();
    let next = async || -> Pulled<Task> { consumer.next(DEADLINE).await.unwrap().unwrap() };
    let job = |number| client.enqueue(Task(number));
    job(1).key("tenant").await.unwrap();
    let held = next().await;
    client.pause(QUEUE, GROUP).await.unwrap();
    client.set_max_backlog(QUEUE, 5).await.unwrap();
    job(2).key("tenant").await.unwrap();
    let late = job(3).expires_at(UNIX_EPOCH).await.unwrap();
    let debounced = || job(4).unique("burst").debounce(HOUR);
    let windowed = || job(5).unique("window").unique_for(HOUR);
    debounced().await.unwrap();
    windowed().confirm(Confirm::replicas(1)).await.unwrap();

    let old = group.primary();
    old.kill();
    group.wait_for_new_primary(old);
    eventually("the client is back", async || client.stats(QUEUE, GROUP).await.is_ok()).await;

    assert!(debounced().await.unwrap().is_duplicate() && windowed().await.unwrap().is_duplicate());
    assert_error(&job(6).await.unwrap_err(), ErrorKind::QueueFull, QUEUE);
    held.ack().await.unwrap();
    assert!(consumer.next(Duration::from_secs(2)).await.unwrap().is_none());
    client.resume(QUEUE, GROUP).await.unwrap();
    let only = next().await;
    assert_eq!(only.0, 5);
    only.ack().await.unwrap();
    counts_become(&client, QUEUE, GROUP, [1, 0, 1, 1]).await;
    assert_eq!(late.status().await.unwrap().state(), JobState::Dead);
}
