//! The forms of a handler, and what its context tells it.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use rillwork::{Context, Handler, Job, JobError, JobResult};
use serde::{Deserialize, Serialize};

use super::fixtures::{HOUR, assert_since, instant, letters, ms, noting, only_letter};
use crate::support::{GROUP, QUEUE, Running, Seen, Task, counts, drain, server_and_client, worker};

#[derive(Serialize, Deserialize, Job)]
struct First;

#[derive(Serialize, Deserialize, Job)]
#[job(output = u32)]
struct Second;

#[derive(Serialize, Deserialize, Job)]
struct Third;

#[derive(Serialize, Deserialize, Job)]
struct Fourth;

#[derive(Handler)]
#[handler(job = First, method = first)]
#[handler(job = Second, method = second)]
struct Derived(Seen);

impl Derived {
    async fn first(&self, _: First, _: Context) -> JobResult {
        tokio::task::yield_now().await;
        self.0.add(1);
        Ok(())
    }

    async fn second(&self, _: Second, _: Context) -> JobResult<u32> {
        tokio::task::yield_now().await;
        self.0.add(2);
        Ok(2)
    }
}

async fn enqueue_fourth(_: Third, ctx: Context) -> JobResult {
    ctx.client().enqueue(Fourth).await?;
    Ok(())
}

#[tokio::test]
async fn structs_arcs_derives_functions_and_closures_all_handle_jobs() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();
    client.enqueue(First).await.unwrap();
    client.enqueue(Second).await.unwrap();
    client.enqueue(Third).await.unwrap();

    let seen = Seen::new();
    let derived = Arc::new(Derived(seen.clone()));
    let worker = worker(&client)
        .register(seen.clone())
        .register::<First>(Arc::clone(&derived))
        .register::<Second>(derived)
        .register(enqueue_fourth)
        .register(noting(&seen, |_: Fourth, _| 4));
    drain(worker).await;

    assert_eq!(seen.sorted(), [0, 1, 2, 4]);
    assert_eq!(client.queues().await.unwrap(), ["First", "Fourth", "Second", "Third", "task"]);
}

#[tokio::test]
async fn the_context_keeps_the_id_and_enqueue_time_through_retries() {
    let (_server, client) = server_and_client().await;
    let start = SystemTime::now();
    let id = client.enqueue(Task(0)).key("tenant").await.unwrap().id();

    let seen = Seen::new();
    let log = seen.clone();
    let handler = instant(move |_: Task, ctx| {
        let place = format!("{} {} {} {:?}", ctx.kind(), ctx.queue(), ctx.group(), ctx.key());
        log.add((ctx.attempt(), ctx.id(), ctx.enqueued_at(), place));
        Err(JobError::retry_after(ms(20), "again"))
    });
    drain(worker(&client).register(handler)).await;

    let enqueued_at = only_letter(&client, QUEUE).await.enqueued_at();
    assert_since(enqueued_at, start);
    let place = r#"task task workers Some("tenant")"#;
    assert_eq!(seen.in_order(), [1, 2, 3].map(|n| (n, id, enqueued_at, place.to_owned())));
}

#[tokio::test]
async fn the_question_mark_takes_errors_and_strings() {
    let (_server, client) = server_and_client().await;
    client.enqueue_all([Task(0), Task(1), Task(2)]).await.unwrap();

    let handler = async |task: Task, _: Context| {
        match task.0 {
            0 => drop("x".parse::<u32>()?),
            1 => Err("a str")?,
            _ => Err(String::from("a string"))?,
        }
        Ok(())
    };
    drain(worker(&client).register(handler)).await;

    let letters = letters(&client, QUEUE).await;
    let mut errors: Vec<_> = letters.iter().map(|dead| (dead.error(), dead.failures())).collect();
    errors.sort_unstable();
    assert_eq!(errors, [("a str", 3), ("a string", 3), ("invalid digit found in string", 3)]);
}

#[tokio::test]
async fn a_snooze_waits_and_costs_no_attempt() {
    const NAP: Duration = ms(30);
    let (_server, client) = server_and_client().await;
    client.enqueue(Task(0)).max_retries(0).await.unwrap();

    let seen = Seen::new();
    let log = seen.clone();
    let handler = instant(move |_: Task, ctx| {
        log.add((Instant::now(), ctx.attempt()));
        if log.len() < 5 { Err(JobError::snooze(NAP)) } else { Ok(()) }
    });
    drain(worker(&client).register(handler)).await;

    let runs = seen.in_order();
    assert_eq!(runs.iter().map(|run| run.1).collect::<Vec<_>>(), [1; 5]);
    assert!(runs.windows(2).all(|pair| pair[1].0 - pair[0].0 >= NAP));
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0; 4]);
}

#[tokio::test]
async fn retry_after_replaces_the_backoff_and_costs_an_attempt() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();

    let start = SystemTime::now();
    let handler = instant(|_: Task, _| Err(JobError::retry_after(HOUR, "rate limited")));
    drain(worker(&client).register(handler)).await;

    let retries = client.retries(QUEUE, GROUP).list().await.unwrap();
    assert_eq!((retries.len(), retries[0].failures()), (1, 1));
    assert_since(retries[0].due_at() - HOUR, start);
}

#[tokio::test]
async fn a_handler_learns_of_a_shutdown_and_its_error_costs_no_attempt() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();

    let seen = Seen::new();
    let log = seen.clone();
    let handler = move |_: Task, ctx: Context| {
        let log = log.clone();
        async move {
            log.add(ctx.is_cancelled());
            ctx.cancelled().await;
            log.add(ctx.is_cancelled());
            Err("stopping".into())
        }
    };
    let running = Running::start(worker(&client).register(handler)).await;
    seen.reaches(1).await;
    running.stop().await;
    assert_eq!(seen.in_order(), [false, true]);

    let attempts = Seen::new();
    drain(worker(&client).register(noting(&attempts, |_: Task, ctx| ctx.attempt()))).await;
    assert_eq!(attempts.in_order(), [1]);
}

#[tokio::test]
async fn a_task_left_waiting_on_a_context_ends_with_the_attempt() {
    let (_server, client) = server_and_client().await;
    let ended = Seen::<u32>::new();
    let handler = {
        let ended = ended.clone();
        move |task: Task, ctx: Context| {
            let ended = ended.clone();
            tokio::spawn(async move {
                ctx.cancelled().await;
                ended.add(task.0);
            });
            async { Ok(()) }
        }
    };
    let _running = Running::start(worker(&client).register(handler)).await;

    client.enqueue(Task(1)).await.unwrap();

    ended.reaches(1).await;
}
