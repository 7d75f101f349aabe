//! Running kept jobs again.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rillwork::{
    Client, Context, ErrorKind, JobError, JobResult, JobState, Limits, NewJob, Priority, Worker,
};
use testbed::{Cluster, DEADLINE, Fault, Proxy, Server, eventually};
use tokio::sync::Semaphore;

use super::{BEAT, HOUR, clock_passes};
use crate::support::{
    GROUP, QUEUE, Running, Seen, Task, counts, counts_become, drain, server_and_client, worker,
};

pub(super) async fn keeping() -> (Server, Client) {
    let (server, client) = server_and_client().await;
    client.set_retention(QUEUE, HOUR).await.unwrap();
    client.create_group(QUEUE, GROUP).await.unwrap();
    (server, client)
}

pub(super) async fn drained(client: &Client, group: &str) -> Vec<u32> {
    let seen = Seen::new();
    drain(Worker::new(group).client(client.clone()).register(seen.clone())).await;
    seen.sorted()
}

/// A time that lies strictly between what was enqueued before and what is enqueued after.
pub(super) async fn boundary() -> SystemTime {
    let time = SystemTime::now() + BEAT / 20;
    clock_passes(time + BEAT / 20).await;
    time
}

pub(super) async fn rewind_all(client: &Client) {
    assert!(client.rewind(QUEUE, GROUP, UNIX_EPOCH).await.unwrap().is_some());
}

#[tokio::test]
async fn a_rewind_finds_a_job_from_the_same_millisecond() {
    let (_server, client) = keeping().await;
    client.enqueue(Task(0)).await.unwrap();
    assert_eq!(drained(&client, GROUP).await, [0]);
    let ready_at = client.rewind(QUEUE, GROUP, UNIX_EPOCH).await.unwrap().unwrap();
    assert_eq!(drained(&client, GROUP).await, [0]);

    let rewind = |micros| client.rewind(QUEUE, GROUP, ready_at + Duration::from_micros(micros));
    assert_eq!(rewind(1000).await.unwrap(), None);
    assert_eq!(rewind(999).await.unwrap(), Some(ready_at));
    assert_eq!(drained(&client, GROUP).await, [0]);
}

#[tokio::test]
async fn a_rewind_runs_jobs_from_that_time_again_for_that_group_only() {
    let (_server, client) = keeping().await;
    client.create_group(QUEUE, "audit").await.unwrap();
    client.enqueue_all((0..3).map(Task)).await.unwrap();
    let time = boundary().await;
    let handles = client.enqueue_all((3..6).map(Task)).await.unwrap();
    for group in [GROUP, "audit"] {
        assert_eq!(drained(&client, group).await.len(), 6);
    }

    let first = client.rewind(QUEUE, GROUP, time).await.unwrap().unwrap();
    assert!((time..=SystemTime::now()).contains(&first));
    assert_eq!(handles[0].status().await.unwrap().state(), JobState::Waiting);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [3, 0, 0, 0]);
    assert_eq!(counts(&client, QUEUE, "audit").await, [0; 4]);
    assert_eq!(drained(&client, "audit").await, [0_u32; 0]);
    assert_eq!(drained(&client, GROUP).await, [3, 4, 5]);

    assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
    client.enqueue_all((6..8).map(Task)).await.unwrap();
    let stats = client.stats(QUEUE, GROUP).await.unwrap();
    assert_eq!((stats.waiting(), stats.waiting_is_exact()), (2, true));
}

#[tokio::test]
async fn a_rewind_never_skips_a_job() {
    let (_server, client) = keeping().await;
    client.enqueue(Task(0)).await.unwrap();
    let time = boundary().await;
    client.enqueue(Task(1)).await.unwrap();
    for time in [time, time + HOUR] {
        assert_eq!(client.rewind(QUEUE, GROUP, time).await.unwrap(), None);
    }
    assert_eq!(drained(&client, GROUP).await, [0, 1]);
    assert_eq!(
        client.rewind(QUEUE, "nobody", time).await.unwrap_err().kind(),
        ErrorKind::UnknownGroup
    );
}

