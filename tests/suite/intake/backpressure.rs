use std::time::Duration;

use futures_util::future::join_all;
use rillwork::{Client, Context, ErrorKind, Job, JobError, JobResult, Priority};
use serde::{Deserialize, Serialize};
use testbed::{DEADLINE, Fault, Proxy, Server, eventually};
use tokio::time::{self, Instant};

use super::{HOUR, SOON, assert_refused, bury_next, consumer, run_all, take};
use crate::{
    compose::fixtures::keys_with,
    support::{
        GROUP, QUEUE, Running, Seen, Task, counts, counts_become, server_and_client, worker,
    },
};

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "wide", shards = 2)]
struct Wide;

async fn capped(cap: u64) -> (Server, Client) {
    let (server, client) = server_and_client().await;
    client.set_max_backlog(QUEUE, cap).await.unwrap();
    (server, client)
}

async fn is_accepted(client: &Client, number: u32) -> bool {
    let error = client.enqueue(Task(number)).await.err();
    error.inspect(|error| assert_eq!(error.kind(), ErrorKind::QueueFull, "{error}")).is_none()
}

#[tokio::test]
async fn at_the_cap_an_enqueue_fails_by_name_until_the_cap_is_raised_or_lifted() {
    let (_server, client) = capped(2).await;
    client.enqueue_all([Task(0), Task(1)]).await.unwrap();
    let refusal = client.enqueue(Task(9)).await;
    assert!(!refusal.as_ref().unwrap_err().maybe_stored());
    assert_refused(refusal, ErrorKind::QueueFull, "backlog of queue \"task\" is at its cap");

    client.set_max_backlog(QUEUE, 3).await.unwrap();
    assert_eq!(client.max_backlog(QUEUE).await.unwrap(), Some(3));
    assert!(is_accepted(&client, 2).await && !is_accepted(&client, 9).await);
    client.set_max_backlog(QUEUE, 1).await.unwrap();
    assert!(!is_accepted(&client, 9).await);
    client.set_max_backlog(QUEUE, None).await.unwrap();
    assert_eq!(client.max_backlog(QUEUE).await.unwrap(), None);
    assert!(is_accepted(&client, 3).await);
    assert_eq!(run_all(&client).await, [0, 1, 2, 3]);
}

#[tokio::test]
async fn a_resend_that_finds_no_room_does_not_deny_the_copy_that_got_no_answer() {
    let (server, _) = capped(2).await;
    let proxy = Proxy::start(server.port());
    let client = Client::connect(proxy.url()).await.unwrap();
    client.enqueue(Task(0)).await.unwrap();
    proxy.refuse();
    let lost = proxy.fail_on(Fault::DropReply, |request| request.contains(":sent:"));
    let fail_over = async {
        eventually("the reply is lost", async || lost.fired()).await;
        // This leaves the server as a successor would be that is full, and knows nothing of the first copy.
        for record in keys_with(&server, ":sent:") {
            server.run(&["DEL", &record]);
        }
        proxy.accept();
    };
    let (refusal, ()) = tokio::join!(client.enqueue(Task(1)).into_future(), fail_over);
    let refusal = refusal.unwrap_err();
    assert_eq!((refusal.kind(), refusal.maybe_stored()), (ErrorKind::QueueFull, true));
}

