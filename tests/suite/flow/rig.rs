//! A server with the queue and its group, and short ways to fill it and to work on it.

use std::{ops::Range, time::Duration};

use futures_util::future::join_all;
use rillwork::{Client, GroupLimits, Handler, Limits, NewJob, Priority, Worker};
use testbed::{Proxy, Server, eventually};

use crate::support::{self, GROUP, QUEUE, Running, Task, server_and_client, worker};

pub(super) const HOUR: Duration = Duration::from_secs(3600);
pub(super) const LEASE: Duration = Duration::from_secs(1);

pub(super) fn one_per_key() -> Limits {
    Limits::new().per_key_concurrency(1)
}

pub(super) struct Rig {
    pub(super) server: Server,
    pub(super) client: Client,
}

impl Rig {
    pub(super) async fn new() -> Self {
        let (server, client) = server_and_client().await;
        client.create_group(QUEUE, GROUP).await.unwrap();
        Self { server, client }
    }

    /// With limits that are in force before any worker starts.
    pub(super) async fn with(limits: Limits) -> Self {
        let rig = Self::new().await;
        rig.limits().set_override(limits).await.unwrap();
        rig
    }

    pub(super) fn limits(&self) -> GroupLimits {
        self.client.limits(QUEUE, GROUP)
    }

    pub(super) fn worker(&self, handler: &(impl Handler<Task> + Clone)) -> Worker {
        worker(&self.client).register::<Task>(handler.clone())
    }

    pub(super) async fn start(&self, handler: &(impl Handler<Task> + Clone)) -> Running {
        Running::start(self.worker(handler)).await
    }

    pub(super) async fn fleet(
        &self,
        workers: usize,
        handler: &(impl Handler<Task> + Clone),
    ) -> Vec<Running> {
        join_all((0..workers).map(|_| self.start(handler))).await
    }

    /// A worker that reaches the server through the proxy, and has the short [`LEASE`].
    pub(super) async fn proxied(&self, handler: &(impl Handler<Task> + Clone)) -> (Proxy, Worker) {
        let proxy = Proxy::start(self.server.port());
        let client = Client::connect(proxy.url()).await.unwrap();
        let worker = worker(&client).register::<Task>(handler.clone());
        (proxy, worker.lease(LEASE).shutdown_timeout(Duration::ZERO))
    }

    pub(super) async fn add(&self, numbers: Range<u32>) {
        self.client.enqueue_all(numbers.map(Task)).await.unwrap();
    }

    pub(super) async fn add_all(&self, jobs: impl IntoIterator<Item = NewJob>) {
        self.client.enqueue_all(jobs.into_iter().collect::<Vec<_>>()).await.unwrap();
    }

    pub(super) async fn add_keyed(&self, key: &str, numbers: Range<u32>) {
        self.add_all(tasks(numbers).map(|job| job.key(key))).await;
    }

    pub(super) async fn add_with(&self, priority: Priority, numbers: Range<u32>) {
        self.add_all(tasks(numbers).map(|job| job.priority(priority))).await;
    }

    /// Waiting, running, delayed and dead.
    pub(super) async fn counts_become(&self, wanted: [u64; 4]) {
        support::counts_become(&self.client, QUEUE, GROUP, wanted).await;
    }

    pub(super) async fn empties(&self) {
        self.counts_become([0; 4]).await;
    }

    /// Waits until this many jobs have left the stream for their lines.
    pub(super) async fn files(&self, jobs: u32) {
        let filed = ["HLEN", "rill:{task}:group:workers:turns:filed"];
        eventually(&format!("{jobs} jobs are filed"), async || {
            self.server.query::<u32>(&filed) == jobs
        })
        .await;
    }

    /// Waits until Redis has nothing left of what keys and tenants need.
    pub(super) async fn forgets_all_keys(&self) {
        let is_for_keys = |name: &String| {
            [":keys", ":holders", ":parked", ":turns"].iter().any(|part| name.contains(part))
        };
        eventually("no key is remembered", async || !self.server.keys().iter().any(is_for_keys))
            .await;
    }
}

pub(super) fn tasks(numbers: Range<u32>) -> impl Iterator<Item = NewJob> {
    numbers.map(|number| NewJob::new(Task(number)))
}

/// Jobs that go round this many keys.
pub(super) fn over_keys(keys: u32, numbers: Range<u32>) -> impl Iterator<Item = NewJob> {
    numbers.map(move |number| NewJob::new(Task(number)).key(format!("key-{}", number % keys)))
}

/// To Redis this is the same as a kill: the worker falls silent with its jobs pending.
pub(super) fn crash(proxy: Proxy, worker: Running) {
    drop(proxy);
    drop(worker);
}

pub(super) async fn stop_all(workers: Vec<Running>) {
    join_all(workers.into_iter().map(Running::stop)).await;
}
