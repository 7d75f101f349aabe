//! Jobs that are enqueued for later.

use std::time::{Duration, SystemTime};

use rillwork::{Client, ErrorKind, JobHandle, NewJob};
use testbed::{Proxy, Server, eventually};
use tokio::time::sleep;

use super::fixtures::{Gate, HOUR, STREAM, assert_since, length, list, ms, noting, number};
use crate::support::{
    GROUP, QUEUE, Running, Seen, Task, counts, counts_become, drain, server_and_client, worker,
};

#[tokio::test]
async fn no_job_runs_early() {
    let (_server, client) = server_and_client().await;
    let seen = Seen::new();
    let handler = noting(&seen, |task: Task, _| (task.0, SystemTime::now()));
    let _running = Running::start(worker(&client).register(handler)).await;

    let mut due = Vec::new();
    for number in 0..200 {
        let delay = Duration::from_micros(1 + u64::from(number) * 7919 % 200_000);
        let (time, job) = (SystemTime::now() + delay, client.enqueue(Task(number)));
        if number % 2 == 0 { job.delay(delay) } else { job.at(time) }.await.unwrap();
        due.push(time);
    }
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;

    assert_eq!(seen.len(), 200);
    for (number, ran_at) in seen.sorted() {
        assert!(ran_at >= due[number as usize], "task {number} ran early");
    }
}

#[tokio::test]
async fn a_delay_starts_when_the_server_receives_the_job() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let client = Client::connect(proxy.url()).await.unwrap();
    client.enqueue(Task(0)).await.unwrap();

    proxy.set_delay(ms(200));
    let sent_at = SystemTime::now();
    client.enqueue(Task(1)).delay(HOUR).await.unwrap();
    proxy.set_delay(Duration::ZERO);

    assert!(client.delayed(QUEUE).list().await.unwrap()[0].due_at() >= sent_at + ms(200) + HOUR);
}

#[tokio::test]
async fn a_time_in_the_past_is_due_now() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Task(0)).at(SystemTime::UNIX_EPOCH - HOUR).await.unwrap();
    client.enqueue(Task(1)).at(SystemTime::now() - HOUR).await.unwrap();
    client.enqueue(Task(2)).delay(Duration::ZERO).await.unwrap();
    let stats = client.stats(QUEUE, GROUP).await.unwrap();
    assert_eq!(stats.waiting(), 3);
    assert!(stats.oldest_waiting().unwrap() < HOUR / 2, "{stats:?}");

    let seen = Seen::new();
    drain(worker(&client).register(seen.clone())).await;
    assert_eq!(seen.sorted(), [0, 1, 2]);
}

#[tokio::test]
async fn a_job_delayed_by_ten_leases_runs_once_and_not_early() {
    const LEASE: Duration = ms(300);
    let (_server, client) = server_and_client().await;
    let seen = Seen::new();
    let start = || {
        let handler = noting(&seen, |_: Task, _| SystemTime::now());
        Running::start(worker(&client).lease(LEASE).register(handler))
    };
    let _running = (start().await, start().await);

    let due = SystemTime::now() + LEASE * 10;
    client.enqueue(Task(0)).delay(LEASE * 10).await.unwrap();
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;
    sleep(LEASE * 2).await;

    let [ran_at] = seen.in_order().try_into().unwrap();
    assert!(ran_at >= due);
}

#[tokio::test]
async fn eight_workers_with_dropped_connections_promote_each_job_once() {
    let (server, client) = server_and_client().await;
    let proxy = Proxy::start(server.port());
    let (gate, mut running) = (Gate::closed(), Vec::new());
    for _ in 0..8 {
        let flaky = Client::connect(proxy.url()).await.unwrap();
        running.push(Running::start(worker(&flaky).concurrency(1).register(gate.clone())).await);
    }
    // Of the scripts that ready workers call, only the one that promotes has a single argument.
    let lost_replies = [(); 8].map(|()| {
        proxy.fail_on(testbed::Fault::DropReply, |request| {
            request.is("EVALSHA") && request.args().len() == 5 && request.contains(GROUP)
        })
    });

    let due = SystemTime::now() + ms(500);
    client.enqueue_all((0..5000).map(|number| NewJob::new(Task(number)).at(due))).await.unwrap();
    let none_left = async || server.query::<u32>(&["EXISTS", "rill:{task}:delayed"]) == 0;
    eventually("every job is promoted", none_left).await;

    assert!(lost_replies.iter().all(testbed::FaultHandle::fired));
    assert_eq!(length(&server, STREAM), 5000);
    gate.let_through(|_| true);
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;
    assert_eq!(gate.started.sorted(), list(0..5000));
}

