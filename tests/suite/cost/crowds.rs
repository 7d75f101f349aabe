//! A job costs no more for the other groups and the idle workers around it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::join_all;
use rillwork::{Client, Context, JobResult, Limits, NewJob, Priority, Worker};
use testbed::{Fault, Proxy, Server, eventually};

use crate::support::{QUEUE, Running, Seen, Task, server_and_client, worker};

/// How many scripts a fleet calls for each job of a trickle, besides those that it calls when idle.
async fn scripts_per_job(limits: Limits, option: fn(NewJob) -> NewJob) -> u32 {
    const JOBS: u32 = 100;
    const WORKERS: u32 = 60;
    let ((server, producer), seen) = (server_and_client().await, Seen::new());
    let proxy = Proxy::start(server.port());
    let client = Client::connect(proxy.url()).await.unwrap();
    producer.enqueue_all([option(NewJob::new(Task(0)))]).await.unwrap();
    let start = |_| Running::start(worker(&client).limits(QUEUE, limits).register(seen.clone()));
    let fleet = join_all((0..WORKERS).map(start)).await;
    let channels = || server.query::<Vec<String>>(&["PUBSUB", "SHARDCHANNELS"]).len();
    eventually("all have subscribed", async || channels() > WORKERS as usize).await;

    let (scripts, started) = (Arc::new(AtomicU32::new(0)), std::time::Instant::now());
    let counted = Arc::clone(&scripts);
    proxy.fail_on(Fault::DropRequest, move |request| {
        counted.fetch_add(request.is("EVALSHA").into(), Relaxed);
        false
    });
    for number in 1..=JOBS {
        producer.enqueue_all([option(NewJob::new(Task(number)))]).await.unwrap();
        seen.reaches(number as usize + 1).await;
    }
    // Each second, every worker sends a heartbeat and polls.
    let seconds = u32::try_from(started.elapsed().as_secs() + 1).unwrap();
    let idle = 2 * WORKERS * seconds;
    let per_job = scripts.load(Relaxed).saturating_sub(idle) / JOBS;
    join_all(fleet.into_iter().map(Running::stop)).await;
    per_job
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_job_with_a_priority_or_a_delay_wakes_only_a_few_of_many_idle_workers() {
    let urgent = scripts_per_job(Limits::new(), |job| job.priority(Priority::High)).await;
    let delayed = scripts_per_job(Limits::new(), |job| job.delay(Duration::from_millis(5))).await;
    assert!(urgent < 8 && delayed < 8, "{urgent} and {delayed} scripts for a job");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_keys_rate_wakes_only_a_few_of_many_idle_workers() {
    let limits = Limits::new().per_key_rate(1, Duration::from_millis(40));
    let scripts = scripts_per_job(limits, |job| job.key("same")).await;
    assert!(scripts < 20, "{scripts} scripts for a job");
}

/// How often pending entries are listed for each heartbeat, while every group has a slow job.
async fn listings_per_heartbeat(groups: u32) -> f64 {
    let ((server, client), seen) = (server_and_client().await, Seen::new());
    let names: Vec<_> = (0..groups).map(|number| format!("group{number}")).collect();
    for name in &names {
        client.create_group(QUEUE, name).await.unwrap();
    }
    let log = seen.clone();
    let handler = move |Task(n), ctx: Context| {
        log.add(n);
        async move {
            if n == 0 {
                ctx.cancelled().await;
            }
            JobResult::Ok(())
        }
    };
    let start =
        |name| Running::start(Worker::new(name).client(client.clone()).register(handler.clone()));
    let fleet = join_all(names.iter().map(start)).await;
    client.enqueue_all((0..10).map(Task)).await.unwrap();
    seen.reaches(10 * names.len()).await;

    server.reset_stats();
    // Only a heartbeat asks how many workers there are.
    let heartbeats = |server: &Server| u32::try_from(server.calls("hlen")).unwrap();
    eventually("three seconds' heartbeats have come", async || heartbeats(&server) >= 3 * groups)
        .await;
    let listings = f64::from(u32::try_from(server.calls("xpending")).unwrap());
    let per_heartbeat = listings / f64::from(heartbeats(&server));
    join_all(fleet.into_iter().map(Running::stop)).await;
    per_heartbeat
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_groups_upkeep_costs_no_more_among_ten_times_the_groups() {
    let (few, many) = (listings_per_heartbeat(3).await, listings_per_heartbeat(30).await);
    assert!(many < 3.0 * few, "{many} listings a heartbeat with 30 groups, and {few} with 3");
}
