//! Old and new code side by side.

use std::{future::ready, time::Duration};

use rillwork::{Context, DeadReason, Job};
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
