//! A job costs no more for the other queues that its worker has.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use rillwork::{Client, Context, Job, JobError, NewJob, Worker};
use serde::{Deserialize, Serialize};
use testbed::{DEADLINE, Fault, Proxy, Server, eventually};
use tokio::{sync::mpsc, time::timeout};

use crate::support::{GROUP, Running, Seen, counts_become, drain, server_and_client, worker};

const MANY: usize = 1000;

/// `q000` to `q999`.
#[expect(clippy::cast_possible_truncation, reason = "they are digits")]
const NAMES: [&str; MANY] = {
    const BYTES: &[[u8; 4]; MANY] = &{
        let (mut all, mut n) = ([*b"q000"; MANY], 0);
        while n < MANY {
            all[n][1] += (n / 100) as u8;
            all[n][2] += (n / 10 % 10) as u8;
            all[n][3] += (n % 10) as u8;
            n += 1;
        }
        all
    };
    let (mut names, mut n) = ([""; MANY], 0);
    while n < MANY {
        let Ok(name) = std::str::from_utf8(&BYTES[n]) else { panic!("it is ASCII") };
        names[n] = name;
        n += 1;
    }
    names
};

/// A worker reads a queue for each alias, which spares this test a thousand types.
#[derive(Serialize, Deserialize)]
struct Spread<const QUEUES: usize>(u32);

impl<const QUEUES: usize> Job for Spread<QUEUES> {
    const KIND: &'static str = NAMES[0];
    const ALIASES: &'static [&'static str] = NAMES.split_at(QUEUES).0.split_at(1).1;
    type Output = ();
}

async fn enqueue(client: &Client, queue: &str, number: u32) {
    client.enqueue_all([NewJob::json(queue, queue, number.to_string()).unwrap()]).await.unwrap();
}

/// How many keys the worker names for each job of a trickle, its heartbeats and polls included.
async fn keys_per_job<const QUEUES: usize>() -> usize {
    const JOBS: usize = 300;
    let server = Server::start();
    let (proxy, producer) = (Proxy::start(server.port()), Client::connect(server.url()).await);
    let (producer, client) = (producer.unwrap(), Client::connect(proxy.url()).await.unwrap());
    let (done, mut ran) = mpsc::unbounded_channel();
    let handler = move |_: Spread<QUEUES>, _: Context| {
        done.send(()).unwrap();
        async { Ok(()) }
    };
    let running = Running::start(worker(&client).register(handler)).await;
    let channels = || server.query::<Vec<String>>(&["PUBSUB", "SHARDCHANNELS"]).len();
    eventually("the worker has subscribed", async || channels() >= QUEUES).await;
    let keys = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&keys);
    proxy.fail_on(Fault::DropRequest, move |request| {
        let named = request.args().iter().filter(|arg| arg.starts_with(b"rill:"));
        counted.fetch_add(named.count(), Relaxed);
        false
    });

    for queue in NAMES[..QUEUES].iter().step_by(QUEUES / 50).cycle().take(JOBS) {
        enqueue(&producer, queue, 0).await;
        timeout(DEADLINE, ran.recv()).await.expect("the job did not run");
    }

    let per_job = keys.load(Relaxed) / JOBS;
    running.stop().await;
    per_job
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_job_names_no_more_keys_with_a_thousand_queues_than_with_a_hundred() {
    let (few, many) = (keys_per_job::<100>().await, keys_per_job::<MANY>().await);
    assert!(many <= few, "{many} keys a job with {MANY} queues, and {few} with 100");
}

fn noting(client: &Client, seen: &Seen) -> Worker {
    let seen = seen.clone();
    worker(client).register(move |job: Spread<200>, ctx: Context| {
        let fails = job.0.is_multiple_of(7) && ctx.attempt() == 1;
        if !fails {
            seen.add(job.0);
        }
        async move { if fails { Err(JobError::retry_after(Duration::ZERO, "once")) } else { Ok(()) } }
    })
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_backlog_on_many_queues_runs_once_with_its_retries() {
    let ((_server, client), seen) = (server_and_client().await, Seen::new());
    for (number, queue) in (0..1000).zip(NAMES[..200].iter().cycle()) {
        enqueue(&client, queue, number).await;
    }
    drain(noting(&client, &seen)).await;
    assert_eq!(seen.sorted(), (0..1000).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_job_that_sends_no_hint_is_found_among_many_queues() {
    let ((server, client), seen) = (server_and_client().await, Seen::new());
    let running = Running::start(noting(&client, &seen)).await;
    for number in 1..=2 {
        server.run(&[
            "XADD",
            "rill:{q150}:stream",
            "*",
            "kind",
            "q150",
            "payload",
            &number.to_string(),
        ]);
        seen.reaches(number).await;
        counts_become(&client, "q150", GROUP, [0; 4]).await;
    }
    running.stop().await;
}
