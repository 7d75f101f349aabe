//! What most tests share.

use std::{
    fmt::Debug,
    io,
    sync::{Arc, Mutex, OnceLock},
};

use rillwork::{Client, Context, Handler, Health, Job, JobResult, Worker, async_trait};
use serde::{Deserialize, Serialize};
use testbed::{DEADLINE, Server, eventually};
use tokio::{sync::oneshot, task::JoinHandle, time::timeout};
use tracing::{Dispatch, subscriber::NoSubscriber};

pub(crate) const QUEUE: &str = "task";
pub(crate) const GROUP: &str = "workers";
/// The hash in which the workers of that queue and group keep their heartbeats.
pub(crate) const WORKER_RECORDS: &str = "rill:{task}:group:workers:workers";

/// A job that is told apart by its number, and retried twice without a wait.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Job)]
#[job(kind = "task", max_retries = 2, backoff = "0s")]
pub(crate) struct Task(pub(crate) u32);

pub(crate) async fn server_and_client() -> (Server, Client) {
    let server = Server::start();
    let client = Client::connect(server.url()).await.unwrap();
    (server, client)
}

/// A worker of [`GROUP`] with no handler yet.
pub(crate) fn worker(client: &Client) -> Worker {
    Worker::new(GROUP).client(client.clone())
}

pub(crate) async fn drain(worker: Worker) {
    timeout(DEADLINE, worker.drain()).await.expect("the drain did not end").unwrap();
}

/// A worker in the background. Dropping this stops it too.
pub(crate) struct Running {
    pub(crate) health: Health,
    stop: oneshot::Sender<()>,
    task: JoinHandle<rillwork::Result<()>>,
}

impl Running {
    /// Returns once the worker is ready.
    pub(crate) async fn start(worker: Worker) -> Self {
        let (health, (stop, stopped)) = (worker.health(), oneshot::channel());
        let task = tokio::spawn(worker.run_until(stopped));
        eventually("the worker is ready", async || health.is_ready()).await;
        Self { health, stop, task }
    }

    pub(crate) async fn stop(self) {
        drop(self.stop);
        timeout(DEADLINE, self.task).await.expect("the worker did not stop").unwrap().unwrap();
    }
}

/// A list that handlers add to. For [`Task`] numbers it is itself a handler that succeeds.
#[derive(Debug)]
pub(crate) struct Seen<T = u32>(Arc<Mutex<Vec<T>>>);

impl<T: Clone + Ord + Debug> Seen<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn add(&self, item: T) {
        self.0.lock().unwrap().push(item);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub(crate) fn in_order(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    pub(crate) fn sorted(&self) -> Vec<T> {
        let mut all = self.in_order();
        all.sort();
        all
    }

    pub(crate) async fn reaches(&self, count: usize) {
        eventually(&format!("{count} are seen"), async || self.len() >= count).await;
    }
}

impl<T> Clone for Seen<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

#[async_trait]
impl Handler<Task> for Seen {
    async fn handle(&self, task: Task, _: Context) -> JobResult {
        self.add(task.0);
        Ok(())
    }
}

/// Waiting, running, delayed and dead, in that order.
pub(crate) async fn counts(client: &Client, queue: &str, group: &str) -> [u64; 4] {
    let stats = client.stats(queue, group).await.unwrap();
    [stats.waiting(), stats.running(), stats.delayed(), stats.dead()]
}

pub(crate) async fn counts_become(client: &Client, queue: &str, group: &str, wanted: [u64; 4]) {
    let what = format!("waiting, running, delayed and dead are {wanted:?}");
    eventually(&what, async || counts(client, queue, group).await == wanted).await;
}

/// What is logged on this thread, and by the workers started from it. It needs a test with a
/// single-threaded runtime.
pub(crate) struct Logs {
    text: LogText,
    _guard: tracing::subscriber::DefaultGuard,
}

#[derive(Clone, Default)]
struct LogText(Arc<Mutex<Vec<u8>>>);

impl Logs {
    pub(crate) fn capture() -> Self {
        // While tracing knows of just one subscriber, a call site that another thread reaches first is
        // switched off for all threads.
        static SECOND: OnceLock<Dispatch> = OnceLock::new();
        SECOND.get_or_init(|| Dispatch::new(NoSubscriber::new()));

        let text = LogText::default();
        let writer = text.clone();
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
        let subscriber = subscriber.with_writer(move || writer.clone()).finish();
        Self { text, _guard: tracing::subscriber::set_default(subscriber) }
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.text.0.lock().unwrap()).into_owned()
    }
}

impl io::Write for LogText {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
