//! Bad names, bad options, and keys of the wrong type.

use std::time::Duration;

use rillwork::{Backoff, Client, Error, ErrorKind, Job, JobOptions};
use serde::{Deserialize, Serialize};
use testbed::{DEADLINE, eventually};
use tokio::time::sleep;

use super::fixtures::{HOUR, STREAM, assert_says, instant, only_letter, reject};
use crate::support::{
    GROUP, Logs, QUEUE, Running, Seen, Task, counts, counts_become, drain, server_and_client,
    worker,
};

#[derive(Serialize, Deserialize)]
struct BadQueue;

impl Job for BadQueue {
    const KIND: &'static str = "fine";
    const OPTIONS: JobOptions = JobOptions::new().queue("{braces}");
    type Output = ();
}

#[track_caller]
fn assert_names_key(error: &Error, key: &str) {
    assert_eq!(error.kind(), ErrorKind::WrongType, "{key}: {error}");
    assert_says(error, &format!("{key} "));
}

#[tokio::test]
async fn a_bad_name_is_refused_with_its_fault_and_nothing_is_written() {
    let (server, client) = server_and_client().await;
    let long = "x".repeat(129);
    for (name, fault) in [
        ("", "empty"),
        ("a b", "' '"),
        ("{a}", "'{'"),
        ("a\n", r"'\n'"),
        ("a#1", "'#'"),
        (&long, "128"),
    ] {
        for (error, role) in [
            (client.create_group(name, GROUP).await.unwrap_err(), "queue name"),
            (client.stats(name, GROUP).await.unwrap_err(), "queue name"),
            (client.create_group(QUEUE, name).await.unwrap_err(), "group name"),
            (
                Client::builder().url(server.url()).prefix(name).connect().await.unwrap_err(),
                "prefix",
            ),
        ] {
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert_says(&error, role);
            assert_says(&error, fault);
        }
    }
    assert_says(client.create_group(QUEUE, "a:dead").await.unwrap_err(), "':'");
    assert_says(client.enqueue(BadQueue).await.unwrap_err(), "queue name");
    let worker = worker(&client).register(instant(|_: BadQueue, _| Ok(())));
    assert_says(worker.drain().await.unwrap_err(), "queue name");
    assert!(server.keys().is_empty());
}

#[tokio::test]
async fn names_that_look_like_replies_or_numbers_work() {
    let (_server, client) = server_and_client().await;
    let longest = "x".repeat(128);
    for name in ["message", "subscribe", "ASK", "0", "grüße/v1.2-a_b", &longest] {
        client.create_group(name, name).await.unwrap();
        assert_eq!(client.groups(name).await.unwrap(), [name]);
        assert_eq!(counts(&client, name, name).await, [0; 4]);
    }
    assert_eq!(client.queues().await.unwrap().len(), 6);
}

#[tokio::test]
async fn a_bad_option_is_refused_and_nothing_is_written() {
    let (server, client) = server_and_client().await;
    let (job, builder) = (|| client.enqueue(Task(0)), || Client::builder().url(server.url()));
    for (error, cause) in [
        (job().timeout(Duration::ZERO).await.unwrap_err(), "timeout of zero"),
        (job().backoff(Backoff::custom(|_| HOUR)).await.unwrap_err(), "custom backoff"),
        (job().key("").await.unwrap_err(), "1 to 512"),
        (job().key("k".repeat(513)).await.unwrap_err(), "1 to 512"),
        (builder().max_payload(0).connect().await.unwrap_err(), "max_payload"),
        (builder().timeout(Duration::MAX).connect().await.unwrap_err(), "timeout"),
    ] {
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert_says(error, cause);
    }
    assert!(server.keys().is_empty());
}

#[tokio::test]
async fn enqueue_names_a_key_of_the_wrong_type_and_leaves_it_alone() {
    let (server, _) = server_and_client().await;
    let keys = ["rill:queues", "rill:{task}:meta", STREAM, "rill:{task}:delayed:jobs"];
    for key in keys {
        server.run(&["FLUSHALL"]);
        server.run(&["SET", key, "precious"]);
        let client = Client::connect(server.url()).await.unwrap();

        let error = client.enqueue(Task(0)).await.unwrap_err();
        assert_names_key(&error, key);
        assert!(!error.maybe_stored());

        assert_eq!(server.query::<String>(&["GETDEL", key]), "precious");
        client.enqueue(Task(1)).await.unwrap();
        assert_eq!(counts(&client, QUEUE, GROUP).await, [1, 0, 0, 0]);
    }
}