#[tokio::test]
async fn under_the_smallest_cap_each_enqueue_is_refused_or_runs() {
    let (_server, client) = capped(1).await;
    let seen = Seen::new();
    let noted = seen.clone();
    let slow = move |task: Task, _: Context| {
        noted.add(task.0);
        async {
            time::sleep(SOON).await;
            JobResult::Ok(())
        }
    };
    let running = Running::start(worker(&client).register(slow)).await;
    let mut accepted = Vec::new();
    for round in 0..3 {
        let numbers = 10 * round..10 * round + 10;
        let answers = join_all(numbers.clone().map(|number| is_accepted(&client, number))).await;
        accepted.extend(numbers.zip(answers).filter_map(|(number, ok)| ok.then_some(number)));
        counts_become(&client, QUEUE, GROUP, [0; 4]).await;
    }

    assert!((3..30).contains(&accepted.len()), "{accepted:?}");
    assert_eq!(seen.sorted(), accepted);
    assert!(running.health.is_ready());
    running.stop().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn racing_producers_never_pass_the_cap() {
    let (server, client) = capped(25).await;
    let mut calls = Vec::new();
    for _ in 0..4 {
        let producer = Client::connect(server.url()).await.unwrap();
        calls.extend((0..50).map(|number| producer.enqueue(Task(number)).into_future()));
    }
    let outcomes = join_all(calls.into_iter().map(tokio::spawn)).await;
    assert_eq!(outcomes.into_iter().flatten().flatten().count(), 25);
    assert_eq!(counts(&client, QUEUE, GROUP).await, [25, 0, 0, 0]);
}

/// On Redis 8.6 and later, such producers send a plain XADD until they learn of the cap.
#[tokio::test]
async fn producers_of_lone_jobs_obey_a_cap_that_is_set_later() {
    let (server, client) = server_and_client().await;
    let other = Client::connect(server.url()).await.unwrap();
    for number in 0..3 {
        assert!(is_accepted(&client, number).await && is_accepted(&other, number).await);
    }
    client.set_max_backlog(QUEUE, 6).await.unwrap();
    let newcomer = Client::connect(server.url()).await.unwrap();
    eventually("the other producer obeys", async || !is_accepted(&other, 9).await).await;
    for producer in [&client, &client, &newcomer, &newcomer, &other] {
        assert!(!is_accepted(producer, 9).await);
    }
}

#[tokio::test]
async fn the_client_that_sets_a_cap_obeys_it_at_once() {
    let (_server, client) = server_and_client().await;
    assert!(is_accepted(&client, 0).await && is_accepted(&client, 1).await);
    client.set_max_backlog(QUEUE, 2).await.unwrap();
    assert!(!is_accepted(&client, 2).await);
}

#[tokio::test]
async fn a_caller_may_wait_for_room_up_to_a_deadline() {
    let (server, client) = capped(1).await;
    let consumer = consumer(&client).await;
    client.enqueue(Task(0)).await.unwrap();
    let (running, start) = (take(&consumer).await, Instant::now());
    let gave_up = client.enqueue(Task(9)).wait_for_room(4 * SOON).await;
    assert_refused(gave_up, ErrorKind::QueueFull, "at its cap");
    assert!(start.elapsed() >= 4 * SOON);

    // Only the enqueue script calls MGET.
    let tries = server.calls("mget");
    let waiting = tokio::spawn(client.enqueue(Task(1)).wait_for_room(Duration::MAX).into_future());
    eventually("it has been refused", async || server.calls("mget") > tries + 1).await;
    assert!(!waiting.is_finished());
    running.ack().await.unwrap();
    assert_eq!(take(&consumer).await.context().id(), waiting.await.unwrap().unwrap().id());
}

#[tokio::test]
async fn a_bulk_call_stops_at_the_cap_and_says_what_it_stored() {
    let (_server, client) = capped(200).await;
    let error = client.enqueue_all((0..1000).map(Task)).await.unwrap_err();
    assert_eq!((error.cause().kind(), error.failed_at()), (ErrorKind::QueueFull, 200));
    assert_eq!((error.stored().len(), error.maybe_stored().len()), (200, 0));
    assert_eq!(run_all(&client).await, (0..200).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_bulk_call_that_waits_gets_every_job_in_and_in_order() {
    let (_server, client) = capped(40).await;
    let seen = Seen::new();
    let running = Running::start(worker(&client).concurrency(1).register(seen.clone())).await;
    client.enqueue_all((0..400).map(Task)).wait_for_room(DEADLINE).await.unwrap();
    seen.reaches(400).await;
    running.stop().await;
    assert_eq!(seen.in_order(), (0..400).collect::<Vec<_>>());
}

#[tokio::test]
async fn the_slowest_group_sets_the_backlog() {
    let (_server, client) = capped(3).await;
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.create_group(QUEUE, "audit").await.unwrap();
    client.enqueue_all([Task(0), Task(1)]).await.unwrap();
    assert!(is_accepted(&client, 2).await);
    assert_eq!(run_all(&client).await, [0, 1, 2]);
    assert!(!is_accepted(&client, 9).await);

    client.delete_group(QUEUE, "audit").await.unwrap();
    assert!(is_accepted(&client, 3).await);
}

#[tokio::test]
async fn unfinished_jobs_count_wherever_they_are_and_ended_ones_do_not() {
    let (_server, client) = capped(4).await;
    let consumer = consumer(&client).await;
    client.enqueue_all([Task(0), Task(1), Task(2)]).await.unwrap();
    bury_next(&consumer).await;
    take(&consumer).await.nack(JobError::retry_after(HOUR, "later")).await.unwrap();
    let _running = take(&consumer).await;
    let delayed = client.enqueue(Task(3)).delay(HOUR).await.unwrap();
    let low = client.enqueue(Task(4)).priority(Priority::Low).await.unwrap();
    assert_refused(client.enqueue(Task(9)).delay(HOUR).await, ErrorKind::QueueFull, "at its cap");

    for ended in [delayed, low] {
        assert!(!is_accepted(&client, 9).await);
        ended.cancel().await.unwrap();
        assert!(is_accepted(&client, 5).await);
    }
}

#[tokio::test]
async fn retries_replays_promotions_and_follow_ups_are_never_refused() {
    let (_server, client) = capped(3).await;
    let consumer = consumer(&client).await;
    let dead = client.enqueue(Task(0)).await.unwrap();
    bury_next(&consumer).await;
    client.enqueue_all([Task(1), Task(2)]).await.unwrap();
    let (failing, parent) = (take(&consumer).await, take(&consumer).await);
    let delayed = client.enqueue(Task(3)).delay(HOUR).await.unwrap();
    client.set_max_backlog(QUEUE, 1).await.unwrap();

    failing.nack("failed").await.unwrap();
    assert!(client.dead_letters(QUEUE, GROUP).replay(dead.id()).await.unwrap());
    client.delayed(QUEUE).reschedule(delayed.id(), std::time::SystemTime::now()).await.unwrap();
    parent.context().follow_up(Task(4)).await.unwrap();
    parent.ack().await.unwrap();
    counts_become(&client, QUEUE, GROUP, [4, 0, 0, 0]).await;
    assert_eq!(run_all(&client).await, [0, 1, 3, 4]);
}

#[tokio::test]
async fn a_duplicate_needs_no_room_and_a_refused_job_holds_no_key() {
    let (server, client) = capped(1).await;
    let job = |key: &str| client.enqueue(Task(1)).unique(key);
    job("a").debounce(HOUR).await.unwrap();
    assert!(job("a").await.unwrap().is_duplicate());
    assert!(job("a").debounce(HOUR).await.unwrap().is_duplicate());
    assert_refused(job("b").unique_for(HOUR).await, ErrorKind::QueueFull, "at its cap");
    assert_eq!(super::unique_keys(&server), 1);
}

#[tokio::test]
async fn a_cap_and_shards_refuse_each_other() {
    let (_server, client) = capped(5).await;
    let words = "a cap on its backlog";
    assert_refused(client.raise_shards(QUEUE, 2).await, ErrorKind::Sharded, words);
    client.set_max_backlog("wide", 5).await.unwrap();
    assert_refused(client.enqueue(Wide).await, ErrorKind::Sharded, words);

    client.set_max_backlog("wide", None).await.unwrap();
    client.enqueue(Wide).await.unwrap();
    assert_refused(client.set_max_backlog("wide", 5).await, ErrorKind::Sharded, words);
    assert_eq!(client.max_backlog("wide").await.unwrap(), None);
}

#[tokio::test]
async fn a_bad_cap_or_queue_is_refused_and_the_largest_cap_works() {
    let (_server, client) = capped(u64::MAX).await;
    assert!(is_accepted(&client, 0).await);
    assert_eq!(client.max_backlog(QUEUE).await.unwrap(), Some(1 << 53));
    assert_refused(client.set_max_backlog(QUEUE, 0).await, ErrorKind::InvalidInput, "cap of zero");
    assert_refused(client.set_max_backlog("a{b}", 1).await, ErrorKind::InvalidInput, "queue name");
    assert_refused(client.max_backlog("nowhere").await, ErrorKind::UnknownQueue, "nowhere");
}
