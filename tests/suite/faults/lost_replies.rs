//! Loses each command of a scenario in turn, and then each reply. Every run checks the outcome.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{StreamExt, stream};
use rillwork::{Client, Context, JobError, NewJob, Worker};
use testbed::{Fault, FaultHandle, Proxy, Request, Server, eventually};

use crate::support::{self, GROUP, QUEUE, Running, Seen, Task};

/// Polls repeat for as long as a run lasts, and later ones are like the first few.
const MOST_OF_A_KIND: usize = 6;
const RUNS_AT_ONCE: usize = 8;
const SOON: Duration = Duration::from_millis(100);

/// One run, with keys of its own.
struct Run<'a> {
    server: &'a Server,
    prefix: String,
    proxy: Proxy,
    through_proxy: Client,
    direct: Client,
    label: String,
}

impl<'a> Run<'a> {
    async fn new(server: &'a Server, label: String) -> Self {
        static RUNS: AtomicU32 = AtomicU32::new(0);
        let prefix = format!("run{}", RUNS.fetch_add(1, Relaxed));
        let proxy = Proxy::start(server.port());
        let connect = |url| Box::pin(Client::builder().url(url).prefix(&prefix).connect());
        let through_proxy = connect(proxy.url()).await.unwrap();
        let direct = connect(server.url()).await.unwrap();
        Self { server, prefix, proxy, through_proxy, direct, label }
    }

    async fn counts_become(&self, wanted: [u64; 4]) {
        let what = format!("the counts are {wanted:?}, with {}", self.label);
        eventually(&what, async || support::counts(&self.direct, QUEUE, GROUP).await == wanted)
            .await;
    }
}

/// Tells scripts apart by their hash.
fn kind_of(request: &Request<'_>) -> String {
    match request.args() {
        [_, hash, ..] if request.is("EVALSHA") => String::from_utf8_lossy(hash).into_owned(),
        _ => request.name(),
    }
}

/// How often the scenario sends each kind of command.
async fn rehearse(server: &Server, scenario: &impl AsyncFn(&Run)) -> BTreeMap<String, usize> {
    // The first run loads the scripts.
    Box::pin(scenario(&Run::new(server, "no fault".into()).await)).await;
    let run = Run::new(server, "no fault".into()).await;
    let kinds = Arc::<Mutex<BTreeMap<_, _>>>::default();
    let seen = Arc::clone(&kinds);
    run.proxy.fail_on(Fault::DropReply, move |request| {
        *seen.lock().unwrap().entry(kind_of(request)).or_default() += 1;
        false
    });
    Box::pin(scenario(&run)).await;
    kinds.lock().unwrap().clone()
}

async fn fail_each(
    server: &Server,
    kinds: BTreeMap<String, usize>,
    faults: &[Fault],
    scenario: impl AsyncFn(&Run),
) {
    let mut plans = Vec::new();
    for (kind, &count) in &kinds {
        for nth in 1..=count.min(MOST_OF_A_KIND) {
            plans.extend(faults.iter().map(|&fault| (fault, kind, nth)));
        }
    }
    let runs = stream::iter(plans).map(async |(fault, kind, nth)| {
        let run = Run::new(server, format!("{fault:?} at {kind} number {nth}")).await;
        let (wanted, mut seen) = (kind.clone(), 0);
        let handle = run.proxy.fail_on(fault, move |request| {
            seen += usize::from(kind_of(request) == wanted);
            seen == nth
        });
        Box::pin(scenario(&run)).await;
        handle.fired()
    });
    // Batches form differently in each run, so a few of the last commands are never sent.
    let fired: Vec<_> = runs.buffer_unordered(RUNS_AT_ONCE).collect().await;
    assert!(fired.iter().filter(|&&fired| fired).count() * 2 > fired.len(), "{fired:?}");
}

async fn produce(run: &Run<'_>) {
    let client = &run.through_proxy;
    client.enqueue(Task(0)).await.unwrap();
    client.enqueue(Task(1)).key("tenant").await.unwrap();
    client.enqueue(Task(2)).delay(Duration::from_secs(3600)).await.unwrap();
    client.enqueue_all((3..1203).map(Task)).await.unwrap();
    run.direct.create_group(QUEUE, GROUP).await.unwrap();
    assert_eq!(support::counts(&run.direct, QUEUE, GROUP).await, [1202, 0, 1, 0], "{}", run.label);
}