#[tokio::test]
async fn an_idle_worker_runs_rewound_jobs_once_though_the_call_arrives_twice() {
    let ((server, client), seen) = (keeping().await, Seen::new());
    let proxy = Proxy::start(server.port());
    let through_proxy = Client::connect(proxy.url()).await.unwrap();
    let running = Running::start(worker(&client).register(seen.clone())).await;
    client.enqueue_all((0..3).map(Task)).await.unwrap();
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;

    let has_time = |request: &testbed::Request<'_>| request.args().last() == Some(&&b"100"[..]);
    let fault = proxy.fail_on(Fault::HoldAndCut, has_time);
    through_proxy.rewind(QUEUE, GROUP, UNIX_EPOCH + BEAT).await.unwrap().unwrap();
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;
    fault.release();
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;
    running.stop().await;
    assert_eq!(seen.sorted(), [0, 0, 1, 1, 2, 2]);
}

#[tokio::test]
async fn a_rewind_covers_priorities_and_shards_added_later_on_a_cluster() {
    let cluster = Cluster::start();
    let client = Client::connect(cluster.url()).await.unwrap();
    client.set_retention(QUEUE, HOUR).await.unwrap();
    client.raise_shards(QUEUE, 3).await.unwrap();
    let priorities = [Priority::High, Priority::Normal, Priority::Low].into_iter().cycle();
    let jobs = (0..90).zip(priorities).map(|(number, priority)| {
        NewJob::new(Task(number)).priority(priority).key(number.to_string())
    });
    let handles = client.enqueue_all(jobs).await.unwrap();
    assert!((0..3).all(|shard| handles.iter().any(|handle| handle.shard() == shard)));

    let all: Vec<_> = (0..90).collect();
    assert_eq!(drained(&client, GROUP).await, all);
    rewind_all(&client).await;
    assert_eq!(counts(&client, QUEUE, GROUP).await, [90, 0, 0, 0]);
    assert_eq!(drained(&client, GROUP).await, all);
}

#[tokio::test]
async fn jobs_cancelled_in_any_state_stay_cancelled() {
    async fn linger(task: Task, ctx: Context) -> JobResult {
        match task.0 {
            3 | 4 => Err(JobError::retry_after(HOUR, "busy")),
            5 | 6 => {
                ctx.cancelled().await;
                Err("stopped".into())
            }
            _ => Ok(()),
        }
    }
    let (_server, client) = keeping().await;
    // Some are delayed, so their handles name no entry.
    let job = |number| match number {
        2 => NewJob::new(Task(2)).delay(HOUR),
        4 | 6 => NewJob::new(Task(number)).delay(BEAT / 100),
        _ => NewJob::new(Task(number)),
    };
    let handles = client.enqueue_all((0..7).map(job)).await.unwrap();
    handles[1].cancel().await.unwrap();
    let running = Running::start(worker(&client).register(linger)).await;
    counts_become(&client, QUEUE, GROUP, [0, 2, 3, 0]).await;
    for handle in &handles[2..] {
        handle.cancel().await.unwrap();
    }
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;
    running.stop().await;

    rewind_all(&client).await;
    for handle in &handles[1..] {
        assert_eq!(handle.status().await.unwrap().state(), JobState::Cancelled);
    }
    assert_eq!(counts(&client, QUEUE, GROUP).await, [1, 0, 0, 0]);
    assert_eq!(drained(&client, GROUP).await, [0]);
    assert_eq!(drained(&client, "newcomer").await, [0]);
}

#[tokio::test]
async fn a_rewind_is_refused_while_a_job_runs() {
    let (_server, client) = keeping().await;
    client.raise_shards(QUEUE, 2).await.unwrap();
    client
        .enqueue_all((0..20).map(|number| NewJob::new(Task(number)).key(number.to_string())))
        .await
        .unwrap();
    drained(&client, GROUP).await;
    let linger = async |_: Task, ctx: Context| {
        ctx.cancelled().await;
        Err("stopped".into())
    };
    let running = Running::start(worker(&client).register(linger)).await;
    client.enqueue(Task(20)).await.unwrap();
    counts_become(&client, QUEUE, GROUP, [0, 1, 0, 0]).await;
    let error = client.rewind(QUEUE, GROUP, UNIX_EPOCH).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InUse);
    assert!(error.to_string().contains("1 job(s) pending"), "{error}");
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0, 1, 0, 0]);
    running.stop().await;
}

