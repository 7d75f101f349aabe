//! Keeping finished jobs.

use std::time::{Duration, UNIX_EPOCH};

use rillwork::{Context, JobError, JobState, Limits, NewJob, Worker};
use testbed::eventually;

use super::fixtures::*;
use crate::support::{GROUP, QUEUE, Running, Seen, Task, drain, server_and_client, worker};

#[tokio::test]
async fn a_finished_job_says_when_where_and_how_it_ran() {
    let (_server, client) = server_and_client().await;
    let (runs, took) = (Seen::new(), Duration::from_millis(30));
    let handler = {
        let runs = runs.clone();
        move |_: Task, _: Context| {
            runs.add(0);
            let run = runs.len();
            async move {
                match run {
                    1 => Err(JobError::permanent("first")),
                    2 => Err("second".into()),
                    _ => {
                        tokio::time::sleep(took).await;
                        Ok(())
                    }
                }
            }
        }
    };
    let _running = Running::start(worker(&client).name("ann").register(handler)).await;
    client.set_keep_finished(QUEUE, HOUR).await.unwrap();
    let job = client.enqueue(Task(7)).await.unwrap();
    becomes(&job, JobState::Dead).await;
    assert!(job.status().await.unwrap().run().is_some());
    client.pause(QUEUE, GROUP).await.unwrap();
    client.jobs(QUEUE).replay().await.unwrap();
    assert_eq!(client.jobs(QUEUE).state(JobState::Done).estimate().await.unwrap(), 0);
    client.resume(QUEUE, GROUP).await.unwrap();
    becomes(&job, JobState::Done).await;

    let status = job.status().await.unwrap();
    let (run, stored) = (status.run().unwrap(), job.job().await.unwrap().unwrap());
    assert!(!status.is_inferred() && run.worker().starts_with("ann") && run.duration() >= took);
    assert!(status.ended_at().unwrap() > run.started_at());
    assert_eq!(
        (stored.decode::<Task>().unwrap(), status.history()[0].error()),
        (Task(7), "second")
    );
    assert_eq!(stored.past_runs()[0].error(), "first");
    let listed = client.jobs(QUEUE).await.unwrap();
    assert_eq!((listed.len(), listed[0].run()), (1, Some(run)));
    assert_eq!(listed[0].handle().to_string(), job.to_string());
    assert_eq!(client.find(QUEUE, job.id()).await.unwrap().unwrap().to_string(), job.to_string());
}

#[tokio::test]
async fn an_output_outlasts_its_record() {
    let (server, client) = server_and_client().await;
    client.set_keep_finished(MAIL, HOUR).await.unwrap();
    let job = client
        .enqueue(mail(1, "ada", Act::Succeed))
        .track_for(Duration::from_millis(1))
        .await
        .unwrap();
    drain(mailer(&client)).await;
    eventually("it expires", async || !server.keys().iter().any(|key| key.contains(":job:"))).await;
    assert_eq!(job.result().await.unwrap(), "sent to ada");
}

#[tokio::test]
async fn only_the_newest_are_kept_however_the_jobs_end() {
    for limits in [Limits::new(), Limits::new().per_key_concurrency(1)] {
        let (_server, client) = server_and_client().await;
        client.set_keep_finished(QUEUE, HOUR).at_most(5).await.unwrap();
        assert_eq!(client.keep_finished(QUEUE).await.unwrap(), Some((HOUR, 5)));
        client.enqueue_all((0..400).map(|n| NewJob::new(Task(n)).key("one"))).await.unwrap();
        drain(worker(&client).concurrency(1).limits(QUEUE, limits).register(Seen::new())).await;
        assert_eq!(numbers(client.jobs(QUEUE)).await, [399, 398, 397, 396, 395]);
    }
}

#[tokio::test]
async fn they_go_with_their_time_with_a_lower_bound_and_with_their_group() {
    let (server, client) = server_and_client().await;
    let kept = || server.keys().iter().filter(|key| key.contains("finished")).count();
    let (seen, keep) = (Seen::new(), |time| client.set_keep_finished(QUEUE, time));
    let running = Running::start(worker(&client).register(seen.clone())).await;
    let finish = async |count: usize| {
        keep(HOUR).await.unwrap();
        client.enqueue_all((0..count).map(|_| Task(0))).await.unwrap();
        let done = client.jobs(QUEUE).state(JobState::Done);
        eventually("all are kept", async || done.estimate().await.unwrap() == count as u64).await;
    };
    finish(1200).await;
    keep(HOUR).at_most(3).await.unwrap();
    eventually("three are left", async || client.jobs(QUEUE).await.unwrap().len() == 3).await;
    keep(Duration::from_millis(1)).await.unwrap();
    assert!(client.jobs(QUEUE).await.unwrap().is_empty());
    eventually("they are dropped", async || kept() == 0).await;

    finish(2).await;
    keep(Duration::ZERO).await.unwrap();
    assert_eq!((kept(), client.keep_finished(QUEUE).await.unwrap()), (0, None));
    finish(2).await;
    running.stop().await;
    client.delete_group(QUEUE, GROUP).await.unwrap();
    assert_eq!(kept(), 0);
}

#[tokio::test]
async fn each_group_has_its_own_and_a_rewind_takes_them_back() {
    let (_server, client) = server_and_client().await;
    client.set_keep_finished(QUEUE, HOUR).await.unwrap();
    client.set_retention(QUEUE, HOUR).await.unwrap();
    client.enqueue(Task(1)).await.unwrap();
    for group in ["a", "b"] {
        drain(Worker::new(group).client(client.clone()).register(Seen::new())).await;
    }
    assert_eq!(states(client.jobs(QUEUE)).await, ["done", "done"]);
    client.rewind(QUEUE, "a", UNIX_EPOCH).await.unwrap();
    assert_eq!(states(client.jobs(QUEUE).group("a")).await, ["waiting"]);
    assert_eq!(states(client.jobs(QUEUE).group("b")).await, ["done"]);
}

#[tokio::test]
async fn a_queue_that_keeps_none_still_ends_jobs_without_a_script() {
    let (server, client) = server_and_client().await;
    client.set_keep_finished(QUEUE, HOUR).await.unwrap();
    client.set_keep_finished(QUEUE, Duration::ZERO).await.unwrap();
    client.enqueue_all((0..100).map(Task)).await.unwrap();
    server.reset_stats();
    drain(worker(&client).register(Seen::new())).await;
    assert_eq!(server.calls("zadd"), 0);
    assert!(client.jobs(QUEUE).await.unwrap().is_empty());
}

#[tokio::test]
async fn an_ending_counts_though_dropping_old_jobs_fails() {
    let (server, client) = server_and_client().await;
    let job = client.enqueue(Task(1)).await.unwrap();
    client.set_keep_finished(QUEUE, HOUR).await.unwrap();
    let consumer = worker(&client).pull::<Task>().await.unwrap();
    let pulled = consumer.next(testbed::DEADLINE).await.unwrap().unwrap();

    server.run(&["ACL", "SETUSER", "default", "-zcount"]);
    pulled.ack().await.unwrap();
    assert!(job.status().await.unwrap().ended_at().is_some());
}
