//! Redis refuses a command in the middle of a script.

use std::{
    future::pending,
    time::{Duration, UNIX_EPOCH},
};

use rillwork::{Client, Context, Job, JobError, JobResult, JobState, Priority};
use serde::{Deserialize, Serialize};
use testbed::{Server, eventually};

use crate::support::{
    GROUP, QUEUE, Running, Seen, Task, counts, counts_become, drain, server_and_client, worker,
};

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "receipt")]
struct Receipt;

fn refusals(server: &Server) -> u64 {
    server.info("total_error_replies")
}

/// Waits until the worker has been refused several more times.
async fn is_refused_again_and_again(server: &Server, running: &Running) {
    eventually("the worker is in trouble", async || !running.health.is_ready()).await;
    let before = refusals(server);
    eventually("it has tried again", async || refusals(server) > before + 4).await;
}

#[tokio::test]
async fn a_follow_up_is_enqueued_once_whichever_command_of_its_ending_is_refused() {
    for command in ["get", "sadd", "xack", "hset", "del"] {
        let (server, admin) = server_and_client().await;
        server.run(&["ACL", "SETUSER", "limited", "on", ">secret", "~*", "&*", "+@all"]);
        let url = server.url().replace("://", "://limited:secret@");
        let consumer = worker(&Client::connect(url).await.unwrap());
        let (health, consumer) = (consumer.health(), consumer.pull::<Task>().await.unwrap());
        let job = admin.enqueue(Task(1)).unique("only").track().await.unwrap();
        let pulled = consumer.next(testbed::DEADLINE).await.unwrap().unwrap();
        pulled.context().follow_up(Receipt).await.unwrap();

        server.run(&["ACL", "SETUSER", "limited", &format!("-{command}")]);
        let before = refusals(&server);
        let mend = async {
            eventually("it has tried again and again", async || refusals(&server) > before + 6)
                .await;
            assert!(!health.is_ready(), "{command}");
            assert_eq!(counts(&admin, QUEUE, GROUP).await, [0, 1, 0, 0], "{command}");
            server.run(&["ACL", "SETUSER", "limited", &format!("+{command}")]);
        };
        tokio::join!(pulled.ack(), mend).0.unwrap();

        job.result().timeout(testbed::DEADLINE).await.unwrap();
        consumer.close().await.unwrap();
        assert_eq!(counts(&admin, "receipt", GROUP).await, [1, 0, 0, 0], "{command}");
    }
}

#[tokio::test]
async fn a_job_whose_move_keeps_failing_holds_up_no_other() {
    let ((server, client), seen) = (server_and_client().await, Seen::new());
    let enqueued = client.enqueue_all((0..200).map(Task)).await.unwrap();
    let dead = format!("rill:{{task}}:group:{GROUP}:dead");
    let log = seen.clone();
    let handler = move |Task(n), ctx: Context| {
        log.add(n);
        async move {
            match n {
                7 | 150 => Err(JobError::permanent("doomed")),
                _ if ctx.attempt() == 1 => Err("once".into()),
                _ => JobResult::Ok(()),
            }
        }
    };
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.pause(QUEUE, GROUP).await.unwrap();
    let running = Running::start(worker(&client).concurrency(200).register(handler)).await;
    server.run(&["SET", &dead, "somebody else's"]);
    client.resume(QUEUE, GROUP).await.unwrap();

    seen.reaches(2 * 200 - 2).await;
    is_refused_again_and_again(&server, &running).await;
    let trouble = running.health.check().unwrap_err().to_string();
    let names_one = [7, 150].iter().any(|&n| trouble.contains(&enqueued[n].id().to_string()));
    assert!(names_one && trouble.contains(&dead), "{trouble}");

    server.run(&["DEL", &dead]);
    counts_become(&client, QUEUE, GROUP, [0, 0, 0, 2]).await;
    eventually("the worker has recovered", async || running.health.is_ready()).await;
    running.stop().await;
    assert_eq!(seen.len(), 2 * 200 - 2);
}

#[tokio::test]
async fn an_expired_job_whose_ending_keeps_failing_holds_up_no_other() {
    let ((server, client), seen) = (server_and_client().await, Seen::new());
    let expired = client.enqueue(Task(0)).priority(Priority::High).expires_at(UNIX_EPOCH).track();
    let record = format!("rill:{{task}}:group:{GROUP}:job:{}", expired.await.unwrap().id());
    client.enqueue_all((1..10).map(Task)).await.unwrap();
    server.run(&["SET", &record, "somebody else's"]);

    let worker = worker(&client).register(seen.clone());
    let _running = tokio::spawn(worker.run_until(pending::<()>()));
    counts_become(&client, QUEUE, GROUP, [0, 1, 0, 0]).await;
    server.run(&["DEL", &record]);
    counts_become(&client, QUEUE, GROUP, [0, 0, 0, 1]).await;
    assert_eq!(seen.sorted(), (1..10).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_trim_that_is_refused_leaves_its_work_to_the_next_worker() {
    let (server, client) = server_and_client().await;
    let tombstones = || server.query::<u8>(&["EXISTS", "rill:{task}:stream:cancelled"]);
    client.create_group(QUEUE, GROUP).await.unwrap();
    client.enqueue(Task(1)).await.unwrap().cancel().await.unwrap();
    client.set_retention(QUEUE, Duration::from_secs(3600)).await.unwrap();
    let consumer = worker(&client).pull::<Task>().await.unwrap();
    assert!(consumer.try_next().await.unwrap().is_none());

    server.run(&["ACL", "SETUSER", "default", "-unlink"]);
    client.set_retention(QUEUE, Duration::ZERO).await.unwrap();
    consumer.close().await.unwrap();
    assert_eq!(tombstones(), 1);

    server.run(&["ACL", "SETUSER", "default", "+unlink"]);
    let _next = Running::start(worker(&client).register(Seen::new())).await;
    eventually("the tombstone has gone", async || tombstones() == 0).await;
}

/// Some servers write such a number from Lua with an exponent, and then refuse it.
#[tokio::test]
async fn large_round_numbers_reach_the_server_as_integers() {
    const LONG: Duration = Duration::from_secs(100_000);
    let (_server, client) = server_and_client().await;
    let job = client.enqueue(Task(1)).track_for(LONG).unique("a").unique_for(LONG).await.unwrap();
    drain(worker(&client).register(Seen::new())).await;
    let status = job.status().await.unwrap();
    assert_eq!((status.state(), status.is_inferred()), (JobState::Done, false));
}
