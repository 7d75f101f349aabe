//! A workflow whose handler each test writes, with children that do as they are told.

use rillwork::{Client, Context, Job, JobError, JobHandle, JobResult, JobState, JobStatus, Worker};
use serde::{Deserialize, Serialize};
use testbed::{DEADLINE, Server, eventually};
use tokio::time::Instant;

pub(super) use crate::compose::fixtures::{
    HOUR, SHORT_LEASE, SOON, assert_fails, becomes, result, state,
};
use crate::support::{GROUP, Running, Seen, server_and_client, worker};

pub(super) const FLOWS: &str = "flow";
pub(super) const LEAVES: &str = "leaf";

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "flow", output = String, max_retries = 2, backoff = "0s")]
pub(super) struct Flow(pub(super) u32);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) enum Act {
    Succeed,
    Fail,
    /// Dies unless a job of its number has run before.
    FailAtFirst,
    /// Runs until it is cancelled.
    Hang,
    /// Waits for the signal `go`.
    Listen,
}

/// Its output is twice its number.
#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "leaf", output = u32)]
pub(super) struct Leaf(pub(super) u32, pub(super) Act);

pub(super) fn leaves(count: u32) -> impl Iterator<Item = Leaf> {
    (0..count).map(|number| Leaf(number, Act::Succeed))
}

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "undo")]
pub(super) struct Undo(pub(super) u32);

/// What has run, in order.
pub(super) type Log = Seen<String>;

pub(super) fn times(log: &Log, line: &str) -> usize {
    log.in_order().iter().filter(|each| *each == line).count()
}

/// Handlers call this too, and the compiler cannot tell that `eventually` is `Send`.
pub(super) async fn logs(log: &Log, line: &str) {
    let deadline = Instant::now() + DEADLINE;
    while times(log, line) == 0 {
        assert!(Instant::now() < deadline, "{line:?} has not happened: {log:?}");
        tokio::time::sleep(SOON / 10).await;
    }
}

/// A step that only leaves its name in the log.
pub(super) async fn step(ctx: &Context, log: &Log, name: &str) -> JobResult {
    ctx.step(name, async {
        log.add(name.to_owned());
        Ok(())
    })
    .await
}

async fn leaf(Leaf(number, act): Leaf, ctx: Context, log: Log) -> JobResult<u32> {
    let name = format!("leaf {number}");
    step(&ctx, &log, &name).await?;
    match act {
        Act::Fail => return Err(JobError::permanent("out of stock")),
        Act::FailAtFirst if times(&log, &format!("{name} failed")) == 0 => {
            log.add(format!("{name} failed"));
            return Err(JobError::permanent("out of stock"));
        }
        Act::Hang => {
            ctx.cancelled().await;
            log.add(format!("{name} stopped"));
            return Err("stopped".into());
        }
        Act::Listen => ctx.signal("go").await?,
        Act::Succeed | Act::FailAtFirst => {}
    }
    Ok(2 * number)
}

pub(super) fn with_leaves(worker: Worker, log: &Log) -> Worker {
    let (of_leaves, of_undos) = (log.clone(), log.clone());
    worker.register(move |job: Leaf, ctx| leaf(job, ctx, of_leaves.clone())).register(
        move |Undo(number), _| {
            of_undos.add(format!("undo {number}"));
            async { Ok(()) }
        },
    )
}

/// Each run of the handler leaves `run` in the log.
pub(super) fn with_flows<F>(
    worker: Worker,
    log: &Log,
    handler: impl Fn(u32, Context, Log) -> F + Send + Sync + 'static,
) -> Worker
where
    F: Future<Output = JobResult<String>> + Send + 'static,
{
    let log = log.clone();
    worker.register(move |Flow(number), ctx| {
        log.add("run".to_owned());
        handler(number, ctx, log.clone())
    })
}

pub(super) struct Shop {
    pub(super) server: Server,
    pub(super) client: Client,
    pub(super) log: Log,
}

impl Shop {
    pub(super) async fn open() -> Self {
        let (server, client) = server_and_client().await;
        Self { server, client, log: Seen::new() }
    }

    pub(super) fn worker<F>(
        &self,
        handler: impl Fn(u32, Context, Log) -> F + Send + Sync + 'static,
    ) -> Worker
    where
        F: Future<Output = JobResult<String>> + Send + 'static,
    {
        with_flows(with_leaves(worker(&self.client), &self.log), &self.log, handler)
    }

    /// A shop with a worker, and a first workflow.
    pub(super) async fn running<F>(
        handler: impl Fn(u32, Context, Log) -> F + Send + Sync + 'static,
    ) -> (Self, Running, JobHandle<String>)
    where
        F: Future<Output = JobResult<String>> + Send + 'static,
    {
        let shop = Self::open().await;
        let running = Running::start(shop.worker(handler)).await;
        let flow = shop.client.enqueue(Flow(0)).await.unwrap();
        (shop, running, flow)
    }

    pub(super) fn times(&self, line: &str) -> usize {
        times(&self.log, line)
    }

    pub(super) fn dead(&self, queue: &str) -> rillwork::DeadLetters {
        self.client.dead_letters(queue, GROUP)
    }

    pub(super) async fn becomes_idle(&self) {
        eventually("no workflow has a key that stays", async || {
            lasting_keys(&self.server).is_empty()
        })
        .await;
    }
}

pub(super) fn lasting_keys(server: &Server) -> Vec<String> {
    let is_of_workflow = |key: &String| {
        [":workflow", ":mail:", ":children:", ":journal:", ":suspended", ":job:"]
            .iter()
            .any(|it| key.contains(it))
    };
    server
        .keys()
        .into_iter()
        .filter(|key| is_of_workflow(key) && server.query::<i64>(&["PTTL", key]) == -1)
        .collect()
}

/// Waits until the job is suspended with these waits, as in `signal "paid", sleep "nap"`.
pub(super) async fn waits_for<T>(handle: &JobHandle<T>, waits: &str) -> JobStatus {
    let mut last = None;
    eventually(&format!("{handle} waits for {waits}"), async || {
        let found = last.insert(handle.status().await.unwrap()).waiting_for();
        found.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ") == waits
    })
    .await;
    last.unwrap()
}

/// Gives the error of a job that dies.
pub(super) async fn death<T>(handle: &JobHandle<T>) -> String {
    becomes(handle, JobState::Dead).await.error().unwrap().to_owned()
}

pub(super) async fn children_of<T>(handle: &JobHandle<T>, name: &str) -> Vec<JobHandle> {
    let timeline = handle.timeline().await.unwrap();
    let entry = timeline.entries().iter().find(|entry| entry.name() == name).unwrap();
    entry.children().iter().map(|child| child.handle().clone()).collect()
}
