use std::{future, sync::Arc, time::Duration};

use futures_util::FutureExt;
use rillwork::{
    BatchHandler, Client, Context, ErrorKind, Job, JobError, JobResult, Limits, NewJob,
};
use serde::{Deserialize, Serialize};
use testbed::Proxy;
use tokio::time::Instant;

use super::{HOUR, SOON, assert_refused, consumer, deaths, shard, take};
use crate::support::{
    GROUP, QUEUE, Running, Seen, Task, counts, counts_become, drain, server_and_client, worker,
};

type Outcomes = JobResult<Vec<JobResult>>;
type Batches = Seen<Vec<u32>>;

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "double", queue = "task", output = u32)]
struct Double(u32);

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "task")]
struct NotATask(String);

/// Notes the numbers of each batch, in order, and gives what `judge` makes of it.
fn noting(
    batches: &Batches,
    judge: fn(&[(Task, Context)]) -> Outcomes,
) -> impl BatchHandler<Task> + use<> {
    let batches = batches.clone();
    move |jobs: Vec<(Task, Context)>| {
        batches.add(jobs.iter().map(|(task, _)| task.0).collect());
        future::ready(judge(&jobs))
    }
}

#[expect(clippy::unnecessary_wraps, reason = "it is one of several judges")]
fn accept(jobs: &[(Task, Context)]) -> Outcomes {
    Ok(jobs.iter().map(|_| Ok(())).collect())
}

fn sizes(batches: &Batches) -> Vec<usize> {
    batches.in_order().iter().map(Vec::len).collect()
}

async fn enqueue(client: &Client, count: u32) {
    client.enqueue_all((0..count).map(Task)).await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn full_batches_run_at_once_even_above_the_workers_concurrency() {
    for (size, concurrency) in [(1, 4), (5, 32), (200, 2)] {
        let (_server, client) = server_and_client().await;
        enqueue(&client, 600).await;
        let (batches, worker) = (Seen::new(), worker(&client).concurrency(concurrency));
        drain(worker.register_batch(noting(&batches, accept), size, Duration::MAX)).await;

        assert_eq!(sizes(&batches), vec![size; 600 / size]);
        let mut all = batches.in_order().concat();
        all.sort_unstable();
        assert_eq!(all, (0..600).collect::<Vec<_>>());
        assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
    }
}

#[tokio::test]
async fn a_batch_that_does_not_fill_runs_after_its_wait() {
    let (_server, client) = server_and_client().await;
    enqueue(&client, 3).await;
    let (batches, wait, start) = (Seen::new(), 10 * SOON, Instant::now());
    drain(worker(&client).register_batch(noting(&batches, accept), 100, wait)).await;
    assert!(start.elapsed() >= wait);
    assert_eq!(batches.in_order(), [[0, 1, 2]]);
}

#[tokio::test]
async fn no_job_times_out_waiting_for_its_batch() {
    let (_server, client) = server_and_client().await;
    let hasty = NewJob::new(Task(1)).timeout(Duration::from_secs(2)).max_retries(0);
    client.enqueue_all([NewJob::new(Task(0)), hasty]).await.unwrap();
    let batches = Seen::new();
    drain(worker(&client).register_batch(noting(&batches, accept), 100, HOUR)).await;
    assert_eq!(batches.in_order(), [[0, 1]]);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
}

#[tokio::test]
async fn one_bad_row_is_retried_alone() {
    let (_server, client) = server_and_client().await;
    enqueue(&client, 5).await;
    let batches = Seen::new();
    let handler = noting(&batches, |jobs| {
        let judge = |(task, ctx): &(Task, Context)| match (task.0, ctx.attempt()) {
            (1, 1) => Err("a deadlock".into()),
            (3, _) => Err(JobError::permanent("a bad row")),
            _ => Ok(()),
        };
        Ok(jobs.iter().map(judge).collect())
    });
    drain(worker(&client).register_batch(handler, 5, 6 * SOON)).await;
    assert_eq!(batches.in_order(), [vec![0, 1, 2, 3, 4], vec![1]]);
    assert_eq!(deaths(&client, QUEUE).await, ["permanent: a bad row"]);
}

#[tokio::test]
async fn an_error_a_panic_or_a_wrong_count_fails_an_attempt_of_every_job() {
    let cases: [(fn(&[_]) -> _, _, _); 5] = [
        (|_| Err("no database".into()), 3, "exhausted: no database"),
        (|_| Err(JobError::permanent("no table")), 1, "permanent: no table"),
        (|_| panic!("a bug"), 3, "exhausted: the handler panicked: a bug"),
        (|jobs| accept(&jobs[1..]), 3, "exhausted: the batch handler gave 2 outcomes for 3 jobs"),
        (
            |_| Ok((0..4).map(|_| Ok(())).collect()),
            3,
            "exhausted: the batch handler gave 4 outcomes for 3 jobs",
        ),
    ];
    for (judge, attempts, death) in cases {
        let (_server, client) = server_and_client().await;
        enqueue(&client, 3).await;
        let batches = Seen::new();
        drain(worker(&client).register_batch(noting(&batches, judge), 3, HOUR)).await;
        assert_eq!(sizes(&batches), vec![3; attempts]);
        assert_eq!(deaths(&client, QUEUE).await, [death; 3]);
    }
}

#[tokio::test]
async fn undecodable_and_expired_jobs_never_join_a_batch() {
    let (_server, client) = server_and_client().await;
    client.enqueue(NotATask("text".into())).await.unwrap();
    client.enqueue(Task(9)).expires_at(std::time::UNIX_EPOCH).await.unwrap();
    enqueue(&client, 2).await;
    let batches = Seen::new();
    drain(worker(&client).register_batch(noting(&batches, accept), 2, HOUR)).await;
    assert_eq!(batches.in_order(), [[0, 1]]);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0, 0, 0, 2]);
}

