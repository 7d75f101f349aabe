//! A job can be cancelled in any state.

use std::{future::pending, time::Duration};

use futures_util::future::join_all;
use rillwork::{
    Cancellation::{Asked, Cancelled, TooLate},
    Client, Context, JobError, JobHandle, JobResult, JobState, Limits, NewJob, Priority,
};
use testbed::{DEADLINE, Fault, Server, eventually};

use super::fixtures::{
    Act, Actor, CHORES, Chore, HOUR, SHORT_LEASE, becomes, cut_off, keys_with, proxied, state,
};
use crate::support::{
    GROUP, Logs, Running, Seen, Task, counts, counts_become, drain, server_and_client, worker,
};

async fn enqueue(client: &Client, numbers: std::ops::Range<u32>) -> Vec<JobHandle> {
    client.enqueue_all(numbers.map(|number| Chore(number, Act::Succeed))).await.unwrap()
}

async fn stops(job: &JobHandle) {
    for _ in 0..2 {
        assert_eq!(job.cancel().await.unwrap(), Cancelled);
        assert_eq!(state(job).await, JobState::Cancelled);
    }
}

async fn leaves_no_marks(server: &Server) {
    let marks =
        || [":gate", ":cancelled", ":stopping"].map(|part| keys_with(server, part)).concat();
    eventually("the marks of cancellation are gone", async || marks().is_empty()).await;
}

#[tokio::test]
async fn a_job_cancelled_before_any_group_exists_runs_in_none() {
    let (_server, client) = server_and_client().await;
    let jobs = enqueue(&client, 0..3).await;

    stops(&jobs[1]).await;

    for group in [GROUP, "audit"] {
        client.create_group(CHORES, group).await.unwrap();
    }
    for group in [GROUP, "audit"] {
        assert_eq!(counts(&client, CHORES, group).await, [2, 0, 0, 0]);
        let actor = Actor::new();
        drain(actor.in_group(group, &client)).await;
        assert_eq!(actor.starts.sorted(), [0, 2]);
        assert_eq!(state(&jobs[1].in_group(group)).await, JobState::Cancelled);
    }
}

#[tokio::test]
async fn a_delayed_job_is_removed_and_frees_its_unique_key() {
    let (_server, client) = server_and_client().await;
    client.create_group(CHORES, GROUP).await.unwrap();
    let enqueue = || client.enqueue(Chore(1, Act::Succeed)).unique("report").delay(HOUR);
    let job = enqueue().await.unwrap();

    stops(&job).await;

    assert_eq!(counts(&client, CHORES, GROUP).await, [0; 4]);
    let next = enqueue().await.unwrap();
    assert!(!next.is_duplicate());
    assert!(client.delayed(CHORES).cancel(next.id()).await.unwrap());
    assert_eq!(state(&next).await, JobState::Cancelled);
}

#[tokio::test]
async fn jobs_cancelled_in_a_backlog_never_run_and_plain_reading_comes_back() {
    let (server, client) = server_and_client().await;
    let (actor, (proxy, watched)) = (Actor::new(), proxied(&server).await);
    client.create_group(CHORES, GROUP).await.unwrap();
    let jobs = enqueue(&client, 0..1500).await;
    let outcomes = join_all(jobs.iter().step_by(3).map(JobHandle::cancel)).await;
    assert!(outcomes.into_iter().all(|outcome| outcome.unwrap() == Cancelled));
    stops(&jobs[1499]).await;
    let stats = client.stats(CHORES, GROUP).await.unwrap();
    assert_eq!((stats.waiting(), stats.waiting_is_exact()), (999, true));

    let running = Running::start(actor.worker(&watched)).await;
    counts_become(&client, CHORES, GROUP, [0; 4]).await;
    leaves_no_marks(&server).await;
    assert_eq!(
        actor.starts.sorted(),
        (0..1499).filter(|number| number % 3 > 0).collect::<Vec<_>>()
    );

    let read = proxy
        .fail_on(Fault::Hold, |request| request.is("XREADGROUP") && request.contains("{chore}"));
    enqueue(&client, 0..1).await;
    eventually("the worker reads without a script", async || read.fired()).await;
    read.release();
    actor.starts.reaches(1000).await;
    running.stop().await;
}

