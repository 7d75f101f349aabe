//! A handler that never yields cannot be dropped, but must not keep its job, or go unnoticed.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use rillwork::{Context, ErrorKind, Health, JobResult, Limits, NewJob, Worker};
use testbed::eventually;
use tokio::{runtime, sync::oneshot};
use tracing::dispatcher;

use crate::support::{
    GROUP, Logs, QUEUE, Running, Seen, Task, counts, counts_become, server_and_client, worker,
};

const TIMEOUT: Duration = Duration::from_millis(200);
const COMPLAINT: &str = "a handler is far past its timeout, and cannot be stopped";

/// Blocks the threads of handlers until it is opened.
#[derive(Clone, Default)]
struct Barrier {
    is_open: Arc<AtomicBool>,
    is_reached: Arc<AtomicBool>,
}

impl Barrier {
    fn block(&self) {
        self.is_reached.store(true, SeqCst);
        testbed::wait_until_within("the barrier opens", 2 * testbed::DEADLINE, || {
            self.is_open.load(SeqCst)
        });
    }

    async fn reached(&self) {
        eventually("a handler blocks", async || self.is_reached.load(SeqCst)).await;
    }

    fn open(&self) {
        self.is_open.store(true, SeqCst);
    }
}

/// A worker on a runtime of its own, which stops when this is dropped.
struct Apart {
    health: Health,
    _stop: oneshot::Sender<()>,
}

impl Apart {
    async fn start(worker: Worker, threads: usize) -> Self {
        let (health, (stop, stopped)) = (worker.health(), oneshot::channel::<()>());
        let logs = dispatcher::get_default(Clone::clone);
        thread::spawn(move || {
            let mut builder = runtime::Builder::new_multi_thread();
            let runtime = builder.worker_threads(threads).enable_all().build().unwrap();
            dispatcher::with_default(&logs, || runtime.block_on(worker.run_until(stopped)))
        });
        eventually("the worker is ready", async || health.is_ready()).await;
        Self { health, _stop: stop }
    }

    async fn complains(&self) {
        let is_overdue =
            async || self.health.check().is_err_and(|error| error.kind() == ErrorKind::TimedOut);
        eventually("health names an overdue handler", is_overdue).await;
    }

    async fn recovers(&self) {
        eventually("health is good again", async || self.health.is_ready()).await;
    }
}

#[tokio::test]
async fn a_blocked_attempt_times_out_and_frees_its_key() {
    let (logs, (_server, client)) = (Logs::capture(), server_and_client().await);
    let (barrier, seen) = (Barrier::default(), Seen::new());
    let handler = {
        let (barrier, seen) = (barrier.clone(), seen.clone());
        move |task: Task, _: Context| {
            let (barrier, seen) = (barrier.clone(), seen.clone());
            async move {
                match task.0 {
                    0 => barrier.block(),
                    1 => {
                        tokio::task::yield_now().await;
                        barrier.block();
                    }
                    number => seen.add(number),
                }
                Ok(())
            }
        }
    };
    let ordered = worker(&client).limits(QUEUE, Limits::new().per_key_concurrency(1));
    let apart = Apart::start(ordered.register(handler), 3).await;
    let job = |number, key| NewJob::new(Task(number)).key(key).timeout(TIMEOUT).max_retries(0);
    let jobs = [job(0, "a"), job(1, "b"), job(2, "a"), job(3, "b")];
    let enqueued = client.enqueue_all(jobs).await.unwrap();

    seen.reaches(2).await;
    counts_become(&client, QUEUE, GROUP, [0, 0, 0, 2]).await;
    apart.complains().await;
    for letter in &client.dead_letters(QUEUE, GROUP).list().await.unwrap() {
        assert_eq!(letter.error(), "the attempt timed out after 200ms");
    }
    let text = logs.text();
    let complaints: Vec<_> = text.lines().filter(|line| line.contains(COMPLAINT)).collect();
    assert_eq!(complaints.len(), 2, "{text}");
    assert!(complaints.iter().any(|line| line.contains(&enqueued[0].id().to_string())), "{text}");

    barrier.open();
    apart.recovers().await;
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0, 0, 0, 2]);
}

