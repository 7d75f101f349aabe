//! Cancelling, running and replaying all that match.

use rillwork::{Context, JobError, JobResult, JobState, NewJob};

use super::fixtures::*;
use crate::support::{
    GROUP, QUEUE, Running, Seen, Task, counts, counts_become, drain, server_and_client, worker,
};

#[tokio::test]
async fn each_action_changes_only_the_jobs_that_match_and_that_it_can() {
    let (_server, client) = server_and_client().await;
    let (ada, _running) = one_in_each_state(&client, "ada").await;
    client.enqueue(mail(1, "bob", Act::Succeed)).delay(HOUR).await.unwrap();
    let hers = || client.jobs(MAIL).containing("ada");
    assert_eq!(hers().state(JobState::Dead).cancel().await.unwrap(), 0);
    assert_eq!(hers().run_now().await.unwrap(), 2);
    assert_eq!(hers().replay().await.unwrap(), 1);
    for name in ["delayed", "retrying", "dead"] {
        assert_eq!(ada[name].status().await.unwrap().state(), JobState::Waiting, "{name}");
    }
    assert_eq!(hers().state(JobState::Blocked).state(JobState::Running).cancel().await.unwrap(), 2);
    // The suspended one's compensation is to her too.
    assert_eq!(hers().cancel().await.unwrap(), 6);
    assert_eq!(hers().cancel().await.unwrap(), 0);
    assert_eq!(states(client.jobs(MAIL)).await, ["delayed", "running"]);
}

#[tokio::test]
async fn a_job_is_cancelled_and_counted_once_for_all_groups() {
    let (_server, client) = server_and_client().await;
    for group in [GROUP, "audit"] {
        client.create_group(QUEUE, group).await.unwrap();
    }
    let job = |n: u32| NewJob::new(Task(n)).tag(if n.is_multiple_of(2) { "even" } else { "odd" });
    client.enqueue_all((0..700).map(job)).await.unwrap();
    assert_eq!(client.jobs(QUEUE).tag("even").cancel().await.unwrap(), 350);
    assert_eq!(counts(&client, QUEUE, "audit").await, [350, 0, 0, 0]);
    let seen = Seen::new();
    drain(worker(&client).register(seen.clone())).await;
    assert_eq!(seen.sorted(), (1..700).step_by(2).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_job_that_fails_again_meanwhile_is_not_started_twice() {
    let (_server, client) = server_and_client().await;
    let seen = Seen::new();
    let handler = {
        let seen = seen.clone();
        move |task: Task, _: Context| {
            seen.add(task.0);
            let error = if task.0.is_multiple_of(2) {
                JobError::permanent("no")
            } else {
                JobError::snooze(HOUR)
            };
            async { JobResult::<()>::Err(error) }
        }
    };
    let _running = Running::start(worker(&client).register(handler)).await;
    client.enqueue_all((0..2000).map(Task)).await.unwrap();
    counts_become(&client, QUEUE, GROUP, [0, 0, 1000, 1000]).await;
    assert_eq!(client.jobs(QUEUE).run_now().await.unwrap(), 1000);
    assert_eq!(client.jobs(QUEUE).replay().await.unwrap(), 1000);
    counts_become(&client, QUEUE, GROUP, [0, 0, 1000, 1000]).await;
    assert_eq!(seen.len(), 4000);
}
