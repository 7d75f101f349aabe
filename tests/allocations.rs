//! Counts what a job costs in allocations. It is a program of its own, since the count is global.

use std::alloc::System;

use rillwork::{Client, Context, Job, Worker};
use serde::{Deserialize, Serialize};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use testbed::Server;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const JOBS: usize = 50_000;

/// Its payload allocates nothing.
#[derive(Serialize, Deserialize, Job)]
struct Number(usize);

#[tokio::test]
async fn a_job_takes_few_allocations() {
    let server = Server::start();
    let client = Client::connect(server.url()).await.unwrap();

    let region = Region::new(ALLOCATOR);
    client.enqueue_all((0..JOBS).map(Number)).await.unwrap();
    let to_enqueue = region.change().allocations;

    let region = Region::new(ALLOCATOR);
    let worker = Worker::new("workers").client(client.clone()).concurrency(100);
    worker.register(async |_: Number, _: Context| Ok(())).drain().await.unwrap();
    let to_run = region.change().allocations;

    assert_eq!(client.stats(Number::KIND, "workers").await.unwrap().waiting(), 0);
    // The job's bytes and their reference count.
    assert!(to_enqueue < JOBS * 5 / 2, "{to_enqueue} allocations to enqueue {JOBS} jobs");
    // The attempt and the handler's future are ours. The rest is fred parsing the reply.
    assert!(to_run < JOBS * 13, "{to_run} allocations to run {JOBS} jobs");
    println!("{to_enqueue} to enqueue and {to_run} to run {JOBS} jobs");
}
