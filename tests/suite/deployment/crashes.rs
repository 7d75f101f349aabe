//! What needs a worker in a process of its own.

use std::{collections::BTreeSet, process::Command};

use rillwork::Job;
use serde::{Deserialize, Serialize};
use testbed::{Cluster, Process, Sentinel, Server, Tls, eventually};

use super::connect;
use crate::support::{GROUP, counts_become};

const QUEUE: &str = "step";
const JOBS: u32 = 400;

/// The part of the worker program's job that is used here.
#[derive(Serialize, Deserialize, Job)]
#[job(kind = "step", shards = 3, groups = ["workers"])]
struct Step(u32, Act);

#[derive(Serialize, Deserialize)]
enum Act {
    Sleep(u64),
}

fn program(url: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fault_worker"));
    command.args(["lease=1000", "concurrency=5"]).env("REDIS_URL", url);
    command
}

fn jobs(worker: &Process, event: &str) -> BTreeSet<u32> {
    let number = |line: &str| line.strip_prefix(event)?.split_whitespace().next()?.parse().ok();
    worker.stdout().lines().filter_map(number).collect()
}

async fn killed_workers_lose_no_job(url: &str) {
    let client = connect(url).await;
    for number in 0..JOBS {
        client.enqueue(Step(number, Act::Sleep(30))).await.unwrap();
    }
    let (mut random, mut workers) = (fastrand::Rng::with_seed(1), Vec::new());
    for _ in 0..5 {
        let (worker, share) = (Process::spawn(&mut program(url)), random.usize(5..30));
        eventually("the worker is busy", async || jobs(&worker, "start").len() >= share).await;
        worker.kill();
        workers.push(worker);
    }
    assert!(client.xpending(QUEUE, GROUP).await.unwrap().count() > 0);

    workers.extend([(); 2].map(|()| Process::spawn(&mut program(url))));
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;
    let done = || workers.iter().flat_map(|worker| jobs(worker, "done")).collect::<BTreeSet<_>>();
    eventually("each job has been done", async || done().into_iter().eq(0..JOBS)).await;
}

#[tokio::test]
async fn killed_workers_lose_no_job_on_one_server() {
    let server = Server::start();
    killed_workers_lose_no_job(&server.url()).await;
}

#[tokio::test]
async fn killed_workers_lose_no_job_under_sentinel() {
    let group = Sentinel::builder().down_after(testbed::DEADLINE).start();
    killed_workers_lose_no_job(&group.url()).await;
}

#[tokio::test]
async fn killed_workers_lose_no_job_on_a_cluster() {
    let cluster = Cluster::start();
    killed_workers_lose_no_job(&cluster.url()).await;
}

#[tokio::test]
async fn without_a_ca_the_systems_roots_decide() {
    let (tls, other) = (Tls::generate(), Tls::generate());
    let server = Server::builder().tls(&tls).start();
    let with_roots = |roots: &Tls| {
        let mut command = program(&server.url());
        Process::spawn(command.env_remove("SSL_CERT_DIR").env("SSL_CERT_FILE", roots.ca().path()))
    };
    let (trusting, wary) = (with_roots(&tls), with_roots(&other));
    eventually("the worker is ready", async || trusting.stdout().contains("ready")).await;
    assert!(!wary.wait().success());
    assert!(wary.stderr().contains("UnknownIssuer"), "{}", wary.stderr());
}