#[tokio::test]
async fn each_job_gets_its_own_output() {
    let (_server, client) = server_and_client().await;
    let handles = client.enqueue_all((0..4).map(Double)).await.unwrap();
    let double = async |jobs: Vec<(Double, Context)>| {
        Ok(jobs.iter().map(|(job, _)| Ok(2 * job.0)).collect())
    };
    drain(worker(&client).register_batch(double, 4, HOUR)).await;
    for (number, handle) in (0..).zip(handles) {
        assert_eq!(handle.result().timeout(testbed::DEADLINE).await.unwrap(), 2 * number);
    }
}

#[tokio::test]
async fn a_shutdown_runs_the_batch_that_is_gathering() {
    let (_server, client) = server_and_client().await;
    enqueue(&client, 3).await;
    let (batches, behind) = (Seen::new(), client.enqueue(Double(1)).await.unwrap());
    // With one slot, the ordinary job runs only after the others have joined their batch.
    let worker = worker(&client).concurrency(1).register(async |job: Double, _| Ok(2 * job.0));
    let running = Running::start(worker.register_batch(noting(&batches, accept), 100, HOUR)).await;
    assert_eq!((behind.result().timeout(testbed::DEADLINE).await.unwrap(), batches.len()), (2, 0));

    running.stop().await;
    assert_eq!(batches.in_order(), [[0, 1, 2]]);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
}

#[tokio::test]
async fn a_worker_holds_two_batches_and_hands_them_back_if_they_outlast_the_shutdown() {
    let (_server, client) = server_and_client().await;
    enqueue(&client, 20).await;
    let (started, alive) = (Seen::new(), Arc::new(()));
    let (noted, watched) = (started.clone(), Arc::downgrade(&alive));
    let stuck = move |jobs: Vec<(Task, Context)>| {
        noted.add(jobs.len());
        let alive = watched.upgrade();
        future::pending::<Outcomes>().inspect(move |_| drop(alive))
    };
    let worker = worker(&client).shutdown_timeout(SOON).register_batch(stuck, 4, HOUR);
    let running = Running::start(worker).await;
    started.reaches(2).await;
    counts_become(&client, QUEUE, GROUP, [12, 8, 0, 0]).await;

    running.stop().await;
    let is_dropped = async || Arc::strong_count(&alive) == 1;
    testbed::eventually("both handlers are dropped", is_dropped).await;
    assert_eq!(counts(&client, QUEUE, GROUP).await, [20, 0, 0, 0]);
    let consumer = consumer(&client).await;
    for _ in 0..20 {
        let job = take(&consumer).await;
        assert_eq!(job.context().attempt(), 1);
        job.ack().await.unwrap();
    }
}

