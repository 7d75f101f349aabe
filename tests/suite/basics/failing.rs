//! Failed attempts, and the waits between them.

use std::{
    collections::BTreeSet,
    error::Error,
    fmt, future,
    time::{Duration, SystemTime},
};

use rillwork::{Backoff, Client, Context, DeadReason, FailedAttempt, Job, JobResult, NewJob};
use serde::{Deserialize, Serialize};

use super::fixtures::{
    HOUR, assert_says, assert_since, enqueue_tasks, instant, letters, ms, number, only_letter,
    reject,
};
use crate::support::{
    GROUP, QUEUE, Running, Seen, Task, counts, counts_become, drain, server_and_client, worker,
};

#[derive(Serialize, Deserialize, Job)]
#[job(max_retries = 1, backoff = "0s", timeout = "50ms")]
struct Hasty;

#[derive(Serialize, Deserialize, Job)]
#[job(backoff = "1h")]
struct Patient;

#[derive(Serialize, Deserialize, Job)]
#[job(backoff = Backoff::custom(|attempt| HOUR * attempt * attempt))]
struct Squared;

#[derive(Debug)]
struct Layer(&'static str, Option<Box<Layer>>);

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl Error for Layer {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.1.as_deref()?)
    }
}

async fn fail<J>(_: J, ctx: Context) -> JobResult {
    Err(format!("attempt {} failed", ctx.attempt()).into())
}

/// Fails the queue's jobs once more, with a new worker, and gives their waits in whole minutes.
async fn next_waits<J: Job<Output = ()>>(client: &Client) -> BTreeSet<u64> {
    let retries = client.retries(J::KIND, GROUP);
    for job in retries.list().await.unwrap() {
        assert!(retries.run_now(job.id()).await.unwrap());
    }
    drain(worker(client).register(fail::<J>)).await;
    let waits = retries.list().await.unwrap().into_iter().map(|job| {
        let failed_at = job.history().last().unwrap().failed_at();
        (job.due_at().duration_since(failed_at).unwrap().as_secs() + 1) / 60
    });
    waits.collect()
}

#[tokio::test]
async fn two_retries_make_three_attempts_and_each_is_recorded() {
    let (_server, client) = server_and_client().await;
    let (start, id) = (SystemTime::now(), client.enqueue(Task(7)).await.unwrap().id());

    let handler = instant(|_: Task, _| {
        let cause = Layer("no route", Some(Box::new(Layer("cable cut", None))));
        Err(Layer("cannot send", Some(Box::new(cause))).into())
    });
    drain(worker(&client).name("mailer").register(handler)).await;

    let letter = only_letter(&client, QUEUE).await;
    assert_eq!((letter.id(), letter.payload()), (id, &[7][..]));
    assert_eq!((letter.reason(), letter.error()), (DeadReason::Exhausted, "cannot send"));
    assert_since(letter.died_at(), start);
    let history = letter.history();
    assert_eq!(history.iter().map(FailedAttempt::attempt).collect::<Vec<_>>(), [1, 2, 3]);
    for attempt in history {
        assert_eq!(attempt.error(), "cannot send");
        assert_eq!(attempt.causes(), ["no route", "cable cut"]);
        assert!(attempt.worker().starts_with("mailer-"));
        assert_since(attempt.failed_at(), start);
    }
}

#[tokio::test]
async fn attempts_are_counted_across_restarts() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Patient).max_retries(2).await.unwrap();

    assert_eq!(next_waits::<Patient>(&client).await.len(), 1);
    assert_eq!(next_waits::<Patient>(&client).await.len(), 1);
    assert_eq!(next_waits::<Patient>(&client).await.len(), 0);

    let letter = only_letter(&client, "Patient").await;
    assert_eq!(letter.error(), "attempt 3 failed");
    assert_eq!(
        letter.history().iter().map(FailedAttempt::worker).collect::<BTreeSet<_>>().len(),
        3
    );
}

#[tokio::test]
async fn a_permanent_error_is_not_retried() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();
    drain(worker(&client).register(reject)).await;

    let letter = only_letter(&client, QUEUE).await;
    assert_eq!((letter.reason(), letter.failures()), (DeadReason::Permanent, 1));
}

