//! What the user's code learns of failures: `on_dead`, and middleware.

use std::{io, time::Duration};

use rillwork::{
    Context, DeadReason, Job, JobError, JobErrorKind, JobResult, JobState, Limits, NewJob, Next,
};
use serde::{Deserialize, Serialize};

use super::fixtures::*;
use crate::support::{GROUP, Running, Seen, counts_become, drain, server_and_client, worker};

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "doomed", max_retries = 0, timeout = "200ms")]
enum Doomed {
    Error,
    Permanent,
    Panic,
    Hang,
    Snooze,
    Succeed,
    Compensated,
}

async fn doomed(job: Doomed, ctx: Context) -> JobResult {
    match job {
        Doomed::Error => Err(JobError::retry_after(SOON, io::Error::other("disk"))),
        Doomed::Permanent => Err(JobError::permanent("never")),
        Doomed::Panic => panic!("a bug"),
        Doomed::Hang => std::future::pending().await,
        Doomed::Snooze => Err(JobError::snooze(HOUR)),
        Doomed::Succeed => Ok(()),
        Doomed::Compensated => ctx.on_abort("undo", Undo(0)).await.and(Err("late".into())),
    }
}

#[tokio::test]
async fn on_dead_is_told_of_every_kind_of_death_once_redis_has_the_letter() {
    // Under a limit, expired jobs are found by the admission script.
    for limits in [Limits::new(), Limits::new().concurrency(1)] {
        let (server, client) = server_and_client().await;
        client.create_group("doomed", GROUP).await.unwrap();
        let suspect = client.enqueue(Doomed::Succeed).await.unwrap().entry_id().unwrap();
        let (stream, state) =
            ("rill:{doomed}:stream", format!("rill:{{doomed}}:group:{GROUP}:state"));
        server.run(&["XREADGROUP", "GROUP", GROUP, "gone", "STREAMS", stream, ">"]);
        server.run(&["XCLAIM", stream, GROUP, "gone", "0", &suspect, "RETRYCOUNT", "5"]);
        server.run(&["HSET", &state, "alone:gone", &format!("2 {suspect}")]);
        let jobs = [
            Doomed::Error,
            Doomed::Permanent,
            Doomed::Panic,
            Doomed::Hang,
            Doomed::Succeed,
            Doomed::Compensated,
        ];
        client.enqueue_all(jobs).await.unwrap();
        client
            .enqueue(Doomed::Succeed)
            .expires_at(std::time::SystemTime::UNIX_EPOCH)
            .await
            .unwrap();
        client.enqueue_all([NewJob::json("doomed", "doomed", "[1]").unwrap()]).await.unwrap();
        server.run(&["XADD", stream, "*", "no", "job"]);

        let (told, dead) = (Seen::new(), client.dead_letters("doomed", GROUP));
        let tell = told.clone();
        let worker = worker(&client).register(doomed).lease(SHORT_LEASE).limits("doomed", limits);
        let running =
            Running::start(worker.on_dead(async |_| panic!("a bad hook")).on_dead(move |letter| {
                let (tell, dead) = (tell.clone(), dead.clone());
                async move {
                    let stored = dead.get(letter.id()).await.unwrap().unwrap();
                    assert_eq!(
                        (stored.error(), stored.is_compensated()),
                        (letter.error(), letter.is_compensated())
                    );
                    assert_eq!(stored.handle().to_string(), letter.handle().to_string());
                    tell.add((
                        letter.reason().as_str(),
                        letter.error().chars().take(14).collect::<String>(),
                    ));
                }
            }))
            .await;
        told.reaches(9).await;
        running.stop().await;
        let told: Vec<_> =
            told.sorted().into_iter().map(|(reason, error)| format!("{reason}: {error}")).collect();
        assert_eq!(told[..2], ["crashed: the job's work", "exhausted: disk"]);
        assert_eq!(
            told[2..5],
            ["exhausted: late", "exhausted: the attempt ti", "exhausted: the handler pa"]
        );
        let reasons: Vec<_> =
            told[5..].iter().map(|line| line.split(':').next().unwrap()).collect();
        assert_eq!(reasons, ["expired", "malformed", "permanent", "undecodable"]);
    }
}

#[tokio::test]
async fn a_drain_waits_for_on_dead_and_a_cancelled_job_is_no_death() {
    let (_server, client) = server_and_client().await;
    let told = Seen::new();
    client.enqueue(Doomed::Permanent).await.unwrap();
    client.enqueue(Doomed::Succeed).await.unwrap();
    let cancelling = async |job: Doomed, ctx: Context| {
        if matches!(job, Doomed::Succeed) {
            ctx.handle().cancel().await?;
        }
        Err(JobError::permanent("no"))
    };
    let tell = told.clone();
    drain(worker(&client).register(cancelling).on_dead(move |letter| {
        let tell = tell.clone();
        async move {
            tokio::time::sleep(6 * SOON).await;
            tell.add(format!("{:?}", letter.decode::<Doomed>().unwrap()));
        }
    }))
    .await;
    assert_eq!(told.in_order(), ["Permanent"]);
}

#[tokio::test]
async fn middleware_sees_each_kind_of_error_and_can_do_work_after_a_timeout() {
    let (_server, client) = server_and_client().await;
    let seen = Seen::new();
    let saw = seen.clone();
    let watching = move |ctx: Context, next: Next| {
        let saw = saw.clone();
        async move {
            let outcome = next.run().await;
            tokio::time::sleep(Duration::from_millis(5)).await;
            let error = outcome.as_ref().unwrap_err();
            let cause = error.downcast_ref::<io::Error>().map(ToString::to_string);
            saw.add(format!(
                "{:?} {:?} {cause:?} {}",
                error.kind(),
                error.delay(),
                ctx.is_last_attempt()
            ));
            // An error of its own making is a failure too, though the attempt has been told to stop.
            outcome.map_err(|error| {
                if error.kind() == JobErrorKind::TimedOut { "too slow".into() } else { error }
            })
        }
    };
    let hang = client.enqueue(Doomed::Hang).await.unwrap();
    client.enqueue_all([Doomed::Error, Doomed::Permanent, Doomed::Panic]).await.unwrap();
    client.enqueue(Doomed::Snooze).max_retries(1).await.unwrap();
    client.enqueue_all([NewJob::json("doomed", "doomed", "[1]").unwrap()]).await.unwrap();
    let _running = Running::start(worker(&client).register(doomed).middleware(watching)).await;
    counts_become(&client, "doomed", GROUP, [0, 0, 1, 5]).await;
    let wanted = [
        r#"Failed Some(50ms) Some("disk") true"#,
        "Panicked None None true",
        "Permanent None None true",
        "Snoozed Some(3600s) None false",
        "TimedOut None None true",
        "Undecodable None None true",
    ];
    assert_eq!(seen.sorted(), wanted);
    let status = becomes(&hang, JobState::Dead).await;
    assert_eq!(
        (status.dead_reason(), status.error()),
        (Some(DeadReason::Exhausted), Some("too slow"))
    );
}

#[tokio::test]
async fn middleware_that_hangs_after_a_timeout_is_stopped_too() {
    let (_server, client) = server_and_client().await;
    let job = client.enqueue(Doomed::Hang).await.unwrap();
    let hanging = async |_: Context, next: Next| {
        let _ = next.run().await;
        std::future::pending().await
    };
    drain(worker(&client).register(doomed).middleware(hanging)).await;
    assert_eq!(death(&job).await, "the attempt timed out after 200ms");
}