#[tokio::test]
async fn a_worker_with_every_thread_blocked_leaves_its_jobs_to_others() {
    for limits in [Limits::new(), Limits::new().concurrency(10)] {
        let ((_server, client), barrier) = (server_and_client().await, Barrier::default());
        let started = Seen::new();
        let handler = {
            let (barrier, started) = (barrier.clone(), started.clone());
            move |task: Task, _: Context| {
                started.add(task.0);
                barrier.block();
                async { Ok(()) }
            }
        };
        let apart = Apart::start(worker(&client).limits(QUEUE, limits).register(handler), 1).await;
        client.enqueue(Task(0)).timeout(TIMEOUT).await.unwrap();
        barrier.reached().await;
        client.enqueue_all([Task(1), Task(2)]).await.unwrap();
        apart.complains().await;

        let attempts = Seen::new();
        let noted = attempts.clone();
        let peer = Running::start(worker(&client).register(move |task: Task, ctx: Context| {
            noted.add((task.0, ctx.attempt()));
            async { Ok(()) }
        }))
        .await;
        counts_become(&client, QUEUE, GROUP, [0; 4]).await;
        assert_eq!(attempts.sorted(), [(0, 2), (1, 1), (2, 1)]);
        peer.stop().await;

        barrier.open();
        apart.recovers().await;
        client.enqueue(Task(3)).await.unwrap();
        started.reaches(2).await;
        assert_eq!(started.in_order(), [0, 3]);
    }
}

#[tokio::test]
async fn a_blocked_batch_keeps_health_bad_after_its_jobs_have_timed_out() {
    for threads in [1, 3] {
        let (logs, (_server, client)) = (Logs::capture(), server_and_client().await);
        let barrier = Barrier::default();
        let blocking = barrier.clone();
        let handler = move |jobs: Vec<(Task, Context)>| {
            blocking.block();
            async move { JobResult::Ok(jobs.iter().map(|_| Ok(())).collect()) }
        };
        let batching = worker(&client).register_batch(handler, 3, Duration::from_secs(60));
        let job = |number| NewJob::new(Task(number)).timeout(10 * TIMEOUT).max_retries(0);
        let apart = Apart::start(batching, threads).await;
        client.enqueue_all((0..3).map(job)).await.unwrap();

        counts_become(&client, QUEUE, GROUP, [0, 0, 0, 3]).await;
        eventually("it is logged", async || logs.text().contains(COMPLAINT)).await;
        apart.complains().await;
        barrier.open();
        apart.recovers().await;
        assert_eq!(logs.text().matches(COMPLAINT).count(), 1);
    }
}

#[tokio::test]
async fn a_pulled_job_and_a_handler_within_its_timeout_are_left_alone() {
    let (_server, client) = server_and_client().await;
    let consumer = Worker::new("pullers").client(client.clone()).pull::<Task>().await.unwrap();
    let waits = async |_: Task, _: Context| pending::<JobResult>().await;
    let patient = Running::start(worker(&client).shutdown_timeout(TIMEOUT).register(waits)).await;
    let barrier = Barrier::default();
    let blocking = barrier.clone();
    let blocks = move |_: Task, _: Context| {
        blocking.block();
        async { Ok(()) }
    };
    let blocked = Worker::new("blocked").client(client.clone()).concurrency(1).register(blocks);
    let blocked = Apart::start(blocked, 2).await;
    client.enqueue(Task(0)).timeout(5 * TIMEOUT).max_retries(0).await.unwrap();
    client.enqueue(Task(1)).await.unwrap();
    let pulled = consumer.next(testbed::DEADLINE).await.unwrap().unwrap();

    // By then the other two have had as long to be noticed.
    blocked.complains().await;

    patient.health.check().unwrap();
    counts_become(&client, QUEUE, GROUP, [0, 1, 0, 1]).await;
    pulled.ack().await.unwrap();
    assert_eq!(counts(&client, QUEUE, "pullers").await, [1, 0, 0, 0]);
    barrier.open();
}