#[tokio::test]
async fn a_worker_that_is_already_busy_skips_what_is_cancelled_behind_its_job() {
    let (server, client) = server_and_client().await;
    let actor = Actor::new();
    let running = Running::start(actor.worker(&client).concurrency(1)).await;
    let first = client.enqueue(Chore(0, Act::SucceedWhenCancelled)).await.unwrap();
    actor.starts.reaches(1).await;
    let jobs = enqueue(&client, 1..2001).await;
    stops(&jobs[1998]).await;

    assert_eq!(first.cancel().await.unwrap(), Asked);

    counts_become(&client, CHORES, GROUP, [0; 4]).await;
    assert_eq!(
        actor.starts.sorted(),
        (0..2001).filter(|&number| number != 1999).collect::<Vec<_>>()
    );
    leaves_no_marks(&server).await;
    running.stop().await;
}

#[tokio::test]
async fn a_job_that_a_busy_worker_has_fetched_ends_though_no_slot_comes_free() {
    let (_server, client) = server_and_client().await;
    let actor = Actor::new();
    // Quick jobs make a worker fetch ahead.
    enqueue(&client, 0..500).await;
    client.enqueue(Chore(500, Act::FailWhenCancelled)).await.unwrap();
    let behind = enqueue(&client, 501..502).await;
    let _running = Running::start(actor.worker(&client).concurrency(1)).await;
    actor.starts.reaches(501).await;

    assert_ne!(behind[0].cancel().await.unwrap(), TooLate);

    becomes(&behind[0], JobState::Cancelled).await;
    assert_eq!(actor.starts.len(), 501);
}

