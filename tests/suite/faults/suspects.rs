//! What workers do with a job that comes with crashes on its record.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use rillwork::{Client, Context, Job, JobError, JobHandle, JobState, Worker};
use serde::{Deserialize, Serialize};
use testbed::{Server, eventually, redis};
use tokio::sync::Semaphore;

use crate::support::{
    GROUP, Logs, QUEUE, Running, Seen, Task, counts_become, drain, server_and_client, worker,
};

const CRASHES_BYTE: usize = 24;

/// A kind that shares the queue of [`Task`].
#[derive(Serialize, Deserialize, Job)]
#[job(queue = "task")]
struct Other;

/// Adds `Task(1)`, and gives its entry.
fn add_task_with_crashes(server: &Server, crashes: u8) -> String {
    let job = [&[0xc1, 1, 0, 0][..], &[7; 16], &[0, 0, 0, 0, crashes, 0, 0, 0], &[1]].concat();
    let mut connection = redis::Client::open(server.url()).unwrap().get_connection().unwrap();
    let mut add = redis::cmd("XADD");
    add.arg(&["rill:{task}:stream", "*", "job"]).arg(job).query(&mut connection).unwrap()
}

fn retries(server: &Server) -> Vec<Vec<u8>> {
    server.query(&["HVALS", "rill:{task}:group:workers:retry:jobs"])
}

#[tokio::test]
async fn the_workers_of_one_process_take_turns_to_run_suspects() {
    static RUNNING: AtomicU32 = AtomicU32::new(0);
    let (server, client) = server_and_client().await;
    let (company, mut workers) = (Seen::<u32>::new(), Vec::new());
    for group in ["a", "b"] {
        let company = company.clone();
        let handler = move |_: Task, _: Context| {
            let company = company.clone();
            async move {
                company.add(RUNNING.fetch_add(1, SeqCst));
                tokio::time::sleep(Duration::from_millis(300)).await;
                RUNNING.fetch_sub(1, SeqCst);
                Ok(())
            }
        };
        workers.push(
            Running::start(Worker::new(group).client(client.clone()).register(handler)).await,
        );
    }

    add_task_with_crashes(&server, 3);

    company.reaches(2).await;
    assert_eq!(company.in_order(), [0, 0]);
}

#[tokio::test]
async fn a_worker_that_cannot_run_a_suspect_keeps_its_record() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    add_task_with_crashes(&server, 3);

    drain(worker(&client).register(async |_: Other, _: Context| Ok(()))).await;

    assert_eq!(retries(&server)[0][CRASHES_BYTE], 3);
}

#[tokio::test]
async fn a_job_that_has_been_handled_starts_its_wait_for_a_handler_afresh() {
    let (server, client) = server_and_client().await;
    let id = client.enqueue(Task(1)).await.unwrap().id();
    let old = || {
        let worker = worker(&client).unhandled_timeout(Duration::from_millis(1));
        worker.register(async |_: Other, _: Context| Ok(()))
    };
    let snooze = async |_: Task, _: Context| Err(JobError::snooze(Duration::from_secs(3600)));

    for worker in [old(), worker(&client).register(snooze), old()] {
        drain(worker).await;
        eventually("the job is put back", async || retries(&server).len() == 1).await;
        assert!(client.retries(QUEUE, GROUP).run_now(id).await.unwrap());
    }
}

/// A worker that runs `Task(0)` until it is let go, and holds a suspect that waits to run alone.
struct WaitingSuspect {
    running: Running,
    started: Seen,
    let_go: Arc<Semaphore>,
    suspect: JobHandle,
}

impl WaitingSuspect {
    async fn start(server: &Server, client: &Client) -> Self {
        let (logs, started, let_go) = (Logs::capture(), Seen::new(), Arc::new(Semaphore::new(0)));
        let (seen, permits) = (started.clone(), Arc::clone(&let_go));
        let running = Running::start(worker(client).register(move |task: Task, _: Context| {
            seen.add(task.0);
            let permits = Arc::clone(&permits);
            async move { permits.acquire().await.map(drop).map_err(Into::into) }
        }))
        .await;
        client.enqueue(Task(0)).await.unwrap();
        started.reaches(1).await;
        let entry = add_task_with_crashes(server, 3);
        eventually("it waits", async || logs.text().contains("run with nothing else")).await;
        let handle = format!("task~0~07070707-0707-0707-0707-070707070707~0~0~{entry}");
        Self { running, started, let_go, suspect: client.handle(&handle).unwrap() }
    }
}

#[tokio::test]
async fn a_suspect_that_waits_for_its_turn_does_not_start_during_a_pause() {
    let (server, client) = server_and_client().await;
    let WaitingSuspect { running, started, let_go, .. } =
        WaitingSuspect::start(&server, &client).await;

    client.pause(QUEUE, GROUP).await.unwrap();
    counts_become(&client, QUEUE, GROUP, [1, 1, 0, 0]).await;
    let_go.add_permits(1);
    counts_become(&client, QUEUE, GROUP, [1, 0, 0, 0]).await;
    assert_eq!(started.in_order(), [0]);

    client.resume(QUEUE, GROUP).await.unwrap();
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;
    assert_eq!(started.in_order(), [0, 1]);
    running.stop().await;
}

#[tokio::test]
async fn a_suspect_that_is_cancelled_never_starts_and_holds_up_no_other_job() {
    let (server, client) = server_and_client().await;
    let WaitingSuspect { running, started, let_go, suspect } =
        WaitingSuspect::start(&server, &client).await;

    suspect.cancel().await.unwrap();
    client.enqueue(Task(2)).await.unwrap();
    started.reaches(2).await;

    let_go.add_permits(1);
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;
    assert_eq!(started.in_order(), [0, 2]);
    assert_eq!(suspect.status().await.unwrap().state(), JobState::Cancelled);
    running.stop().await;
}
