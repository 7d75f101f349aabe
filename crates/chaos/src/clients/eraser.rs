//! Tests tags and erasure, on a queue that keeps finished jobs. Each *round* enqueues a few jobs with a tag of its own,
//! searches for them and erases them.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use fastrand::Rng;
use rillwork::{Client, Context, ErrorKind, Job, JobError, JobResult, Worker};
use serde::{Deserialize, Serialize};
use testbed::DEADLINE;
use tokio::{sync::watch, time::sleep};

use crate::{
    ledger::Erasure,
    servers::Servers,
    time::{Span, now},
    workload::{GROUPS, LEASE},
};

const JOBS_PER_ROUND: u32 = 8;
/// The text before the round's number in a job's tag, payload, step, output and error, by which copies are found.
const MARK: &str = "secret#";
const KEPT_FOR: Duration = Duration::from_hours(1);
const RETRY: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "private", groups = ["red", "blue"], tags = ["{secret}"], key = "{turn}")]
#[job(output = String, max_retries = 2, backoff = "20ms")]
struct Private {
    secret: String,
    turn: u32,
}

async fn handle(Private { secret, turn }: Private, ctx: Context) -> JobResult<String> {
    ctx.step("copy", async { Ok::<_, JobError>(secret.clone()) }).await?;
    match turn % 4 {
        0 => return Err(secret.into()),
        1 => sleep(Duration::from_millis(100)).await,
        2 if ctx.group() == GROUPS[0] => ctx.sleep("nap", Duration::from_millis(100)).await?,
        _ => {}
    }
    Ok(secret)
}

/// Goes on until the sender of `stop` is dropped.
pub(crate) async fn erase_in_rounds(
    client: Client,
    mut rng: Rng,
    stop: watch::Receiver<()>,
) -> Result<Vec<Erasure>> {
    let workers = GROUPS.map(|group| {
        let worker = Worker::new(group).client(client.clone()).lease(LEASE).register(handle);
        let (limits, mut stop) = (rillwork::Limits::new().per_key_concurrency(1), stop.clone());
        let worker = if group == GROUPS[0] { worker.limits(Private::KIND, limits) } else { worker };
        (worker, async move { drop(stop.changed().await) })
    });
    // The first group is created before any worker starts, so that it is the primary one. Only that group's handlers
    // may call `ctx.sleep`.
    client.create_group(Private::KIND, GROUPS[0]).await?;
    let workers = workers.map(|(worker, stop)| tokio::spawn(worker.run_until(stop)));
    let mut erasures = Vec::new();
    for round in (0..).take_while(|_| stop.has_changed().is_ok()) {
        let (secret, from) = (format!("{MARK}{round}#"), now());
        let found = enqueue_and_search(&client, &secret, rng.u64(..250)).await.ok();
        erase(&client, &secret).await?;
        // A round with a failed call is not judged, since an enqueue that has failed may still arrive.
        let erasure = |found| Erasure { round, span: Span::since(from), found, copies: Vec::new() };
        erasures.extend(found.map(erasure));
        sleep(RETRY).await;
    }
    for worker in workers {
        worker.await??;
    }
    Ok(erasures)
}

async fn enqueue_and_search(client: &Client, secret: &str, after_millis: u64) -> Result<Found> {
    // Set in every round, since a wipe deletes the setting.
    client.set_keep_finished(Private::KIND, KEPT_FOR).await?;
    let jobs = (0..JOBS_PER_ROUND).map(|turn| Private { secret: secret.to_owned(), turn });
    client.enqueue_all(jobs).await?;
    sleep(Duration::from_millis(after_millis)).await;
    let page = client.jobs(Private::KIND).tag(secret).await?;
    let ids: BTreeSet<_> = page.iter().map(|job| job.id()).collect();
    Ok(Found { jobs: ids.len(), of: JOBS_PER_ROUND as usize })
}

/// What a search by a round's tag gave.
#[derive(Clone, Copy)]
pub(crate) struct Found {
    pub(crate) jobs: usize,
    pub(crate) of: usize,
}

/// Erases the jobs that have the tag `secret`, and tries again if a fault cuts that short.
async fn erase(client: &Client, secret: &str) -> Result<()> {
    let start = Instant::now();
    loop {
        match client.jobs(Private::KIND).tag(secret).erase().await {
            Err(error) if error.kind() != ErrorKind::UnknownQueue => {
                if start.elapsed() > 4 * DEADLINE {
                    return Err(error).context("cannot erase jobs");
                }
                sleep(RETRY).await;
            }
            _ => return Ok(()),
        }
    }
}

/// Notes the Redis keys that still hold data of each round, and then deletes the queue.
pub(crate) async fn look_for_copies(
    client: &Client,
    servers: &Servers,
    erasures: &mut [Erasure],
) -> Result<()> {
    let command = ["EVAL", include_str!("copies.lua"), "0", Private::KIND, MARK];
    for server in servers.primaries() {
        for (round, key) in server.query::<Vec<(u64, String)>>(&command) {
            if let Some(erasure) = erasures.iter_mut().find(|erasure| erasure.round == round) {
                erasure.copies.push(key);
            }
        }
    }
    Ok(client.delete_queue(Private::KIND).await?)
}