#[tokio::test]
async fn delayed_jobs_are_paged_soonest_first_even_where_due_times_are_equal() {
    let (_server, client) = server_and_client().await;
    let now = SystemTime::now();
    let jobs = (0..40).map(|n| NewJob::new(Task(n)).at(now + HOUR * if n < 20 { 2 } else { 1 }));
    client.enqueue_all(jobs).await.unwrap();
    let delayed = client.delayed(QUEUE);

    let (mut numbers, mut cursor) = (Vec::new(), None);
    loop {
        let page = delayed.list().limit(7).after(cursor).await.unwrap();
        numbers.extend(page.iter().map(|job| number(job)));
        assert!(delayed.cancel(page.last().unwrap().id()).await.unwrap());
        cursor = page.next();
        if cursor.is_none() {
            break;
        }
    }
    assert_eq!(numbers, [list(20..40), list(0..20)].concat());
}

#[tokio::test]
async fn a_delayed_job_can_be_run_now_rescheduled_or_removed() {
    let (server, client) = server_and_client().await;
    let seen = Seen::new();
    let _running = Running::start(worker(&client).register(seen.clone())).await;
    let jobs = (0..3).map(|number| NewJob::new(Task(number)).delay(HOUR));
    let ids: Vec<_> = client.enqueue_all(jobs).await.unwrap().iter().map(JobHandle::id).collect();
    let (delayed, now) = (client.delayed(QUEUE), SystemTime::now());

    assert!(delayed.reschedule(ids[0], now + HOUR * 5).await.unwrap());
    let listed = delayed.list().await.unwrap();
    assert_eq!(listed[2].id(), ids[0]);
    assert_since(listed[2].due_at() - HOUR * 5, now);

    assert!(delayed.cancel(ids[0]).await.unwrap());
    assert!(delayed.run_now(ids[1]).await.unwrap());
    assert!(delayed.reschedule(ids[2], now + ms(50)).await.unwrap());
    counts_become(&client, QUEUE, GROUP, [0; 4]).await;
    assert_eq!(seen.sorted(), [1, 2]);

    for id in ids {
        assert!(!delayed.run_now(id).await.unwrap() && !delayed.cancel(id).await.unwrap());
        assert!(!delayed.reschedule(id, now).await.unwrap());
    }
    assert!(!server.keys().iter().any(|key| key.contains("delayed")));
}

#[tokio::test]
async fn a_job_rescheduled_to_the_past_has_waited_only_since_then() {
    let (_server, client) = server_and_client().await;
    let id = client.enqueue(Task(0)).delay(HOUR).await.unwrap().id();
    assert!(client.delayed(QUEUE).reschedule(id, SystemTime::UNIX_EPOCH).await.unwrap());

    assert!(client.stats(QUEUE, GROUP).await.unwrap().oldest_waiting().unwrap() < HOUR);
}

#[tokio::test]
async fn a_due_time_beyond_a_century_is_refused() {
    let (_server, client) = server_and_client().await;
    let far = SystemTime::now() + HOUR * 24 * 366 * 101;
    let id = client.enqueue(Task(0)).delay(HOUR * 24 * 365 * 99).await.unwrap().id();

    let refusals = [
        client.enqueue(Task(1)).delay(Duration::MAX).await.unwrap_err(),
        client.enqueue(Task(2)).at(far).await.unwrap_err(),
        client.delayed(QUEUE).reschedule(id, far).await.unwrap_err(),
    ];
    assert_eq!(refusals.map(|error| error.kind()), [ErrorKind::InvalidInput; 3]);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0, 0, 1, 0]);
}