#[tokio::test]
async fn enqueue_names_a_key_that_changes_type_later() {
    let (server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();

    server.run(&["SET", "rill:{task}:delayed", "precious"]);
    let error = client.enqueue(Task(1)).delay(HOUR).await.unwrap_err();
    assert_names_key(&error, "rill:{task}:delayed");
    server.run(&["DEL", "rill:{task}:delayed"]);

    server.run(&["SET", STREAM, "precious"]);
    assert_names_key(&client.enqueue(Task(2)).await.unwrap_err(), STREAM);
}

#[tokio::test]
async fn inspecting_names_a_key_of_the_wrong_type() {
    let (server, client) = server_and_client().await;
    let id = client.enqueue(Task(0)).await.unwrap().id();
    drain(worker(&client).register(reject)).await;
    let (dead, pending) = (client.dead_letters(QUEUE, GROUP), client.xpending(QUEUE, GROUP));

    let own = ["redo", "retry", "retry:jobs", "dead", "dead:index", "workers", "state"];
    let own = own.map(|name| format!("rill:{{task}}:group:workers:{name}"));
    for key in own.iter().map(String::as_str).chain([STREAM, "rill:queues"]) {
        let existed = server.try_query::<()>(&["RENAME", key, "aside"]).is_ok();
        server.run(&["SET", key, "precious"]);
        let errors = [
            client.queues().await.err(),
            client.stats(QUEUE, GROUP).await.err(),
            pending.clone().await.err(),
            pending.clone().entries().await.err(),
            client.retries(QUEUE, GROUP).list().await.err(),
            dead.list().await.err(),
            dead.get(id).await.err(),
            dead.set_cap(5).await.err(),
        ];
        assert!(errors.iter().flatten().inspect(|e| assert_names_key(e, key)).count() > 0, "{key}");
        assert_eq!(server.query::<String>(&["GETDEL", key]), "precious");
        if existed {
            server.run(&["RENAME", "aside", key]);
        }
    }
    assert_eq!(only_letter(&client, QUEUE).await.id(), id);
}

#[tokio::test]
async fn a_replay_into_a_key_of_the_wrong_type_keeps_the_letter() {
    const REDO: &str = "rill:{task}:group:workers:redo";
    let (server, client) = server_and_client().await;
    let id = client.enqueue(Task(0)).await.unwrap().id();
    drain(worker(&client).register(reject)).await;

    server.run(&["SET", REDO, "precious"]);
    assert_names_key(&client.dead_letters(QUEUE, GROUP).replay(id).await.unwrap_err(), REDO);
    assert_eq!(only_letter(&client, QUEUE).await.id(), id);
}

#[tokio::test]
async fn a_job_outlasts_a_dead_letter_key_of_the_wrong_type() {
    const DEAD: &str = "rill:{task}:group:workers:dead";
    let logs = Logs::capture();
    let (server, client) = server_and_client().await;
    let _running = Running::start(worker(&client).register(reject)).await;

    server.run(&["SET", DEAD, "precious"]);
    client.enqueue(Task(0)).await.unwrap();
    eventually("the log names the key", async || logs.text().contains(DEAD)).await;
    assert_eq!(client.xpending(QUEUE, GROUP).await.unwrap().count(), 1);

    assert_eq!(server.query::<String>(&["GETDEL", DEAD]), "precious");
    counts_become(&client, QUEUE, GROUP, [0, 0, 0, 1]).await;
}

#[tokio::test]
async fn a_worker_does_not_start_on_a_stream_of_the_wrong_type() {
    let (server, client) = server_and_client().await;
    server.run(&["SET", STREAM, "precious"]);

    let run = worker(&client).register(Seen::new()).run_until(sleep(DEADLINE));
    assert_names_key(&run.await.unwrap_err(), STREAM);
    assert_eq!(server.query::<String>(&["GET", STREAM]), "precious");
}

#[tokio::test]
async fn a_running_worker_names_a_stream_of_the_wrong_type_and_resumes_once_it_is_gone() {
    let logs = Logs::capture();
    let (server, client) = server_and_client().await;
    let seen = Seen::new();
    let running = Running::start(worker(&client).register(seen.clone())).await;

    server.run(&["SET", STREAM, "precious"]);
    eventually("the log names the key", async || logs.text().contains(STREAM)).await;
    assert!(!running.health.is_ready());

    assert_eq!(server.query::<String>(&["GETDEL", STREAM]), "precious");
    client.enqueue(Task(0)).await.unwrap();
    seen.reaches(1).await;
}
