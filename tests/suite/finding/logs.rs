//! The events of each attempt.

use rillwork::{AttemptLog, Context, ErrorKind, JobError, JobHandle, JobLog, JobResult, JobState};
use testbed::eventually;
use tracing::{Instrument, subscriber::DefaultGuard};
use tracing_subscriber::{filter::LevelFilter, prelude::*};

use super::fixtures::*;
use crate::{
    stored::formats::begin_in_format_1,
    support::{GROUP, Logs, QUEUE, Running, Task, drain, server_and_client, worker},
};

fn install() -> DefaultGuard {
    drop(Logs::capture());
    let layer = JobLog::new().with_filter(LevelFilter::INFO);
    tracing::subscriber::set_default(tracing_subscriber::registry().with(layer))
}

async fn lines(job: &JobHandle) -> Vec<Vec<String>> {
    let of = |log: &AttemptLog| {
        log.events().map(|it| format!("{} {}", it.level(), it.message())).collect()
    };
    job.log().await.unwrap().iter().map(of).collect()
}

async fn chatty(task: Task, ctx: Context) -> JobResult {
    tracing::debug!("filtered out");
    async { tracing::info!(task = task.0, "attempt {}", ctx.attempt()) }
        .instrument(tracing::info_span!("inner"))
        .await;
    if ctx.attempt() > task.0 { Ok(()) } else { Err("again".into()) }
}

#[tokio::test]
async fn a_log_lasts_as_long_as_something_says_how_the_job_ended() {
    let (_guard, (server, client)) = (install(), server_and_client().await);
    let logs = || server.keys().iter().filter(|key| key.contains(":log:")).count();
    let plain = client.enqueue(Task(1)).await.unwrap();
    let tracked = client.enqueue(Task(1)).track().await.unwrap();
    let dead = client.enqueue(Task(9)).await.unwrap();
    drain(worker(&client).register(chatty)).await;
    assert_eq!(lines(&tracked).await, [["INFO attempt 1 task=1"], ["INFO attempt 2 task=1"]]);
    assert_eq!((lines(&plain).await.len(), lines(&dead).await.len(), logs()), (0, 3, 2));
    client.dead_letters(QUEUE, GROUP).purge_all().await.unwrap();
    tracked.erase().await.unwrap();
    assert_eq!(logs(), 0);

    client.set_keep_finished(QUEUE, HOUR).at_most(2).await.unwrap();
    client.enqueue_all((0..5).map(|_| Task(0))).await.unwrap();
    drain(worker(&client).register(chatty)).await;
    let newest = client.jobs(QUEUE).await.unwrap()[0].handle().clone();
    assert_eq!((lines(&newest).await, logs()), (vec![vec!["INFO attempt 1 task=0".to_owned()]], 2));
}

#[tokio::test]
async fn a_log_keeps_the_first_and_the_last_of_too_much() {
    let (_guard, (_server, client)) = (install(), server_and_client().await);
    let flood = async |_: Task, _| -> JobResult {
        tracing::warn!(huge = "é".repeat(1 << 20));
        (0..2000).for_each(|line| tracing::info!("line {line}"));
        Err("again".into())
    };
    let job = client.enqueue(Task(0)).max_retries(29).await.unwrap();
    drain(worker(&client).register(flood)).await;
    let log = job.log().await.unwrap();
    let attempts: Vec<_> = log.iter().map(AttemptLog::attempt).collect();
    assert_eq!(attempts, [1].into_iter().chain(12..=30).collect::<Vec<_>>());
    let events: Vec<_> = log[0].events().map(rillwork::LogEvent::message).collect();
    assert!(events[0].len() <= 2051 && events[0].ends_with("é…"));
    assert!(events.concat().len() < 20_000 && events.last() == Some(&"line 1999"));
    assert_eq!(events.len() as u64 + log[0].gap().unwrap().1, 2001);
}

#[tokio::test]
async fn a_running_attempt_shows_its_log_and_leaves_none_when_it_succeeds() {
    let (_guard, (server, client)) = (install(), server_and_client().await);
    let slow = async |_: Task, ctx: Context| -> Result<(), JobError> {
        tracing::info!("waiting for the bank");
        ctx.cancelled().await;
        Ok(())
    };
    let running = Running::start(worker(&client).register(slow)).await;
    let job = client.enqueue(Task(0)).await.unwrap();
    eventually("it is stored", async || lines(&job).await == [["INFO waiting for the bank"]]).await;
    assert_eq!(job.status().await.unwrap().state(), JobState::Running);
    running.stop().await;
    assert!(!server.keys().iter().any(|key| key.contains(":log:")));
}

#[tokio::test]
async fn without_the_layer_nothing_is_stored() {
    let (_logs, (_server, client)) = (Logs::capture(), server_and_client().await);
    let job = client.enqueue(Task(9)).await.unwrap();
    drain(worker(&client).register(chatty)).await;
    assert!(job.log().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_log_needs_format_2() {
    let (_guard, (server, client)) = (install(), server_and_client().await);
    begin_in_format_1(&server, QUEUE);
    let job = client.enqueue(Task(9)).await.unwrap();
    drain(worker(&client).register(chatty)).await;
    // This client has never looked at the queue.
    let stranger = rillwork::Client::connect(server.url()).await.unwrap();
    let pasted: JobHandle = stranger.handle(&job.to_string()).unwrap();
    for error in [job.log().await.unwrap_err(), pasted.log().await.unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains("rillwork queues upgrade task"), "{error}");
    }
    client.upgrade_queue(QUEUE).await.unwrap();
    assert!(pasted.log().await.unwrap().is_empty());
}
