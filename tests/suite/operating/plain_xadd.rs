//! Jobs that another program adds with XADD, here the server's own command-line client.

use std::{process::Command, time::Duration};

use rillwork::{
    Cancellation, Client, Context, DeadReason, Job, JobError, JobHandle, JobId, JobResult,
    JobState, Limits, Priority, Worker,
};
use serde::{Deserialize, Serialize};
use testbed::{Cluster, Process, Server, ServerBinary};

use super::{STREAM, consumer, dead_letters, run_in_order, take};
use crate::support::{
    GROUP, QUEUE, Running, Seen, Task, counts, counts_become, drain, server_and_client, worker,
};

/// Gives the entry's id.
fn xadd_to(server: &Server, stream: &str, fields: &[&str]) -> String {
    let binary = ServerBinary::find().unwrap();
    let name = binary.path().file_name().unwrap().to_string_lossy();
    let cli = if name.starts_with("valkey") { "valkey-cli" } else { "redis-cli" };
    let beside = binary.path().with_file_name(cli);
    let mut command = Command::new(if beside.exists() { beside } else { cli.into() });
    command.args(["-h", "127.0.0.1", "-p", &server.port().to_string(), "-c", "-e"]);
    let process = Process::spawn(command.args(["XADD", stream, "*"]).args(fields));
    assert!(process.wait().success(), "{}", process.output());
    process.stdout().trim().to_owned()
}

fn xadd(server: &Server, number: u32) -> String {
    xadd_to(server, STREAM, &["kind", "task", "payload", &number.to_string()])
}

/// Another group sees the job first, which tells its handle while it still waits for [`GROUP`].
async fn handle_of_next(client: &Client) -> JobHandle {
    let scout = Worker::new("scouts").client(client.clone()).pull::<Task>().await.unwrap();
    let job = take(&scout).await;
    let handle = job.context().handle();
    job.ack().await.unwrap();
    handle
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Job)]
#[job(kind = "welcome", queue = "mail")]
struct Welcome {
    to: String,
    tags: Vec<String>,
    age: Option<u8>,
}

#[tokio::test]
async fn a_job_added_before_its_queue_exists_reaches_its_typed_handler() {
    let (server, client) = server_and_client().await;
    let payload = r#"{"to": "Zo\u00eb 🙂", "tags": ["new"], "unknown": 1}"#;
    xadd_to(&server, "rill:{mail}:stream", &["kind", "welcome", "payload", payload]);

    let seen = Seen::new();
    let jobs = seen.clone();
    drain(worker(&client).register(move |job: Welcome, ctx: Context| {
        jobs.add((job, ctx.kind().to_owned(), ctx.attempt()));
        async { Ok(()) }
    }))
    .await;

    let job = Welcome { to: "Zoë 🙂".into(), tags: vec!["new".into()], age: None };
    assert_eq!(seen.in_order(), [(job, "welcome".to_owned(), 1)]);
    assert_eq!(client.queues().await.unwrap(), ["mail"]);
    assert_eq!(counts(&client, "mail", GROUP).await, [0; 4]);
}

#[tokio::test]
async fn the_kind_is_optional_and_case_order_and_spaces_do_not_matter() {
    let (server, client) = server_and_client().await;
    xadd_to(&server, STREAM, &["payload", "1"]);
    xadd_to(&server, STREAM, &["payload", " 2\r\n", "kind", " task "]);
    xadd_to(&server, STREAM, &["KIND", "task", "Payload ", "3"]);
    client.enqueue(Task(4)).await.unwrap();
    assert_eq!(run_in_order(&client).await, [1, 2, 3, 4]);
}

#[tokio::test]
async fn it_keeps_its_id_through_a_takeover_retries_death_and_replay() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    let entry = xadd(&server, 7);
    server.run(&["XREADGROUP", "GROUP", GROUP, "dead", "STREAMS", STREAM, ">"]);
    let held = client.xpending(QUEUE, GROUP).entries().await.unwrap();
    let (id, handle) = (held[0].id(), held[0].handle());
    assert_eq!(handle.entry_id(), Some(entry));

    let seen = Seen::new();
    let attempts = seen.clone();
    let failing = worker(&client).lease(Duration::from_secs(1)).register(
        move |Task(number), ctx: Context| {
            attempts.add((number, ctx.id(), ctx.handle().to_string(), ctx.attempt()));
            let outcome: JobResult = if attempts.len() <= 3 { Err("no".into()) } else { Ok(()) };
            async { outcome }
        },
    );
    let running = Running::start(failing).await;
    counts_become(&client, QUEUE, GROUP, [0, 0, 0, 1]).await;
    let letter = dead_letters(&client).await.remove(0);
    assert_eq!((letter.id(), letter.reason(), letter.failures()), (id, DeadReason::Exhausted, 3));
    assert_eq!((letter.decode::<Task>().unwrap(), letter.payload()), (Task(7), &b"7"[..]));
    assert_eq!(handle.status().await.unwrap().state(), JobState::Dead);

    assert!(client.dead_letters(QUEUE, GROUP).replay(id).await.unwrap());
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;
    running.stop().await;
    assert_eq!(seen.in_order(), [1, 2, 3, 1].map(|attempt| (7, id, handle.to_string(), attempt)));
}