#[tokio::test]
async fn a_producer_stores_each_job_once_whichever_command_is_lost() {
    let server = Server::start();
    let kinds = rehearse(&server, &produce).await;
    assert!(kinds.len() >= 3, "{kinds:?}");
    fail_each(&server, kinds, &[Fault::DropRequest, Fault::DropReply], produce).await;
}

/// Job 1 fails once, job 2 waits to be retried, job 3 is rejected and job 4 always fails.
fn worker(run: &Run, attempts: &Seen<(u32, u32)>) -> Worker {
    let attempts = attempts.clone();
    support::worker(&run.through_proxy).register(move |Task(number), ctx: Context| {
        attempts.add((number, ctx.attempt()));
        std::future::ready(match (number, ctx.attempt()) {
            (1, 1) | (4, _) => Err("it failed".into()),
            (2, 1) => Err(JobError::retry_after(SOON, "not yet")),
            (3, _) => Err(JobError::permanent("never")),
            _ => Ok(()),
        })
    })
}

/// On the default lease, so that a job left to expire would show as stuck or as a crash.
async fn work(run: &Run<'_>) {
    run.direct.enqueue_all((0..5).map(Task)).await.unwrap();
    run.direct.enqueue_all([NewJob::new(Task(5)).delay(SOON)]).await.unwrap();
    let attempts = Seen::new();
    let running = Running::start(worker(run, &attempts)).await;
    run.counts_become([0, 0, 0, 2]).await;
    running.stop().await;
    let wanted = [(0, 1), (1, 1), (1, 2), (2, 1), (2, 2), (3, 1), (4, 1), (4, 2), (4, 3), (5, 1)];
    assert_eq!(attempts.sorted(), wanted, "{}", run.label);
    run.counts_become([0, 0, 0, 2]).await;
}

#[tokio::test]
async fn a_worker_runs_each_attempt_once_whichever_reply_is_lost() {
    let server = Server::start();
    let kinds = rehearse(&server, &work).await;
    assert!(kinds.contains_key("XACK") && kinds.len() >= 8, "{kinds:?}");
    fail_each(&server, kinds, &[Fault::DropReply], work).await;
}

#[tokio::test]
async fn a_worker_runs_each_attempt_once_whichever_request_is_lost() {
    let server = Server::start();
    fail_each(&server, rehearse(&server, &work).await, &[Fault::DropRequest], work).await;
}

/// A dead worker holds job 10, and job 11 after three crashes. The read of job 12 is lost.
async fn rescue(run: &Run<'_>) {
    run.direct.create_group(QUEUE, GROUP).await.unwrap();
    run.direct.enqueue(Task(10)).await.unwrap();
    let suspect = run.direct.enqueue(Task(11)).await.unwrap().entry_id().unwrap();
    let stream = format!("{}:{{{QUEUE}}}:stream", run.prefix);
    run.server.run(&["XREADGROUP", "GROUP", GROUP, "dead", "STREAMS", &stream, ">"]);
    run.server.run(&["XCLAIM", &stream, GROUP, "dead", "0", &suspect, "RETRYCOUNT", "3"]);
    run.direct.enqueue(Task(12)).await.unwrap();
    let lost_read: FaultHandle = run.proxy.fail_on(Fault::DropReply, |read| read.is("XREADGROUP"));

    let attempts = Seen::new();
    let running = Running::start(worker(run, &attempts).lease(Duration::from_secs(2))).await;
    run.counts_become([0; 4]).await;
    running.stop().await;
    assert!(lost_read.fired());
    assert_eq!(attempts.sorted(), [(10, 1), (11, 1), (12, 1)], "{}", run.label);
}

#[tokio::test]
async fn a_takeover_runs_each_job_once_whichever_reply_is_lost() {
    let server = Server::start();
    let (usual, mut kinds) = tokio::join!(rehearse(&server, &work), rehearse(&server, &rescue));
    kinds.retain(|kind, _| !usual.contains_key(kind));
    assert!(kinds.len() >= 3, "{kinds:?}");
    fail_each(&server, kinds, &[Fault::DropReply], rescue).await;
}
