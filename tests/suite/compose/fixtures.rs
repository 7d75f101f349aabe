//! Jobs that do as they are told, and ways to wait for them.

use std::{fmt::Debug, time::Duration};

use rillwork::{
    Client, Context, ErrorKind, Handler, Job, JobError, JobHandle, JobResult, JobState, JobStatus,
    Worker, async_trait,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use testbed::{DEADLINE, Proxy, Server, eventually};

use crate::support::{Seen, worker};

pub(super) const CHORES: &str = "chore";
pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const SOON: Duration = Duration::from_millis(50);
pub(crate) const SHORT_LEASE: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) enum Act {
    Succeed,
    Reject,
    /// The retry is due after this long.
    FailOnce(Duration),
    FailWhenCancelled,
    SucceedWhenCancelled,
}

/// A job that is not tracked.
#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "chore", max_retries = 5, backoff = "0s")]
pub(super) struct Chore(pub(super) u32, pub(super) Act);

/// Its output is twice its number.
#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "double", max_retries = 5, backoff = "0s", output = u32)]
pub(super) struct Double(pub(super) u32, pub(super) Act);

/// Runs both kinds, and notes the number and the handle of each attempt.
#[derive(Clone)]
pub(super) struct Actor {
    pub(super) starts: Seen,
    pub(super) handles: Seen<(u32, String)>,
}

impl Actor {
    pub(super) fn new() -> Self {
        Self { starts: Seen::new(), handles: Seen::new() }
    }

    pub(super) fn worker(&self, client: &Client) -> Worker {
        self.join(worker(client))
    }

    pub(super) fn in_group(&self, group: &str, client: &Client) -> Worker {
        self.join(Worker::new(group).client(client.clone()))
    }

    fn join(&self, worker: Worker) -> Worker {
        worker.register::<Chore>(self.clone()).register::<Double>(self.clone())
    }

    async fn act(&self, number: u32, act: Act, ctx: &Context) -> JobResult {
        self.handles.add((number, ctx.handle().to_string()));
        self.starts.add(number);
        if matches!(act, Act::FailWhenCancelled | Act::SucceedWhenCancelled) {
            ctx.cancelled().await;
        }
        match act {
            Act::Reject => Err(JobError::permanent("no such customer")),
            Act::FailOnce(delay) if ctx.attempt() == 1 => Err(JobError::retry_after(delay, "busy")),
            Act::FailWhenCancelled => Err("interrupted".into()),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Handler<Chore> for Actor {
    async fn handle(&self, Chore(number, act): Chore, ctx: Context) -> JobResult {
        self.act(number, act, &ctx).await
    }
}

#[async_trait]
impl Handler<Double> for Actor {
    async fn handle(&self, Double(number, act): Double, ctx: Context) -> JobResult<u32> {
        self.act(number, act, &ctx).await.map(|()| 2 * number)
    }
}

pub(crate) async fn state<T>(handle: &JobHandle<T>) -> JobState {
    handle.status().await.unwrap().state()
}

pub(crate) async fn becomes<T>(handle: &JobHandle<T>, wanted: JobState) -> JobStatus {
    let mut last = None;
    eventually(&format!("{handle} is {wanted}"), async || {
        last.insert(handle.status().await.unwrap()).state() == wanted
    })
    .await;
    last.unwrap()
}

pub(crate) async fn result<T: DeserializeOwned + 'static>(
    handle: &JobHandle<T>,
) -> rillwork::Result<T> {
    tokio::time::timeout(DEADLINE, handle.result()).await.expect("the result did not come")
}

#[track_caller]
pub(crate) fn assert_fails<T: Debug>(outcome: rillwork::Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

pub(crate) async fn proxied(server: &Server) -> (Proxy, Client) {
    let proxy = Proxy::start(server.port());
    let client = Client::connect(proxy.url()).await.unwrap();
    (proxy, client)
}

/// To Redis, a worker behind this proxy has died.
pub(crate) fn cut_off(proxy: &Proxy) {
    proxy.refuse();
    proxy.cut();
}

pub(crate) fn keys_with(server: &Server, part: &str) -> Vec<String> {
    server.keys().into_iter().filter(|key| key.contains(part)).collect()
}
