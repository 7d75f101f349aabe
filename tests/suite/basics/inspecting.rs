//! `xpending`, `stats`, and the lists of queues and groups.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use rillwork::{Error, ErrorKind, JobError, NewJob, PendingEntries};
use testbed::eventually;
use tokio::time::sleep;

use super::fixtures::{
    Gate, HOUR, STREAM, abandon, assert_says, enqueue_tasks, instant, length, list, ms, number,
    reject,
};
use crate::support::{
    GROUP, QUEUE, Running, Task, counts, counts_become, drain, server_and_client, worker,
};

async fn numbers_in(request: PendingEntries) -> Vec<u32> {
    let (mut numbers, mut cursor) = (Vec::new(), None);
    loop {
        let page = request.clone().limit(3).after(cursor).await.unwrap();
        numbers.extend(page.iter().map(|entry| number(entry)));
        cursor = page.next();
        if cursor.is_none() {
            return numbers;
        }
    }
}

#[tokio::test]
async fn xpending_sums_up_by_consumer_and_lists_filtered_pages() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    let handles = client.enqueue_all((0..20).map(Task)).await.unwrap();
    let pending = || client.xpending(QUEUE, GROUP);
    assert_eq!(pending().await.unwrap().count(), 0);
    abandon(&server, "ann", 4);
    abandon(&server, "bob", 7);
    let entry = handles[5].entry_id().unwrap();
    server.run(&["XCLAIM", STREAM, GROUP, "ann", "0", &entry, "IDLE", "7200000"]);

    let summary = pending().await.unwrap();
    assert_eq!(summary.count(), 11);
    assert_eq!(summary.consumers().collect::<Vec<_>>(), [("ann", 5), ("bob", 6)]);

    assert_eq!(numbers_in(pending().entries()).await, list(0..11));
    assert_eq!(numbers_in(pending().entries().consumer("ann")).await, [0, 1, 2, 3, 5]);
    assert!(numbers_in(pending().entries().consumer("bob").min_idle(HOUR)).await.is_empty());
    assert!(numbers_in(pending().entries().min_idle(Duration::MAX)).await.is_empty());
    let stale = pending().entries().min_idle(HOUR).await.unwrap();
    let [entry] = &stale[..] else { panic!("{stale:?}") };
    assert_eq!((entry.id(), entry.kind()), (handles[5].id(), Some(QUEUE)));
    assert_eq!((entry.consumer(), entry.deliveries()), ("ann", 2));
    assert!((HOUR * 2..HOUR * 3).contains(&entry.idle()));
}

#[tokio::test]
async fn xpending_shows_first_deliveries_and_replays_together() {
    let (_server, client) = server_and_client().await;
    enqueue_tasks(&client, 0..4).await;
    drain(worker(&client).register(reject)).await;
    client.dead_letters(QUEUE, GROUP).replay_all().await.unwrap();
    enqueue_tasks(&client, 4..8).await;
    let gate = Gate::closed();
    let _running = Running::start(worker(&client).name("one").register(gate.clone())).await;
    gate.started.reaches(8).await;

    let summary = client.xpending(QUEUE, GROUP).await.unwrap();
    let [(consumer, 8)] = summary.consumers().collect::<Vec<_>>()[..] else {
        panic!("{summary:?}")
    };
    assert!(consumer.starts_with("one-"));
    let mut numbers = numbers_in(client.xpending(QUEUE, GROUP).entries()).await;
    numbers.sort_unstable();
    assert_eq!(numbers, list(0..8));
}

#[tokio::test]
async fn stats_are_exact_while_jobs_finish_out_of_order() {
    let (server, client) = server_and_client().await;
    enqueue_tasks(&client, 1000..1005).await;
    let failing = instant(|task: Task, _| match task.0 {
        ..1003 => Err(JobError::permanent("no")),
        _ => Err(JobError::retry_after(HOUR, "later")),
    });
    drain(worker(&client).register(failing)).await;
    client.enqueue_all((0..4).map(|n| NewJob::new(Task(2000 + n)).delay(HOUR))).await.unwrap();
    enqueue_tasks(&client, 0..100).await;
    assert_eq!(counts(&client, QUEUE, GROUP).await, [100, 0, 6, 3]);

    let gate = Gate::closed();
    let running = Running::start(worker(&client).concurrency(10).register(gate.clone())).await;
    let (mut random, mut finished) = (fastrand::Rng::with_seed(1), BTreeSet::new());
    while finished.len() < 60 {
        gate.started.reaches(finished.len() + 10).await;
        let held = gate.started.sorted().into_iter().filter(|n| *n > 0 && !finished.contains(n));
        let chosen = random.choose_multiple(held, 4);
        finished.extend(chosen);
        let open = finished.clone();
        gate.let_through(move |number| open.contains(&number));
        gate.started.reaches(finished.len() + 10).await;
        eventually("the counts add up", async || {
            let [waiting, running, delayed, dead] = counts(&client, QUEUE, GROUP).await;
            (waiting + running, delayed, dead) == (100 - finished.len() as u64, 6, 3)
        })
        .await;
    }

    eventually("finished entries are deleted", async || length(&server, STREAM) <= 41).await;
    let held = client.xpending(QUEUE, GROUP).await.unwrap().count();
    let stats = client.stats(QUEUE, GROUP).await.unwrap();
    assert_eq!((stats.waiting(), stats.running(), stats.workers()), (40 - held, held, 1));
    assert!(stats.waiting_is_exact() && held >= 10);
    running.stop().await;
    counts_become(&client, QUEUE, GROUP, [40, 0, 6, 3]).await;
}

