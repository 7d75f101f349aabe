//! Real worker processes on one server, and what they did.

use std::{
    collections::BTreeMap,
    fs,
    ops::Range,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::{Duration, UNIX_EPOCH},
};

use rillwork::Client;
use testbed::{Process, Server, Signal, eventually, redis::Value};

use super::step::{Act, Step};
use crate::support::{self, GROUP};

pub(super) const QUEUE: &str = "step";
pub(super) const STREAM: &str = "rill:{step}:stream";
pub(super) const LEASE: Duration = Duration::from_secs(1);
/// By then a new worker has begun to take over jobs, so that their staying put shows something.
pub(super) const TAKEOVER_WINDOW: Duration = Duration::from_secs(3);

pub(super) struct Fleet {
    pub(super) server: Server,
    pub(super) client: Client,
    launched: AtomicU32,
}

impl Fleet {
    pub(super) async fn new() -> Self {
        Self::on(Server::start()).await
    }

    pub(super) async fn with_aof() -> Self {
        Self::on(Server::builder().arg("--appendonly", "yes").start()).await
    }

    pub(super) async fn on(server: Server) -> Self {
        let client = Client::connect(server.url()).await.unwrap();
        Self { server, client, launched: 0.into() }
    }

    /// A worker on the library's defaults.
    pub(super) fn default_worker(&self) -> Launch {
        let number = self.launched.fetch_add(1, Relaxed);
        let orders = self.server.dir().join(format!("orders-{number}"));
        let mut command = Command::new(env!("CARGO_BIN_EXE_fault_worker"));
        // A core dump lands in the working directory.
        command.current_dir(self.server.dir()).env("REDIS_URL", self.server.url());
        Launch { command, orders: orders.clone() }.set("orders", orders.display())
    }

    /// A worker with the short [`LEASE`].
    pub(super) fn worker(&self) -> Launch {
        self.default_worker().lease(LEASE)
    }

    pub(super) async fn enqueue(&self, numbers: Range<u32>, act: Act) {
        self.client.enqueue_all(numbers.map(|number| Step(number, act))).await.unwrap();
    }

    /// Waiting, running, delayed and dead.
    pub(super) async fn counts(&self) -> [u64; 4] {
        support::counts(&self.client, QUEUE, GROUP).await
    }

    pub(super) async fn counts_become(&self, wanted: [u64; 4]) {
        support::counts_become(&self.client, QUEUE, GROUP, wanted).await;
    }

    pub(super) async fn empties(&self) {
        self.counts_become([0; 4]).await;
    }

    /// The consumers that hold jobs.
    pub(super) async fn holders(&self) -> Vec<String> {
        let pending = self.client.xpending(QUEUE, GROUP).await.unwrap();
        pending.consumers().map(|(name, _)| name.to_owned()).collect()
    }

    /// How many consumers Redis knows, whether or not they hold jobs.
    pub(super) fn consumers(&self) -> usize {
        self.server.query::<Vec<Value>>(&["XINFO", "CONSUMERS", STREAM, GROUP]).len()
    }
}

pub(super) struct Launch {
    command: Command,
    orders: PathBuf,
}

impl Launch {
    pub(super) fn set(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.command.arg(format!("{name}={value}"));
        self
    }

    pub(super) fn lease(self, lease: Duration) -> Self {
        self.set("lease", lease.as_millis())
    }

    pub(super) fn url(mut self, url: String) -> Self {
        self.command.env("REDIS_URL", url);
        self
    }

    pub(super) fn spawn(mut self) -> WorkerProcess {
        WorkerProcess { process: Process::spawn(&mut self.command), orders: self.orders }
    }

    pub(super) async fn start(self) -> WorkerProcess {
        let worker = self.spawn();
        eventually("the worker is ready", async || worker.process.stdout().contains("ready")).await;
        worker
    }
}

pub(super) struct WorkerProcess {
    pub(super) process: Process,
    orders: PathBuf,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Event {
    pub(super) number: u32,
    pub(super) attempt: u32,
    /// Since the Unix epoch.
    pub(super) at: Duration,
}

impl WorkerProcess {
    /// Ends every [`Act::Obey`] in this process, now and later.
    pub(super) fn order(&self, order: &str) {
        fs::write(&self.orders, order).unwrap();
    }

    /// Each `start`, `cancelled`, `done`, `failed` or `dropped` so far.
    pub(super) fn events(&self, name: &str) -> Vec<Event> {
        let parse = |line: &str| {
            let mut words = line.strip_suffix('\n')?.strip_prefix(name)?.split_whitespace();
            let (number, attempt) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
            Some(Event { number, attempt, at: Duration::from_millis(words.next()?.parse().ok()?) })
        };
        self.process.stdout().split_inclusive('\n').filter_map(parse).collect()
    }

    pub(super) async fn reaches(&self, name: &str, count: usize) -> Vec<Event> {
        let what = format!("the worker has printed `{name}` {count} times");
        eventually(&what, async || self.events(name).len() >= count).await;
        self.events(name)
    }

    pub(super) async fn logs(&self, text: &str) {
        let what = format!("the worker logs `{text}`");
        eventually(&what, async || self.process.stderr().contains(text)).await;
    }

    pub(super) fn stop(&self) {
        self.process.signal(Signal::Term);
        assert!(self.process.wait().success());
    }
}

/// How often an event has happened to each job, over all these workers.
pub(super) fn tally<'a>(
    workers: impl IntoIterator<Item = &'a WorkerProcess>,
    name: &str,
) -> BTreeMap<u32, usize> {
    let mut tally = BTreeMap::new();
    for event in workers.into_iter().flat_map(|worker| worker.events(name)) {
        *tally.entry(event.number).or_default() += 1;
    }
    tally
}

pub(super) fn once_each(numbers: Range<u32>) -> BTreeMap<u32, usize> {
    numbers.map(|number| (number, 1)).collect()
}

pub(super) fn now() -> Duration {
    UNIX_EPOCH.elapsed().unwrap()
}
