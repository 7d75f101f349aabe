//! A worker that lacks a key leaves the job to one that has it.

use std::time::Duration;

use rillwork::{
    Client, Context, Encryption, ErrorKind, Job, JobHandle, JobResult, JobState, Next, Worker,
};
use serde::{Deserialize, Serialize};
use testbed::{DEADLINE, Server, eventually};

use super::{NOTES, Note, builder, note, note_taker, with_keys};
use crate::{
    compose::fixtures::{becomes, result},
    support::{GROUP, Logs, Running, Seen, counts, drain, server_and_client, worker},
};

/// Any wait that can end in a dead letter is over at the second delivery.
fn impatient(worker: Worker) -> Worker {
    worker.unhandled_timeout(Duration::from_millis(1)).undecodable_timeout(Duration::from_millis(1))
}

/// Sees the job put back several times, at no cost to it.
async fn keeps_waiting<T>(client: &Client, job: &JobHandle<T>) {
    let retries = client.retries(job.queue(), GROUP);
    for _ in 0..3 {
        eventually("the job is put back", async || {
            let page = retries.list().await.unwrap();
            let Some(stored) = page.iter().find(|it| it.id() == job.id()) else { return false };
            assert_eq!((stored.failures(), stored.crashes()), (0, 0));
            assert!(stored.codec_missing_since().is_some());
            retries.run_now(job.id()).await.unwrap()
        })
        .await;
    }
    becomes(job, JobState::Retrying).await;
}

#[tokio::test]
async fn a_job_waits_for_a_worker_with_its_key_while_the_others_run() {
    let (server, seen) = (Server::start(), Seen::new());
    let wrong = builder(&server).codec(Encryption::new("k2", [9; 32]).unwrap());
    let producer = with_keys(&server, &[2, 1]).await;
    for (client, why) in [
        (builder(&server).connect().await.unwrap(), "this program lacks that key"),
        (with_keys(&server, &[1]).await, "this program lacks that key"),
        (wrong.connect().await.unwrap(), "this program has another key under that id"),
    ] {
        let (logs, job) = (Logs::capture(), producer.enqueue(note("sealed")).await.unwrap());
        let lacking = Running::start(impatient(note_taker(&client, &seen))).await;
        keeps_waiting(&client, &job).await;
        let readable = client.enqueue(note("readable")).await.unwrap();
        assert_eq!(result(&readable).await.unwrap(), "readable");

        let why = format!("the payload: the value is encrypted with the key `k2`, and {why}");
        let told = lacking.health.missing_codec().unwrap();
        assert_eq!(told.kind(), ErrorKind::MissingCodec);
        assert_eq!(told.to_string(), format!("queue \"note\": {why}"));
        assert!(lacking.health.is_ready());
        assert_eq!(logs.text().matches(&why).count(), 1, "{}", logs.text());
        lacking.stop().await;

        let having = Running::start(note_taker(&producer, &seen)).await;
        assert_eq!(result(&job).await.unwrap(), "sealed");
        assert!(having.health.missing_codec().is_none());
        having.stop().await;
    }
    assert_eq!(seen.len(), 6);
}

#[tokio::test]
async fn middleware_that_swallows_errors_does_not_lose_the_job() {
    let ((server, client), seen) = (server_and_client().await, Seen::new());
    let job = with_keys(&server, &[1]).await.enqueue(note("sealed")).await.unwrap();
    let swallow = async |_: Context, next: Next| next.run().await.or(Ok(()));
    let _running = Running::start(note_taker(&client, &seen).middleware(swallow)).await;
    keeps_waiting(&client, &job).await;
}

#[tokio::test]
async fn a_drain_a_batch_handler_and_a_consumer_leave_the_job() {
    let ((server, client), seen) = (server_and_client().await, Seen::new());
    let producer = with_keys(&server, &[1]).await;
    let job = producer.enqueue(note("sealed")).await.unwrap();
    drain(note_taker(&client, &seen)).await;
    assert_eq!(counts(&client, NOTES, GROUP).await, [0, 0, 1, 0]);

    let batches = |client| {
        let echo = async |jobs: Vec<(Note, Context)>| {
            JobResult::Ok(jobs.into_iter().map(|(Note(text), _)| Ok(text)).collect::<Vec<_>>())
        };
        impatient(worker(client)).register_batch::<Note>(echo, 10, Duration::ZERO)
    };
    let lacking = Running::start(batches(&client)).await;
    keeps_waiting(&client, &job).await;
    lacking.stop().await;

    let consumer = impatient(worker(&client)).pull::<Note>().await.unwrap();
    tokio::select! {
        pulled = consumer.next(DEADLINE) => panic!("{pulled:?}"),
        () = keeps_waiting(&client, &job) => {}
    }
    consumer.close().await.unwrap();

    let consumer = worker(&producer).pull::<Note>().await.unwrap();
    let pulled = consumer.next(DEADLINE).await.unwrap().unwrap();
    assert_eq!((&*pulled, pulled.context().attempt()), (&note("sealed"), 1));
    drop(pulled);
    consumer.close().await.unwrap();
    let _having = Running::start(batches(&producer)).await;
    assert_eq!(result(&job).await.unwrap(), "sealed");
}

