//! Old and new code side by side.

use std::{
    future::{pending, ready},
    time::{Duration, SystemTime},
};

use rillwork::{Context, DeadReason, ErrorKind, Job, NewJob, Schedule};
use serde::{Deserialize, Serialize};
use testbed::{Server, eventually};

use crate::support::{
    GROUP, QUEUE, Running, Seen, Task, counts, counts_become, drain, server_and_client, worker,
};

const STREAM: &str = "rill:{task}:stream";

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "novelty", queue = "task", max_retries = 0)]
struct Novelty;

#[tokio::test]
async fn an_unknown_kind_waits_for_a_newer_worker_at_no_cost() {
    let ((server, client), tasks) = (server_and_client().await, Seen::new());
    let old = Running::start(worker(&client).register(tasks.clone())).await;
    client.enqueue(Novelty).await.unwrap();
    client.enqueue(Task(1)).await.unwrap();
    tasks.reaches(1).await;
    eventually("it is put back twice", async || server.calls("zadd") >= 2).await;
    old.stop().await;

    let attempts = Seen::new();
    let seen = attempts.clone();
    let new = worker(&client).register(move |_: Novelty, ctx: Context| {
        seen.add(ctx.attempt());
        ready(Ok(()))
    });
    let _new = Running::start(new).await;
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;
    assert_eq!(attempts.in_order(), [1]);
}

/// Replaces the stream's only job with a copy of the next format version, and gives that.
fn rewrite_as_newer(server: &Server) -> Vec<u8> {
    let mut entries: Vec<(String, (String, Vec<u8>))> = server.query(&["XRANGE", STREAM, "-", "+"]);
    let (_, (_, mut job)) = entries.remove(0);
    job[1] += 1;
    server.run(&["DEL", STREAM]);
    server.run(&[b"XADD", STREAM.as_bytes(), b"*", b"job", &job]);
    job
}

#[tokio::test]
async fn an_entry_in_a_newer_format_waits_and_loses_no_byte() {
    let ((server, client), tasks) = (server_and_client().await, Seen::new());
    let id = client.enqueue(Task(1)).await.unwrap().id();
    let newer = rewrite_as_newer(&server);
    let old = Running::start(worker(&client).register(tasks.clone())).await;
    eventually("it is put back twice", async || server.calls("zadd") >= 2).await;
    old.stop().await;
    let [waiting, running, delayed, dead] = counts(&client, QUEUE, GROUP).await;
    assert_eq!((waiting + delayed, running, dead), (1, 0, 0));

    let impatient = worker(&client).unhandled_timeout(Duration::from_millis(500));
    let _impatient = Running::start(impatient.register(tasks.clone())).await;
    counts_become(&client, QUEUE, GROUP, [0, 0, 0, 1]).await;
    let letter = client.dead_letters(QUEUE, GROUP).get(id).await.unwrap().unwrap();
    assert_eq!((letter.reason(), letter.failures()), (DeadReason::Unhandled, 0));
    assert_eq!(letter.raw_fields(), Some(vec![b"job".to_vec(), newer]));
    assert_eq!(tasks.len(), 0);
}

#[tokio::test]
async fn reordered_fields_keep_their_values() {
    #[derive(Serialize, Deserialize, Job)]
    #[job(kind = "transfer")]
    struct Old {
        from: String,
        to: String,
    }

    #[derive(Serialize, Deserialize, Job)]
    #[job(kind = "transfer")]
    struct New {
        to: String,
        from: String,
    }

    let ((_server, client), transfers) = (server_and_client().await, Seen::new());
    client.enqueue(Old { from: "ada".into(), to: "bob".into() }).await.unwrap();
    let seen = transfers.clone();
    drain(worker(&client).register(move |job: New, _: Context| {
        seen.add(format!("{} to {}", job.from, job.to));
        ready(Ok(()))
    }))
    .await;
    assert_eq!(transfers.in_order(), ["ada to bob"]);
}

/// The flag that a later release would use first.
fn flagged(mut job: Vec<u8>) -> Vec<u8> {
    job[3] |= 1 << 6;
    job
}

#[tokio::test]
async fn a_job_with_a_newer_flag_still_ends_for_its_batch_and_its_handle() {
    let ((server, client), tasks) = (server_and_client().await, Seen::new());
    let batch = client.enqueue_all([NewJob::new(Task(1)).track()]).then(Task(2)).await.unwrap();
    let mut entries: Vec<(String, (String, Vec<u8>))> = server.query(&["XRANGE", STREAM, "-", "+"]);
    let (id, (_, job)) = entries.remove(0);
    server.run(&["DEL", STREAM]);
    server.run(&[b"XADD", STREAM.as_bytes(), id.as_bytes(), b"job", &flagged(job)]);

    let impatient = worker(&client).unhandled_timeout(Duration::from_millis(200));
    let _impatient = Running::start(impatient.register(tasks.clone())).await;
    tasks.reaches(1).await;

    assert_eq!(tasks.in_order(), [2]);
    assert_eq!(
        batch.jobs()[0].result().timeout(testbed::DEADLINE).await.unwrap_err().kind(),
        ErrorKind::JobDied
    );
}