#[tokio::test]
async fn a_panic_fails_only_its_attempt_and_its_message_is_kept() {
    let (_server, client) = server_and_client().await;
    enqueue_tasks(&client, 0..10).await;

    let handler = async |task: Task, _: Context| {
        assert!(task.0 != 3, "before an await");
        tokio::task::yield_now().await;
        assert!(task.0 != 4, "after an await, in task {}", task.0);
        Ok(())
    };
    drain(worker(&client).concurrency(1).register(handler)).await;

    let mut letters = letters(&client, QUEUE).await;
    letters.sort_by_key(|letter| number(letter));
    assert_says(letters[0].error(), "panicked: before an await");
    assert_says(letters[1].error(), "panicked: after an await, in task 4");
    assert_eq!((letters[0].failures(), letters[1].failures()), (3, 3));
    assert_eq!(counts(&client, QUEUE, GROUP).await, [0, 0, 0, 2]);
}

#[tokio::test]
async fn a_timeout_fails_the_attempt_and_cancels_its_context() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Hasty).await.unwrap();

    let cancelled = Seen::new();
    let log = cancelled.clone();
    let hang = move |_: Hasty, ctx: Context| {
        let log = log.clone();
        tokio::spawn(async move {
            ctx.cancelled().await;
            log.add(ctx.attempt());
        });
        future::pending()
    };
    drain(worker(&client).register(hang)).await;

    let letter = only_letter(&client, "Hasty").await;
    assert_eq!((letter.error(), letter.failures()), ("the attempt timed out after 50ms", 2));
    cancelled.reaches(2).await;
    assert_eq!(cancelled.sorted(), [1, 2]);
}

#[tokio::test]
async fn options_on_the_call_override_the_job_types() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Hasty).timeout(ms(5)).max_retries(3).await.unwrap();
    drain(worker(&client).register(|_: Hasty, _: Context| future::pending())).await;

    let letter = only_letter(&client, "Hasty").await;
    assert_eq!((letter.error(), letter.failures()), ("the attempt timed out after 5ms", 4));
}

#[test]
fn the_default_timeout_is_half_an_hour() {
    let half_an_hour = Task::OPTIONS.timeout(Duration::from_secs(30 * 60));
    assert_eq!(format!("{:?}", Task::OPTIONS), format!("{half_an_hour:?}"));
}

#[tokio::test]
async fn exponential_waits_double_with_jitter_up_to_their_cap() {
    let (_server, client) = server_and_client().await;
    let backoff = Backoff::exponential(HOUR).cap(HOUR * 4);
    client.enqueue_all((0..30).map(|_| NewJob::new(Patient).backoff(backoff))).await.unwrap();

    for minutes in [60..=75, 120..=150, 192..=240, 192..=240] {
        let waits = next_waits::<Patient>(&client).await;
        assert!(waits.len() > 3 && waits.iter().all(|wait| minutes.contains(wait)), "{waits:?}");
    }
}

#[tokio::test]
async fn fixed_and_custom_waits_are_exact() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Patient).backoff(Backoff::fixed(HOUR * 3)).await.unwrap();
    client.enqueue(Squared).await.unwrap();

    for squared in [60, 240, 540] {
        assert_eq!(next_waits::<Patient>(&client).await, [180].into());
        assert_eq!(next_waits::<Squared>(&client).await, [squared].into());
    }
}

#[tokio::test]
async fn a_zero_backoff_skips_the_sorted_set() {
    let (server, client) = server_and_client().await;
    client.enqueue(Task(0)).await.unwrap();
    drain(worker(&client).register(fail::<Task>)).await;

    assert_eq!((only_letter(&client, QUEUE).await.failures(), server.calls("zrem")), (3, 0));
}

#[tokio::test]
async fn a_waiting_retry_holds_no_slot() {
    let (server, client) = server_and_client().await;
    client.enqueue(Patient).await.unwrap();
    let seen = Seen::new();
    let worker = worker(&client).concurrency(1).register(fail::<Patient>).register(seen.clone());
    let _running = Running::start(worker).await;
    counts_become(&client, "Patient", GROUP, [0, 0, 1, 0]).await;
    assert_eq!(server.query::<u32>(&["ZCARD", "rill:{Patient}:group:workers:retry"]), 1);

    client.enqueue(Task(0)).await.unwrap();
    seen.reaches(1).await;
}

#[tokio::test]
async fn a_long_history_of_long_errors_is_bounded() {
    let (_server, client) = server_and_client().await;
    client.enqueue(Task(0)).max_retries(39).await.unwrap();
    drain(worker(&client).register(instant(|_: Task, _| Err("é".repeat(50_000).into())))).await;

    let letter = only_letter(&client, QUEUE).await;
    let attempts: Vec<_> = letter.history().iter().map(FailedAttempt::attempt).collect();
    assert_eq!(attempts, [1].into_iter().chain(17..=40).collect::<Vec<_>>());
    assert!(letter.history().iter().all(|attempt| attempt.error().len() <= 1024));
    assert!(letter.error().len() <= 1024 && letter.error().ends_with("é…"));
}