#[tokio::test]
async fn the_wait_for_a_key_does_not_count_towards_the_wait_for_a_handler() {
    #[derive(Serialize, Deserialize, Job)]
    #[job(kind = "other", queue = "note")]
    struct Other;

    let ((server, client), seen) = (server_and_client().await, Seen::new());
    let job = with_keys(&server, &[1]).await.enqueue(note("sealed")).await.unwrap();
    drain(worker(&client).register(async |_: Other, _: Context| JobResult::Ok(()))).await;
    assert!(job.job().await.unwrap().unwrap().unhandled_since().is_some());

    client.retries(NOTES, GROUP).run_now(job.id()).await.unwrap();
    drain(note_taker(&client, &seen)).await;
    let stored = job.job().await.unwrap().unwrap();
    assert_eq!((stored.unhandled_since(), stored.codec_missing_since().is_some()), (None, true));
}

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "flow", output = String, max_retries = 0)]
struct Flow;

/// It would go on without any value whose error it saw.
async fn flow(_: Flow, ctx: Context) -> JobResult<String> {
    let or_not = |value: JobResult<String>| value.unwrap_or_else(|_| "missing".to_owned());
    let step = or_not(ctx.step("step", async { Ok("step".to_owned()) }).await);
    let output = or_not(ctx.call("call", note("output")).await);
    let signal = or_not(ctx.signal("signal").await);
    Ok(format!("{step} {output} {signal}"))
}

#[tokio::test]
async fn a_workflow_waits_for_the_key_of_a_step_of_a_childs_output_and_of_a_signal() {
    let ((server, plain), seen) = (server_and_client().await, Seen::new());
    let job = plain.enqueue(Flow).await.unwrap();
    drain(worker(&with_keys(&server, &[1]).await).register(flow)).await;
    drain(note_taker(&with_keys(&server, &[2, 1]).await, &seen)).await;
    // The second must not be taken in place of the first.
    let sealed = with_keys(&server, &[3]).await.handle::<String>(&job.to_string()).unwrap();
    sealed.signal("signal", "signal").await.unwrap();
    job.signal("signal", "later").await.unwrap();

    for (numbers, what, id) in [
        (&[9][..], "step \"step\"", 1),
        (&[1], "call \"call\"", 2),
        (&[1, 2], "signal \"signal\"", 3),
    ] {
        let client = with_keys(&server, numbers).await;
        let lacking = Running::start(impatient(worker(&client).register(flow))).await;
        keeps_waiting(&client, &job).await;
        let told = lacking.health.missing_codec().unwrap().to_string();
        assert!(told.contains(what) && told.contains(&format!("`k{id}`")), "{told}");
        lacking.stop().await;
    }
    let _having =
        Running::start(worker(&with_keys(&server, &[3, 2, 1]).await).register(flow)).await;
    assert_eq!(result(&sealed).await.unwrap(), "step output signal");
    assert_eq!(seen.in_order(), ["output"]);
}

#[tokio::test]
async fn a_pulled_job_whose_step_cannot_be_read_uses_no_attempt() {
    let (server, plain) = server_and_client().await;
    let job = plain.enqueue(note("plain")).await.unwrap();
    for (client, is_readable) in [(with_keys(&server, &[1]).await, true), (plain.clone(), false)] {
        let consumer = worker(&client).pull::<Note>().await.unwrap();
        let pulled = consumer.next(DEADLINE).await.unwrap().unwrap();
        let step = pulled.context().step("step", async { Ok(7) }).await;
        assert_eq!(step.is_ok(), is_readable);
        match step {
            Ok(_) => drop(pulled),
            Err(error) => pulled.nack(error).await.unwrap(),
        }
        consumer.close().await.unwrap();
    }
    let stored = job.job().await.unwrap().unwrap();
    assert_eq!((stored.failures(), stored.codec_missing_since().is_some()), (0, true));
}
