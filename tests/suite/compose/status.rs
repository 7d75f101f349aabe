//! What a handle says of its job.

use std::time::{Duration, SystemTime};

use rillwork::{Context, DeadReason, ErrorKind, JobHandle, JobState, Limits};
use testbed::{DEADLINE, eventually};

use super::fixtures::{
    Act, Actor, CHORES, Chore, Double, HOUR, SOON, assert_fails, becomes, state,
};
use crate::support::{GROUP, Running, Task, counts_become, drain, server_and_client, worker};

#[track_caller]
fn assert_due_in_an_hour(due: Option<SystemTime>) {
    let left = due.unwrap().duration_since(SystemTime::now()).unwrap();
    assert!(left.abs_diff(HOUR) < DEADLINE, "{left:?}");
}

#[tokio::test]
async fn a_job_is_delayed_then_waiting_then_running_then_done() {
    let (_server, client) = server_and_client().await;
    let job = client.enqueue(Chore(1, Act::SucceedWhenCancelled)).delay(HOUR).await.unwrap();
    let status = job.status().await.unwrap();
    assert_eq!((status.state(), status.worker()), (JobState::Delayed, None));
    assert_due_in_an_hour(status.due_at());

    assert!(client.delayed(CHORES).run_now(job.id()).await.unwrap());
    assert_eq!(state(&job).await, JobState::Waiting);

    let actor = Actor::new();
    let running = Running::start(actor.worker(&client).name("north")).await;
    actor.starts.reaches(1).await;
    let status = job.status().await.unwrap();
    assert_eq!(status.state(), JobState::Running);
    assert!(status.worker().unwrap().starts_with("north-"), "{status:?}");

    running.stop().await;
    assert_eq!(state(&job).await, JobState::Done);
}

#[tokio::test]
async fn a_retrying_job_tells_when_and_why() {
    let (_server, client) = server_and_client().await;
    let job = client.enqueue(Chore(1, Act::FailOnce(HOUR))).await.unwrap();
    drain(Actor::new().worker(&client)).await;

    let status = job.status().await.unwrap();
    assert_eq!(status.state(), JobState::Retrying);
    assert_due_in_an_hour(status.due_at());
    let [failure] = &status.history()[..] else { panic!("{status:?}") };
    assert_eq!((failure.attempt(), failure.error()), (1, "busy"));

    assert!(client.retries(CHORES, GROUP).run_now(job.id()).await.unwrap());
    let status = job.status().await.unwrap();
    assert_eq!((status.state(), status.history().len()), (JobState::Waiting, 1));
}

#[tokio::test]
async fn a_dead_job_tells_why_until_it_is_replayed() {
    let (_server, client) = server_and_client().await;
    let plain = client.enqueue(Chore(1, Act::Reject)).await.unwrap();
    let tracked = client.enqueue(Chore(2, Act::Reject)).track().await.unwrap();
    drain(Actor::new().worker(&client)).await;

    for job in [plain, tracked] {
        let status = job.status().await.unwrap();
        assert_eq!(status.state(), JobState::Dead);
        assert_eq!(status.dead_reason(), Some(DeadReason::Permanent));
        assert_eq!((status.error(), status.history().len()), (Some("no such customer"), 1));
        assert!(client.dead_letters(CHORES, GROUP).replay(job.id()).await.unwrap());
        assert_eq!(state(&job).await, JobState::Waiting);
    }
}

#[tokio::test]
async fn a_parked_job_is_waiting() {
    let (_server, client) = server_and_client().await;
    let job = |number| client.enqueue(Chore(number, Act::SucceedWhenCancelled)).key("tenant");
    let (first, parked) = (job(1).await.unwrap(), job(2).await.unwrap());
    let limits = Limits::new().per_key_concurrency(1);
    let _running = Running::start(Actor::new().worker(&client).limits(CHORES, limits)).await;
    counts_become(&client, CHORES, GROUP, [1, 1, 0, 0]).await;
    assert_eq!([state(&first).await, state(&parked).await], [JobState::Running, JobState::Waiting]);

    first.cancel().await.unwrap();

    becomes(&parked, JobState::Running).await;
}

#[tokio::test]
async fn a_tracked_job_is_unknown_once_its_record_has_gone() {
    let (_server, client) = server_and_client().await;
    let brief = client.enqueue(Double(1, Act::Succeed)).track_for(SOON).await.unwrap();
    let lasting = client.enqueue(Double(2, Act::Succeed)).await.unwrap();
    drain(Actor::new().worker(&client)).await;

    becomes(&brief, JobState::Unknown).await;
    assert_eq!(state(&lasting).await, JobState::Done);
}

#[tokio::test]
async fn the_status_is_the_primary_groups_unless_another_is_named() {
    let (_server, client) = server_and_client().await;
    for group in [GROUP, "audit"] {
        client.create_group(CHORES, group).await.unwrap();
    }
    let job = client.enqueue(Chore(1, Act::Reject)).await.unwrap();

    drain(Actor::new().in_group("audit", &client)).await;

    assert_eq!(state(&job).await, JobState::Waiting);
    assert_eq!(state(&job.in_group("audit")).await, JobState::Dead);
    assert_fails(job.in_group("adit").status().await, ErrorKind::UnknownGroup, "audit");
}

#[tokio::test]
async fn every_job_of_a_long_backlog_is_found_in_a_few_commands() {
    let (server, client) = server_and_client().await;
    let due = SystemTime::now() + Duration::from_millis(200);
    let delayed = (0..3000).map(|number| rillwork::NewJob::new(Task(number)).at(due));
    let mut jobs: Vec<JobHandle> = client.enqueue_all(delayed).await.unwrap();
    jobs.extend(client.enqueue_all((0..3000).map(Task)).await.unwrap());
    // It takes no job, and still moves those that are due.
    let consumer = worker(&client).pull::<Task>().await.unwrap();
    let promoted = async || server.query::<usize>(&["XLEN", "rill:{task}:stream"]) == 6000;
    eventually("the delayed jobs are on the stream", promoted).await;
    consumer.close().await.unwrap();

    for job in jobs.iter().step_by(97) {
        server.reset_stats();
        assert_eq!(state(job).await, JobState::Waiting);
        assert!(server.calls("xrange") <= 4, "{:?}", server.command_calls());
    }
}

#[tokio::test]
async fn progress_is_the_last_value_given_and_outlasts_a_tracked_job() {
    let (_server, client) = server_and_client().await;
    let plain = client.enqueue(Task(1)).await.unwrap();
    let tracked = client.enqueue(Task(2)).track().await.unwrap();
    assert_eq!(plain.status().await.unwrap().progress::<u32>().unwrap(), None);
    let report = async |_: Task, ctx: Context| {
        ctx.progress((1, "reading")).await?;
        ctx.progress((2, "writing")).await?;
        assert_fails(
            ctx.progress("x".repeat(70_000)).await,
            ErrorKind::PayloadTooLarge,
            "progress",
        );
        ctx.cancelled().await;
        Ok(())
    };
    let progress = async |job: &JobHandle| job.status().await.unwrap().progress().unwrap();
    let writing = Some((2_u32, "writing".to_owned()));

    let running = Running::start(worker(&client).register(report)).await;
    for job in [&plain, &tracked] {
        eventually("the progress shows", async || progress(job).await == writing).await;
    }
    let status = plain.status().await.unwrap();
    assert_fails(status.progress::<bool>(), ErrorKind::Decode, "another type");

    running.stop().await;
    assert_eq!([state(&plain).await, state(&tracked).await], [JobState::Done; 2]);
    assert_eq!([progress(&plain).await, progress(&tracked).await], [None, writing]);
}
