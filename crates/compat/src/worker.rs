//! A worker whose handlers do what each [job's name](crate::jobs) says.

use std::time::Duration;

use rillwork::{Client, Context, Health, JobError, JobResult, Worker};
use tokio::time::sleep;

use crate::jobs::{GROUP, Keyed, MOMENT, Name, Plain, Sequel, Task};
use crate::{Gates, Outcome, note};

/// Long enough that a busy machine does not pass for a dead worker.
const LEASE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(20);
/// How long a job works: long enough that two jobs of one key would be seen to overlap.
const WORK: Duration = Duration::from_millis(2);

pub(crate) async fn run(client: Client, gates: Gates) -> Outcome {
    let worker = Worker::new(GROUP)
        .client(client)
        .name("driver")
        .concurrency(64)
        .lease(LEASE)
        .shutdown_timeout(LEASE)
        .register(move |Plain(name), ctx| async move { act(Name(&name), &ctx, gates).await })
        .register(move |Keyed(name), ctx| async move { act(Name(&name), &ctx, gates).await })
        .register(move |Sequel(name), ctx| async move { act(Name(&name), &ctx, gates).await })
        .register(move |Task(name), ctx| async move {
            act(Name(&name), &ctx, gates).await?;
            Ok(name)
        });
    tokio::spawn(note_changes(worker.health()));
    Ok(worker.run().await?)
}

async fn note_changes(health: Health) {
    loop {
        while !health.is_ready() {
            sleep(POLL).await;
        }
        note("ready", "", "");
        while health.is_ready() {
            sleep(POLL).await;
        }
        note("unready", "", "");
    }
}

async fn act(name: Name<'_>, ctx: &Context, gates: Gates) -> JobResult {
    note("started", name.0, "");
    if let Some(damage) = damage(name, ctx) {
        note("damaged", name.0, damage);
    }
    if name.has("lead") {
        // The follow-up is staged first, so that runs which fail or are killed have staged it too.
        ctx.follow_up(name.follow_up()).await?;
    }
    while name.value("held").is_some_and(|gate| !gates.is_open(gate)) {
        if ctx.is_cancelled() {
            return Err("it was told to stop".into());
        }
        sleep(POLL).await;
    }
    if name.has("broken") || name.value("doomed").is_some_and(|gate| !gates.is_open(gate)) {
        return Err(JobError::permanent("it cannot work"));
    }
    if (name.has("flaky") || name.has("stuck")) && ctx.attempt() == 1 {
        return Err("the first attempt fails".into());
    }
    sleep(WORK).await;
    note("done", name.0, "");
    Ok(())
}

/// Names the first thing about the job that has not arrived as its producer sent it, if there is one.
fn damage(name: Name<'_>, ctx: &Context) -> Option<&'static str> {
    let count = |setting| name.value(setting)?.parse().ok();
    let batch = ctx.batch_outcome().map(|batch| (batch.total(), batch.failed()));
    // Allows 2 ms, since the times of an enqueue and of its delay are both cut to whole milliseconds.
    let age = ctx.enqueued_at().elapsed().unwrap_or_default() + Duration::from_millis(2);
    let checks = [
        ("its priority", ctx.priority() == name.priority()),
        ("its key", ctx.key() == name.value("key")),
        ("its batch's outcome", batch == count("total").zip(count("failed"))),
        ("its delay", !name.has("soon") || age >= MOMENT),
    ];
    checks.into_iter().find_map(|(what, is_intact)| (!is_intact).then_some(what))
}