#[tokio::test]
async fn a_job_that_was_delayed_is_cancelled_once_it_is_ready() {
    let (_server, client) = server_and_client().await;
    client.create_group(CHORES, GROUP).await.unwrap();
    let job = client.enqueue(Chore(0, Act::Succeed)).delay(HOUR).await.unwrap();
    assert!(client.delayed(CHORES).run_now(job.id()).await.unwrap());
    enqueue(&client, 1..2).await;

    stops(&job).await;

    let actor = Actor::new();
    drain(actor.worker(&client)).await;
    assert_eq!(actor.starts.in_order(), [1]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn thousands_of_handlers_are_told_without_waiting_a_heartbeat_for_each_few() {
    let ((server, client), started, told) = (server_and_client().await, Seen::new(), Seen::new());
    let jobs = client.enqueue_all((0..4000).map(Task)).await.unwrap();
    let (starts, tells) = (started.clone(), told.clone());
    // It never winds down, so those that have been told stay among the cancelled.
    let linger = move |Task(n), ctx: Context| {
        starts.add(n);
        let tells = tells.clone();
        async move {
            ctx.cancelled().await;
            tells.add(n);
            pending::<JobResult>().await
        }
    };
    let worker = worker(&client).concurrency(4000).shutdown_timeout(Duration::ZERO);
    let _running = Running::start(worker.register(linger)).await;
    started.reaches(4000).await;
    server.run(&["ACL", "SETUSER", "default", "-spublish"]);

    // All at once could outlast the client's timeout on a busy machine.
    for some in jobs.chunks(100) {
        let outcomes = join_all(some.iter().map(JobHandle::cancel)).await;
        assert!(outcomes.into_iter().all(|outcome| outcome.unwrap() == Asked));
    }

    // Only a heartbeat asks how many workers there are.
    let before = server.calls("hlen");
    told.reaches(4000).await;
    assert!(server.calls("hlen") - before <= 3, "{} heartbeats", server.calls("hlen") - before);
}

#[tokio::test]
async fn a_cancelled_job_is_not_logged_as_retried_or_dead() {
    let ((_server, client), logs) = (server_and_client().await, Logs::capture());
    let consumer = worker(&client).pull::<Task>().await.unwrap();
    for error in [JobError::from("busy"), JobError::permanent("hopeless")] {
        let job = client.enqueue(Task(1)).await.unwrap();
        let pulled = consumer.next(DEADLINE).await.unwrap().unwrap();
        assert_eq!(job.cancel().await.unwrap(), Asked);
        pulled.nack(error).await.unwrap();
        assert_eq!(state(&job).await, JobState::Cancelled);
    }
    consumer.close().await.unwrap();

    let text = logs.text();
    assert_eq!(text.matches("a cancelled job has stopped").count(), 2, "{text}");
    assert!(!text.contains("an attempt failed") && !text.contains("giving up"), "{text}");
}

#[tokio::test]
async fn a_job_of_any_priority_can_be_cancelled() {
    let (_server, client) = server_and_client().await;
    client.create_group(CHORES, GROUP).await.unwrap();
    for (number, priority) in (0..).zip([Priority::High, Priority::Normal, Priority::Low]) {
        let job = |number| client.enqueue(Chore(number, Act::Succeed)).priority(priority);
        stops(&job(10 + number).await.unwrap()).await;
        job(number).await.unwrap();
    }
    assert_eq!(counts(&client, CHORES, GROUP).await, [3, 0, 0, 0]);

    let actor = Actor::new();
    drain(actor.worker(&client)).await;

    assert_eq!(actor.starts.sorted(), [0, 1, 2]);
}

#[tokio::test]
async fn a_key_goes_to_the_next_job_that_is_not_cancelled() {
    let (server, client) = server_and_client().await;
    let acts = [Act::FailOnce(HOUR), Act::Succeed, Act::FailWhenCancelled, Act::Succeed];
    let jobs = (0..).zip(acts).map(|(number, act)| NewJob::new(Chore(number, act)).key("tenant"));
    let (jobs, actor) = (client.enqueue_all(jobs).await.unwrap(), Actor::new());
    let limits = Limits::new().per_key_concurrency(1);
    let _running = Running::start(actor.worker(&client).limits(CHORES, limits)).await;
    counts_become(&client, CHORES, GROUP, [3, 0, 1, 0]).await;

    stops(&jobs[1]).await;
    assert_eq!(counts(&client, CHORES, GROUP).await, [2, 0, 1, 0]);
    stops(&jobs[0]).await;
    actor.starts.reaches(2).await;
    assert_eq!(jobs[2].cancel().await.unwrap(), Asked);

    counts_become(&client, CHORES, GROUP, [0; 4]).await;
    assert_eq!(actor.starts.in_order(), [0, 2, 3]);
    assert_eq!(keys_with(&server, ":turns"), [""; 0]);
}

#[tokio::test]
async fn a_cancelled_job_passes_its_key_on_in_every_group() {
    let (_server, client) = server_and_client().await;
    let (groups, actor) = ([GROUP, "audit"], Actor::new());
    let mut running = Vec::new();
    for group in groups {
        let limits = Limits::new().per_key_concurrency(1);
        running.push(Running::start(actor.in_group(group, &client).limits(CHORES, limits)).await);
    }
    let acts = [Act::FailOnce(HOUR), Act::Succeed];
    let jobs = (0..).zip(acts).map(|(number, act)| NewJob::new(Chore(number, act)).key("tenant"));
    let jobs = client.enqueue_all(jobs).await.unwrap();
    for group in groups {
        counts_become(&client, CHORES, group, [1, 0, 1, 0]).await;
    }

    stops(&jobs[0]).await;

    for group in groups {
        counts_become(&client, CHORES, group, [0; 4]).await;
    }
    assert_eq!(actor.starts.sorted(), [0, 0, 1, 1]);
}

#[tokio::test]
async fn a_running_handler_is_told_and_its_job_is_not_retried() {
    let (server, client) = server_and_client().await;
    let (actor, elsewhere) = (Actor::new(), Client::connect(server.url()).await.unwrap());
    let _running = Running::start(actor.worker(&client)).await;
    let job = client.enqueue(Chore(1, Act::FailWhenCancelled)).await.unwrap();
    let bystander = client.enqueue(Chore(2, Act::FailWhenCancelled)).await.unwrap();
    actor.starts.reaches(2).await;

    assert_eq!(elsewhere.handle::<()>(&job.to_string()).unwrap().cancel().await.unwrap(), Asked);

    becomes(&job, JobState::Cancelled).await;
    stops(&job).await;
    assert_eq!(state(&bystander).await, JobState::Running);
    assert_eq!(counts(&client, CHORES, GROUP).await, [0, 1, 0, 0]);
    assert_eq!(actor.starts.sorted(), [1, 2]);
}

#[tokio::test]
async fn a_handler_is_told_without_hints_and_if_it_succeeds_the_job_is_done() {
    let (server, client) = server_and_client().await;
    server.run(&["ACL", "SETUSER", "default", "-spublish"]);
    let job = client.enqueue(Chore(1, Act::SucceedWhenCancelled)).await.unwrap();
    let actor = Actor::new();
    let _running = Running::start(actor.worker(&client)).await;
    actor.starts.reaches(1).await;

    assert_eq!(job.cancel().await.unwrap(), Asked);

    becomes(&job, JobState::Done).await;
    assert_eq!(job.cancel().await.unwrap(), TooLate);
    leaves_no_marks(&server).await;
}

#[tokio::test]
async fn a_cancelled_job_whose_worker_has_died_does_not_run_again() {
    let (server, client) = server_and_client().await;
    let (actor, (proxy, doomed)) = (Actor::new(), proxied(&server).await);
    let job = client.enqueue(Chore(1, Act::FailWhenCancelled)).await.unwrap();
    let _dead = Running::start(actor.worker(&doomed).lease(SHORT_LEASE)).await;
    actor.starts.reaches(1).await;
    cut_off(&proxy);

    assert_eq!([job.cancel().await.unwrap(), job.cancel().await.unwrap()], [Asked; 2]);
    drain(actor.worker(&client).lease(SHORT_LEASE)).await;

    assert_eq!(state(&job).await, JobState::Cancelled);
    assert_eq!(actor.starts.in_order(), [1]);
}

#[tokio::test]
async fn a_retry_is_cancelled_whether_or_not_it_is_due() {
    let (_server, client) = server_and_client().await;
    let jobs = client.enqueue_all((0..3).map(|n| Chore(n, Act::FailOnce(HOUR)))).await.unwrap();
    drain(Actor::new().worker(&client)).await;
    for job in &jobs[1..] {
        assert!(client.retries(CHORES, GROUP).run_now(job.id()).await.unwrap());
    }

    stops(&jobs[0]).await;
    stops(&jobs[1]).await;

    assert_eq!(counts(&client, CHORES, GROUP).await, [1, 0, 0, 0]);
    let actor = Actor::new();
    drain(actor.worker(&client)).await;
    assert_eq!(actor.starts.in_order(), [2]);
}

#[tokio::test]
async fn a_job_that_has_ended_stays_as_it_is() {
    let (_server, client) = server_and_client().await;
    let done = client.enqueue(Chore(1, Act::Succeed)).await.unwrap();
    let dead = client.enqueue(Chore(2, Act::Reject)).await.unwrap();
    drain(Actor::new().worker(&client)).await;

    for (job, ending) in [(done, JobState::Done), (dead, JobState::Dead)] {
        assert_eq!((job.cancel().await.unwrap(), state(&job).await), (TooLate, ending));
    }
    assert_eq!(counts(&client, CHORES, GROUP).await, [0, 0, 0, 1]);
}

#[tokio::test]
async fn each_group_that_has_not_finished_a_job_is_stopped() {
    let (_server, client) = server_and_client().await;
    for group in [GROUP, "finished", "behind"] {
        client.create_group(CHORES, group).await.unwrap();
    }
    let job = client.enqueue(Chore(1, Act::FailWhenCancelled)).await.unwrap();
    let succeed = async |_: Chore, _: rillwork::Context| Ok(());
    drain(rillwork::Worker::new("finished").client(client.clone()).register(succeed)).await;
    let actor = Actor::new();
    let _running = Running::start(actor.worker(&client)).await;
    actor.starts.reaches(1).await;
    enqueue(&client, 2..3).await;

    assert_eq!(job.cancel().await.unwrap(), Asked);

    becomes(&job, JobState::Cancelled).await;
    assert_eq!(state(&job.in_group("finished")).await, JobState::Done);
    assert_eq!(state(&job.in_group("behind")).await, JobState::Cancelled);
    for group in ["finished", "behind"] {
        assert_eq!(counts(&client, CHORES, group).await, [1, 0, 0, 0]);
    }
    let behind = Actor::new();
    drain(behind.in_group("behind", &client)).await;
    assert_eq!(behind.starts.in_order(), [2]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn in_a_race_with_workers_a_job_that_is_said_to_be_stopped_never_runs() {
    let (_server, client) = server_and_client().await;
    let actor = Actor::new();
    let _first = Running::start(actor.worker(&client).concurrency(2)).await;
    let _second = Running::start(actor.worker(&client).concurrency(2)).await;
    let mut outcomes = Vec::new();
    for round in 0..30 {
        let jobs = enqueue(&client, 40 * round..40 * (round + 1)).await;
        outcomes.extend(join_all(jobs.iter().map(JobHandle::cancel)).await);
    }
    counts_become(&client, CHORES, GROUP, [0; 4]).await;

    let starts = actor.starts.sorted();
    for (number, outcome) in (0..).zip(outcomes) {
        let runs = starts.iter().filter(|&&started| started == number).count();
        let outcome = outcome.unwrap();
        let is_right = matches!((outcome, runs), (Cancelled, 0) | (Asked, 0 | 1) | (TooLate, 1));
        assert!(is_right, "job {number} ran {runs} times after {outcome:?}");
    }
}