#[tokio::test]
async fn a_busy_group_can_be_paused_and_rewound_and_then_runs_each_job_once() {
    let ((_server, client), started) = (keeping().await, Seen::new());
    client.enqueue_all((0..2).map(Task)).await.unwrap();
    let time = boundary().await;
    client.enqueue_all((2..20).map(Task)).await.unwrap();
    let (seen, gate) = (started.clone(), Arc::new(Semaphore::new(0)));
    let closed = Arc::clone(&gate);
    let worker = worker(&client).concurrency(4).register(move |task: Task, _: Context| {
        seen.add(task.0);
        let gate = Arc::clone(&closed);
        async move {
            gate.acquire().await?.forget();
            // Like the jobs that a pause hands back, these two are left on the redo lane.
            if task.0 % 2 == 1 { Err(JobError::snooze(Duration::ZERO)) } else { Ok(()) }
        }
    });
    let running = Running::start(worker).await;
    started.reaches(4).await;
    client.pause(QUEUE, GROUP).await.unwrap();
    counts_become(&client, QUEUE, GROUP, [16, 4, 0, 0]).await;
    gate.add_permits(4);
    counts_become(&client, QUEUE, GROUP, [18, 0, 0, 0]).await;
    assert_eq!(started.sorted(), [0, 1, 2, 3]);

    client.rewind(QUEUE, GROUP, time).await.unwrap().unwrap();
    running.stop().await;
    client.resume(QUEUE, GROUP).await.unwrap();
    assert_eq!(drained(&client, GROUP).await, (1..20).collect::<Vec<_>>());
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
}

#[tokio::test]
async fn rewound_jobs_are_not_freed_before_they_have_run_again() {
    let (server, client) = keeping().await;
    client.create_group(QUEUE, "audit").await.unwrap();
    client.enqueue(Task(0)).await.unwrap();
    let time = boundary().await;
    client.enqueue_all((1..4).map(Task)).await.unwrap();
    drained(&client, GROUP).await;
    client.rewind(QUEUE, GROUP, time).await.unwrap();

    client.set_retention(QUEUE, Duration::ZERO).await.unwrap();
    let audit =
        Running::start(Worker::new("audit").client(client.clone()).register(Seen::new())).await;
    eventually("the first is freed", async || {
        server.query::<u32>(&["XLEN", "rill:{task}:stream"]) < 4
    })
    .await;
    audit.stop().await;
    assert_eq!(drained(&client, GROUP).await, [1, 2, 3]);
}

#[tokio::test]
async fn a_dead_job_that_succeeds_after_a_rewind_is_done() {
    let (_server, client) = keeping().await;
    let job = client.enqueue(Task(1)).track().await.unwrap();
    let reject = async |_: Task, _: Context| JobResult::Err(JobError::permanent("a bug"));
    drain(worker(&client).register(reject)).await;
    client.rewind(QUEUE, GROUP, UNIX_EPOCH).await.unwrap();
    drain(worker(&client).register(Seen::new())).await;
    assert_eq!(job.status().await.unwrap().state(), JobState::Done);
}

#[tokio::test]
async fn a_job_that_was_handed_back_gives_its_key_to_those_that_run_again() {
    let (_server, client) = keeping().await;
    let one_per_key = || worker(&client).limits(QUEUE, Limits::new().per_key_concurrency(1));
    let consumer = one_per_key().pull::<Task>().await.unwrap();
    for (number, key) in [(1, "a"), (2, "b"), (3, "a")] {
        client.enqueue(Task(number)).key(key).await.unwrap();
        let job = consumer.next(DEADLINE).await.unwrap().unwrap();
        if number < 3 {
            job.ack().await.unwrap();
        }
    }
    consumer.close().await.unwrap();
    rewind_all(&client).await;

    let seen = Seen::new();
    drain(one_per_key().concurrency(1).register(seen.clone())).await;
    assert_eq!(seen.in_order(), [1, 2, 3]);
}