#[tokio::test]
async fn stats_give_the_age_of_the_oldest_waiting_job() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    let age = async || client.stats(QUEUE, GROUP).await.unwrap().oldest_waiting();
    client.enqueue(Task(0)).delay(HOUR).await.unwrap();
    assert_eq!(age().await, None);

    client.enqueue(Task(1)).await.unwrap();
    sleep(ms(200)).await;
    let second_sent = Instant::now();
    client.enqueue(Task(2)).await.unwrap();
    assert!(age().await.unwrap() >= ms(199));

    abandon(&server, "taker", 1);
    assert!(age().await.unwrap() <= second_sent.elapsed() + ms(5));
    abandon(&server, "taker", 1);
    assert_eq!(age().await, None);
}

#[tokio::test]
async fn stats_cost_the_same_for_any_backlog() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    let mut costs = Vec::new();
    for size in [10, 5000] {
        enqueue_tasks(&client, 0..size).await;
        client.enqueue_all((0..size).map(|n| NewJob::new(Task(n)).delay(HOUR))).await.unwrap();
        abandon(&server, "taker", size / 2);
        client.stats(QUEUE, GROUP).await.unwrap();
        server.reset_stats();
        client.stats(QUEUE, GROUP).await.unwrap();
        costs.push(server.command_calls());
    }
    assert_eq!(costs[0], costs[1]);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [2505, 2505, 5010, 0]);
}

#[tokio::test]
async fn stats_show_the_backlog_of_a_queue_with_no_group() {
    let (_server, client) = server_and_client().await;
    enqueue_tasks(&client, 0..7).await;
    client.enqueue(Task(7)).delay(HOUR).await.unwrap();

    assert_eq!(counts(&client, QUEUE, "anything").await, [7, 0, 1, 0]);
    assert_eq!(client.xpending(QUEUE, "anything").await.unwrap().count(), 0);
    assert!(client.groups(QUEUE).await.unwrap().is_empty());
}

#[tokio::test]
async fn queues_and_groups_are_listed_without_keys_or_scan() {
    let (server, client) = server_and_client().await;
    assert!(client.queues().await.unwrap().is_empty());
    client.enqueue(Task(0)).await.unwrap();
    for group in ["audit", "billing", "audit"] {
        client.create_group("orders", group).await.unwrap();
    }

    assert_eq!(client.queues().await.unwrap(), ["orders", QUEUE]);
    assert_eq!(client.groups("orders").await.unwrap(), ["audit", "billing"]);
    assert_eq!((server.calls("keys"), server.calls("scan")), (0, 0));
}

#[tokio::test]
async fn a_mistyped_or_swapped_name_is_an_error_that_lists_the_known_ones() {
    let (server, client) = server_and_client().await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    let keys = server.keys();
    let every_call = async |queue, group| -> [Error; 8] {
        let dead = client.dead_letters(queue, group);
        [
            client.stats(queue, group).await.unwrap_err(),
            client.xpending(queue, group).await.unwrap_err(),
            client.xpending(queue, group).entries().await.unwrap_err(),
            client.retries(queue, group).list().await.unwrap_err(),
            client.delete_group(queue, group).await.unwrap_err(),
            dead.list().await.unwrap_err(),
            dead.replay_all().await.unwrap_err(),
            dead.set_cap(1).await.unwrap_err(),
        ]
    };

    for (queue, group, kind, says) in [
        ("tsak", GROUP, ErrorKind::UnknownQueue, r#"the queues are "task""#),
        (QUEUE, "wrokers", ErrorKind::UnknownGroup, r#"the groups are "workers""#),
        (GROUP, QUEUE, ErrorKind::UnknownQueue, r#"before the group; the queues are "task""#),
    ] {
        for error in every_call(queue, group).await {
            assert_eq!(error.kind(), kind);
            assert_says(error, says);
        }
    }
    assert_eq!(server.keys(), keys);
}