#[tokio::test]
async fn each_group_runs_it_once_under_the_same_id() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.create_group(QUEUE, "audit").await.unwrap();
    for number in 0..3 {
        xadd(&server, number);
    }
    let mut runs = Vec::new();
    for group in [GROUP, "audit"] {
        let seen = Seen::<(JobId, u32)>::new();
        let jobs = seen.clone();
        drain(Worker::new(group).client(client.clone()).register(
            move |Task(number), ctx: Context| {
                jobs.add((ctx.id(), number));
                async { Ok(()) }
            },
        ))
        .await;
        runs.push(seen.sorted());
    }
    assert_eq!(runs[0], runs[1]);
    assert!(runs[0].iter().map(|job| job.1).eq(0..3) && runs[0][0].0 != runs[0][1].0, "{runs:?}");
}

#[tokio::test]
async fn a_bad_payload_becomes_a_dead_letter_with_every_byte() {
    let (server, client) = server_and_client().await;
    let deep = "[".repeat(100_000);
    let payloads = [
        ("{'to': 1}", "not JSON"),
        ("", "not JSON"),
        ("1 2", "not JSON"),
        (&deep, "not JSON"),
        (r#""seven""#, "expected u32"),
    ];
    for (payload, _) in payloads {
        xadd_to(&server, STREAM, &["kind", "task", "payload", payload]);
    }
    xadd(&server, 1);

    assert_eq!(run_in_order(&client).await, [1]);
    let letters = dead_letters(&client).await;
    assert_eq!(letters.len(), payloads.len());
    for (letter, (payload, why)) in letters.iter().zip(payloads) {
        assert_eq!(
            (letter.reason(), letter.payload()),
            (DeadReason::Undecodable, payload.as_bytes())
        );
        assert!(letter.error().contains(why), "{}", letter.error());
    }
    assert_eq!(letters[0].payload_json(), r#""{'to': 1}""#);
}

#[tokio::test]
async fn wrong_fields_become_a_dead_letter_with_every_field() {
    let (server, client) = server_and_client().await;
    let long = "a".repeat(20_000);
    let entries: [(&[&str], &str); 6] = [
        (&["kind", "task"], "`payload`"),
        (&["kind", "task", "paylod", "1"], "`payload`"),
        (&["payload", "1", "delay", "5000"], "`payload`"),
        (&["payload", "1", "payload", "2"], "`payload`"),
        (&["kind", "two words", "payload", "1"], "`kind`"),
        (&["payload", "1", "tracestate", &long], "too long"),
    ];
    for (fields, _) in entries {
        xadd_to(&server, STREAM, fields);
    }
    xadd(&server, 9);

    assert_eq!(run_in_order(&client).await, [9]);
    let letters = dead_letters(&client).await;
    assert_eq!(letters.len(), entries.len());
    for (letter, (fields, why)) in letters.iter().zip(entries) {
        assert_eq!(letter.reason(), DeadReason::Malformed);
        assert!(letter.error().contains(why), "{}", letter.error());
        assert!(letter.raw_fields().unwrap().iter().eq(fields.iter().map(|text| text.as_bytes())));
        assert_eq!(letter.payload_json(), serde_json::to_string(fields).unwrap());
    }
}

#[tokio::test]
async fn it_obeys_the_limits_of_its_queue() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.limits(QUEUE, GROUP).set_override(Limits::new().concurrency(1)).await.unwrap();
    let consumer = consumer(&client).await;
    xadd(&server, 1);
    xadd(&server, 2);

    let first = take(&consumer).await;
    assert_eq!(*first, Task(1));
    assert!(consumer.try_next().await.unwrap().is_none());
    first.ack().await.unwrap();
    assert_eq!(*take(&consumer).await, Task(2));
}

#[tokio::test]
async fn an_idle_worker_finds_it_without_a_hint_on_a_cluster_and_under_limits() {
    let cluster = Cluster::start();
    let client = Client::connect(cluster.url()).await.unwrap();
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.raise_shards(QUEUE, 3).await.unwrap();
    let seen = Seen::new();
    let running = Running::start(worker(&client).register(seen.clone())).await;
    for (number, node) in (0..).zip(cluster.nodes()) {
        if number == 1 {
            let limits = Limits::new().per_key_concurrency(1);
            client.limits(QUEUE, GROUP).set_override(limits).await.unwrap();
        }
        xadd(node, number);
        counts_become(&client, QUEUE, GROUP, [0; 4]).await;
    }
    running.stop().await;
    assert_eq!(seen.in_order(), [0, 1, 2]);
}

#[tokio::test]
async fn its_stream_gives_it_a_priority_that_lasts_through_a_retry() {
    let (server, client) = server_and_client().await;
    client.enqueue(Task(1)).priority(Priority::Low).await.unwrap();
    xadd_to(&server, "rill:{task}:stream:high", &["payload", "2"]);
    let seen = Seen::new();
    let attempts = seen.clone();
    drain(worker(&client).register(move |Task(number), ctx: Context| {
        attempts.add((number, ctx.priority() == Priority::High));
        async move { if (number, ctx.attempt()) == (2, 1) { Err("no".into()) } else { Ok(()) } }
    }))
    .await;
    assert_eq!(seen.sorted(), [(1, false), (2, true), (2, true)]);
}

#[tokio::test]
async fn its_status_follows_it_and_it_can_be_cancelled_in_a_retry() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    xadd(&server, 1);
    let id = handle_of_next(&client).await.id();
    let handle = client.find(QUEUE, id).await.unwrap().unwrap();
    let state = async || handle.status().await.unwrap().state();
    assert_eq!(state().await, JobState::Waiting);

    let consumer = consumer(&client).await;
    let job = take(&consumer).await;
    assert_eq!(state().await, JobState::Running);
    job.nack(JobError::retry_after(super::HOUR, "later")).await.unwrap();
    assert_eq!(state().await, JobState::Retrying);
    assert_eq!(handle.job().await.unwrap().unwrap().failures(), 1);

    assert_eq!(handle.cancel().await.unwrap(), Cancellation::Cancelled);
    assert_eq!(state().await, JobState::Cancelled);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
}