#[tokio::test]
async fn a_limit_on_concurrency_bounds_a_batch() {
    let (_server, client) = server_and_client().await;
    enqueue(&client, 9).await;
    let (batches, worker) =
        (Seen::new(), worker(&client).limits(QUEUE, Limits::new().concurrency(3)));
    drain(worker.register_batch(noting(&batches, accept), 100, SOON)).await;
    assert_eq!(sizes(&batches).into_iter().max(), Some(3));
    assert_eq!(batches.in_order().concat(), (0..9).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_limit_of_one_per_key_keeps_a_keys_jobs_in_order_and_in_separate_batches() {
    let (_server, client) = server_and_client().await;
    let jobs = (0..12).map(|number| NewJob::new(Task(number)).key((number % 3).to_string()));
    client.enqueue_all(jobs).await.unwrap();
    let (batches, limits) = (Seen::new(), Limits::new().per_key_concurrency(1));
    drain(worker(&client).limits(QUEUE, limits).register_batch(noting(&batches, accept), 3, HOUR))
        .await;

    let mut batches = batches.in_order();
    for batch in &mut batches {
        batch.sort_unstable();
    }
    assert_eq!(batches, [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9, 10, 11]]);
}

#[tokio::test]
async fn tenants_share_a_batch_and_a_row_that_is_retried_keeps_its_place_in_its_key() {
    let (server, client) = server_and_client().await;
    let job = |n| NewJob::new(Task(n)).tenant(format!("{}", n / 10)).key("door");
    client.enqueue_all([0, 1, 2, 10, 11, 12, 13].map(job)).await.unwrap();
    let (batches, limits) = (Seen::new(), Limits::new().per_key_concurrency(1));
    let handler = noting(&batches, |jobs| {
        let judge = |(task, ctx): &(Task, Context)| match (task.0, ctx.attempt()) {
            (1, 1) => Err(JobError::retry_after(SOON, "a deadlock")),
            _ => Ok(()),
        };
        Ok(jobs.iter().map(judge).collect())
    });
    drain(worker(&client).limits(QUEUE, limits).register_batch(handler, 2, HOUR)).await;

    let mut batches = batches.in_order();
    for batch in &mut batches {
        batch.sort_unstable();
    }
    assert_eq!(batches, [[0, 10], [1, 11], [1, 12], [2, 13]]);
    assert_eq!(server.keys().iter().find(|key| key.contains(":turns")), None);
}

#[tokio::test]
async fn a_bad_size_or_a_second_handler_is_refused() {
    let (_server, client) = server_and_client().await;
    let sized = |size| worker(&client).register_batch(noting(&Seen::new(), accept), size, SOON);
    assert_refused(sized(0).drain().await, ErrorKind::Setup, "1 to 10000 jobs, not 0");
    assert_refused(sized(10_001).drain().await, ErrorKind::Setup, "not 10001");
    assert_refused(sized(5).register(Seen::new()).drain().await, ErrorKind::Setup, "twice");
}

#[tokio::test]
async fn a_batch_is_stopped_when_one_of_its_jobs_times_out() {
    let (_server, client) = server_and_client().await;
    let job = |number, timeout| NewJob::new(Task(number)).timeout(timeout).max_retries(0);
    client.enqueue_all([job(0, 20 * SOON), job(1, HOUR)]).await.unwrap();
    let endless = |_: Vec<(Task, Context)>| future::pending::<Outcomes>();
    drain(worker(&client).register_batch(endless, 2, HOUR)).await;
    let mut deaths = deaths(&client, QUEUE).await;
    deaths.sort();
    assert!(deaths[0].contains("another job of its batch timed out"), "{deaths:?}");
    assert!(deaths[1].contains("the attempt timed out"), "{deaths:?}");
}

#[tokio::test]
async fn the_batch_of_a_worker_that_dies_runs_again_from_every_shard() {
    let (server, client) = server_and_client().await;
    shard(&client, 3).await;
    for number in 0..30 {
        client.enqueue(Task(number)).key(number.to_string()).await.unwrap();
    }
    let proxy = Proxy::start(server.port());
    let (far, held) = (Client::connect(proxy.url()).await.unwrap(), Seen::new());
    let holding = held.clone();
    let endless = move |jobs: Vec<(Task, Context)>| {
        holding.add(jobs.len());
        future::pending::<Outcomes>()
    };
    let doomed = worker(&far).lease(20 * SOON).shutdown_timeout(Duration::ZERO);
    let doomed = Running::start(doomed.register_batch(endless, 30, HOUR)).await;
    held.reaches(1).await;
    drop((proxy, doomed));

    let batches = Seen::new();
    let first_attempts = |jobs: &[(Task, Context)]| {
        let judge = |(_, ctx): &(Task, Context)| match ctx.attempt() {
            1 => Ok(()),
            _ => Err(JobError::permanent("the crash cost an attempt")),
        };
        Ok(jobs.iter().map(judge).collect())
    };
    let heir = worker(&client).lease(20 * SOON);
    let heir = heir.register_batch(noting(&batches, first_attempts), 30, HOUR);
    let heir = Running::start(heir).await;
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;
    heir.stop().await;
    assert_eq!((held.in_order(), sizes(&batches)), (vec![30], vec![30]));
}
