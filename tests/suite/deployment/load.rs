//! Producers that keep enqueueing through a fault, and the accounts of what became of their jobs.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use rillwork::{Client, Confirm, Context, Error, Handler, Job, JobResult, async_trait};
use serde::{Deserialize, Serialize};
use testbed::{Server, eventually, eventually_within};
use tokio::{task::JoinSet, time::sleep};

use crate::support::{GROUP, Running, Seen, counts_become, worker};

pub(super) const QUEUE: &str = "parcel";
pub(super) const SHARDS: usize = 6;
pub(super) const LEASE: Duration = Duration::from_secs(2);
/// How soon after the servers' own recovery work must go on.
const RESUMES_WITHIN: Duration = Duration::from_secs(10);
const PRODUCERS: usize = 4;
const MOST_JOBS: u32 = 100_000;
const PAUSE: Duration = Duration::from_millis(10);

/// Its group `archive` has no worker, so every entry stays for the accounts.
#[derive(Serialize, Deserialize, Job)]
#[job(kind = "parcel", shards = 6, groups = ["workers", "archive"], backoff = "0s")]
pub(super) struct Parcel(String);

impl Parcel {
    fn number(&self) -> u32 {
        number_in(self.0.as_bytes())
    }
}

/// The payload comes last in an entry, and ends with the number.
fn number_in(bytes: &[u8]) -> u32 {
    let digits = bytes.rsplit(|&byte| byte == b'#').next().unwrap();
    std::str::from_utf8(digits).unwrap().parse().unwrap()
}

/// Fails some first attempts, so that retries are under way during a fault too.
pub(super) struct Courier(pub(super) Seen);

#[async_trait]
impl Handler<Parcel> for Courier {
    async fn handle(&self, parcel: Parcel, ctx: Context) -> JobResult {
        sleep(PAUSE).await;
        if parcel.number().is_multiple_of(7) && ctx.attempt() == 1 {
            return Err("nobody at home".into());
        }
        self.0.add(parcel.number());
        Ok(())
    }
}

pub(super) async fn courier(client: &Client) -> (Running, Seen) {
    let done = Seen::new();
    let worker = worker(client).lease(LEASE).concurrency(50).register(Courier(done.clone()));
    (Running::start(worker).await, done)
}

#[derive(Debug, Clone)]
pub(super) struct Receipt {
    pub(super) number: u32,
    pub(super) shard: usize,
    pub(super) entry: String,
}

#[derive(Default)]
struct Books {
    stopped: AtomicBool,
    receipts: Mutex<Vec<Receipt>>,
    errors: Mutex<Vec<Error>>,
}

/// Numbers are unique across loads, which may share a queue.
static NEXT: AtomicU32 = AtomicU32::new(0);

/// It needs a runtime with threads of its own, since the testbed blocks the test's.
pub(super) struct Load {
    books: Arc<Books>,
    producers: JoinSet<()>,
}

impl Load {
    pub(super) fn start(client: &Client, confirm: Confirm) -> Self {
        let (books, mut producers) = (Arc::<Books>::default(), JoinSet::new());
        for _ in 0..PRODUCERS {
            producers.spawn(produce(client.clone(), confirm, Arc::clone(&books)));
        }
        Self { books, producers }
    }

    pub(super) fn receipts(&self) -> Vec<Receipt> {
        self.books.receipts.lock().unwrap().clone()
    }

    pub(super) fn errors(&self) -> Vec<Error> {
        self.books.errors.lock().unwrap().clone()
    }

    pub(super) async fn accepts(&self, more: usize) {
        let count = || self.books.receipts.lock().unwrap().len();
        let wanted = count() + more;
        eventually("more jobs are accepted", async || count() >= wanted).await;
    }

    /// Waits until each shard has taken a job made after this call, and a worker has finished it.
    pub(super) async fn flows(&self, when: &str, done: &Seen) {
        let first = NEXT.load(Relaxed);
        eventually_within(&format!("jobs flow {when}"), RESUMES_WITHIN, async || {
            let done: HashSet<_> = done.in_order().into_iter().filter(|&n| n >= first).collect();
            let receipts = self.books.receipts.lock().unwrap();
            let flowed = receipts.iter().filter(|receipt| done.contains(&receipt.number));
            flowed.map(|receipt| receipt.shard).collect::<BTreeSet<_>>().len() == SHARDS
        })
        .await;
    }

    pub(super) async fn stop(&mut self) -> Vec<Receipt> {
        self.books.stopped.store(true, Relaxed);
        std::mem::take(&mut self.producers).join_all().await;
        self.receipts()
    }
}

async fn produce(client: Client, confirm: Confirm, books: Arc<Books>) {
    for _ in (0..MOST_JOBS).take_while(|_| !books.stopped.load(Relaxed)) {
        let number = NEXT.fetch_add(1, Relaxed);
        match client.enqueue(Parcel(format!("#{number}"))).confirm(confirm).await {
            Ok(handle) => {
                let (shard, entry) = (handle.shard(), handle.entry_id().unwrap());
                books.receipts.lock().unwrap().push(Receipt { number, shard, entry });
            }
            Err(error) => books.errors.lock().unwrap().push(error),
        }
        sleep(PAUSE).await;
    }
}

/// The entry id of each job on these primaries, by its number.
pub(super) struct Stored(HashMap<u32, String>);

impl Stored {
    /// Fails if a job is there twice.
    pub(super) fn on(primaries: &[&Server]) -> Self {
        let mut stored = HashMap::new();
        for primary in primaries {
            for stream in primary.query::<Vec<String>>(&["KEYS", "rill:{parcel*}:stream"]) {
                let entries: Vec<(String, Vec<Vec<u8>>)> =
                    primary.query(&["XRANGE", &stream, "-", "+"]);
                for (entry, fields) in entries {
                    let number = number_in(fields.last().unwrap());
                    assert_eq!(stored.insert(number, entry), None, "{number} is stored twice");
                }
            }
        }
        Self(stored)
    }

    /// Fails if a caller was given the entry id of another job.
    pub(super) fn missing(&self, receipts: &[Receipt]) -> Vec<u32> {
        for Receipt { number, entry, .. } in receipts {
            assert_eq!(self.0.get(number).unwrap_or(entry), entry, "the reply for {number}");
        }
        receipts.iter().map(|receipt| receipt.number).filter(|n| !self.0.contains_key(n)).collect()
    }

    /// Waits until no job is waiting, running, delayed or dead, and checks that each was done.
    pub(super) async fn all_end_done(&self, client: &Client, done: &Seen) {
        counts_become(client, QUEUE, GROUP, [0; 4]).await;
        let done: HashSet<_> = done.in_order().into_iter().collect();
        let vanished: Vec<_> = self.0.keys().filter(|number| !done.contains(number)).collect();
        assert!(vanished.is_empty(), "stored, but never done: {vanished:?}");
    }
}