#[tokio::test]
async fn cancelled_while_it_waits_it_never_runs() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    xadd(&server, 1);
    let handle = handle_of_next(&client).await;
    xadd(&server, 2);

    assert_eq!(handle.cancel().await.unwrap(), Cancellation::Cancelled);
    assert_eq!(run_in_order(&client).await, [2]);
    assert_eq!(handle.status().await.unwrap().state(), JobState::Cancelled);
}

#[tokio::test]
async fn its_handler_has_steps_and_follow_ups() {
    let (server, client) = server_and_client().await;
    xadd(&server, 1);
    let seen = Seen::new();
    let steps = seen.clone();
    drain(worker(&client).register(move |Task(number), ctx: Context| {
        let steps = steps.clone();
        async move {
            let step = async {
                steps.add(number);
                Ok(())
            };
            ctx.step("once", step).await?;
            match (number, ctx.attempt()) {
                (1, 1) => return Err("no".into()),
                (1, _) => ctx.follow_up(Task(2)).await?,
                _ => return Ok(()),
            };
            Ok(())
        }
    }))
    .await;
    assert_eq!(seen.in_order(), [1, 2]);
}

#[tokio::test]
async fn it_can_be_added_to_each_shard_that_the_queue_lists() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.raise_shards(QUEUE, 3).await.unwrap();
    let tags: String = server.query(&["HGET", "rill:{task}:meta", "shards"]);
    for tag in tags.split(' ') {
        xadd_to(&server, &format!("rill:{{task#{tag}}}:stream"), &["payload", "1"]);
    }
    let (consumer, mut shards) = (consumer(&client).await, Vec::new());
    for _ in 0..2 {
        let job = take(&consumer).await;
        shards.push(client.find(QUEUE, job.context().id()).await.unwrap().unwrap().shard());
        job.ack().await.unwrap();
    }
    shards.sort_unstable();
    assert_eq!(shards, [1, 2]);
}