#[tokio::test]
async fn a_queue_that_moves_to_a_later_format_is_refused_even_by_those_already_using_it() {
    let (server, client) = server_and_client().await;
    let running = Running::start(worker(&client).register(Seen::new())).await;
    let job = client.enqueue(Task(1)).await.unwrap();

    server.run(&["HSET", "rill:{task}:meta", "format", "3"]);

    let is_refusal = |error: rillwork::Error| error.to_string().contains("stored in format 3");
    assert!(job.cancel().await.is_err_and(is_refusal));
    assert!(client.dead_letters(QUEUE, GROUP).purge_all().await.is_err_and(is_refusal));
    assert!(client.delete_group(QUEUE, GROUP).await.is_err_and(is_refusal));
    eventually("the worker says why", async || running.health.check().is_err_and(is_refusal)).await;
    eventually("enqueues fail", async || client.enqueue(Task(2)).await.is_err_and(is_refusal))
        .await;
}

#[tokio::test]
async fn a_producer_that_was_idle_while_the_format_changed_stores_nothing() {
    let (server, client) = server_and_client().await;
    let enqueue = async || client.enqueue(Task(1)).delay(Duration::from_secs(3600)).await;
    enqueue().await.unwrap();

    server.run(&["HSET", "rill:{task}:meta", "format", "3"]);
    // As if they had expired.
    for record in server.keys().iter().filter(|key| key.contains(":sent:")) {
        server.run(&["DEL", record]);
    }

    assert_eq!(enqueue().await.unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(server.query::<u32>(&["ZCARD", "rill:{task}:delayed"]), 1);
}

#[tokio::test]
async fn a_worker_neither_ticks_nor_promotes_in_a_later_format() {
    let (server, client) = server_and_client().await;
    let often = Schedule::every("often", Duration::from_millis(100), Task(1));
    let tasks = Seen::new();
    let _running = Running::start(worker(&client).register(tasks.clone()).schedule(often)).await;
    tasks.reaches(1).await;
    let due = SystemTime::now() + Duration::from_millis(500);
    client.enqueue(Task(2)).at(due).await.unwrap();
    let due_times = || {
        ["rill:{task}:schedules", "rill:{task}:delayed"]
            .map(|key| server.query::<Vec<String>>(&["ZRANGE", key, "0", "-1", "WITHSCORES"]))
    };

    server.run(&["HSET", "rill:{task}:meta", "format", "3"]);
    let before = due_times();

    eventually("the job is due", async || SystemTime::now() > due).await;
    server.reset_stats();
    let is_refused_again = async || {
        let errors: String = server.query(&["INFO", "errorstats"]);
        let count = errors.lines().find_map(|line| line.strip_prefix("errorstat_FORMAT:count="));
        count.is_some_and(|count| count.parse::<u32>().unwrap() >= 5)
    };
    eventually("the worker has tried again", is_refused_again).await;
    assert_eq!(due_times(), before);
}

#[tokio::test]
async fn a_schedule_of_a_later_release_holds_up_no_other() {
    let ((server, client), tasks) = (server_and_client().await, Seen::new());
    for (name, number) in [("newer", 1), ("older", 2)] {
        let schedule = Schedule::every(name, Duration::from_millis(100), Task(number));
        client.set_schedule(schedule).await.unwrap();
    }
    let key = "rill:{task}:schedule:newer";
    server.run(&[b"HSET", key.as_bytes(), b"job", &flagged(server.query(&["HGET", key, "job"]))]);

    let worker = worker(&client).register(tasks.clone());
    let health = worker.health();
    tokio::spawn(worker.run_until(pending::<()>()));
    tasks.reaches(3).await;

    assert!(!tasks.in_order().contains(&1));
    assert_eq!(client.schedules(QUEUE).list().await.unwrap().len(), 2);
    let says_why =
        async || health.check().is_err_and(|why| why.to_string().contains("later release"));
    eventually("the worker says why", says_why).await;
}

async fn outbox_row_stays(kind: u8, format_of_target: &str, reason: &str) {
    let (server, client) = server_and_client().await;
    let (target, outbox) = ("rill:{other}:", "rill:{task}:outbox%:rill:%7Bother%7D:");
    client.create_group("other", GROUP).await.unwrap();
    server.run(&["HSET", "rill:{other}:meta", "format", format_of_target]);
    let running = Running::start(worker(&client).register(Seen::new())).await;
    let row = [&[kind][..], &[0; 8], &[0xc1, 1], &[0; 27]].concat();
    server.run(&[&b"XADD"[..], outbox.as_bytes(), b"*", b"row", &row]);
    server.run(&["SADD", "rill:{task}:outboxes:waiting", target]);

    let says_why =
        async || running.health.check().is_err_and(|why| why.to_string().contains(reason));
    eventually("the worker says why", says_why).await;

    assert_eq!(server.query::<u32>(&["XLEN", outbox]), 1);
    assert_eq!(server.query::<u32>(&["XLEN", "rill:{other}:stream"]), 0);
}

#[tokio::test]
async fn an_outbox_row_of_a_later_release_stays_where_it_is() {
    outbox_row_stays(3, "1", "later release").await;
}

#[tokio::test]
async fn an_outbox_row_for_a_queue_in_a_later_format_stays_where_it_is() {
    outbox_row_stays(0, "3", "stored in format 3").await;
}
