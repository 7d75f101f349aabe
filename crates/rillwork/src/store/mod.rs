//! Everything that names fred, a key or a Redis command. There is a file for each kind of operation.

mod address;
mod admit;
mod batch;
mod clock;
mod confirm;
mod control;
mod dead;
mod delayed;
mod enqueue;
mod entry;
mod hints;
mod import;
mod inspect;
mod keys;
mod lease;
mod listing;
mod lone;
mod lookup;
mod member;
mod monitor;
mod net;
mod notes;
mod probe;
mod queues;
mod read;
mod relay;
mod rescue;
mod retry;
mod schedules;
mod script;
mod settings;
mod settle;
mod shards;
mod status;
mod upkeep;

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use tokio::time::Instant;

pub(crate) use self::{
    address::{Address, LocalAddress},
    admit::Admitted,
    control::{Control, Controls},
    dead::StoredLetter,
    delayed::Change,
    enqueue::{Due, Enqueued, Placed, Producer, Staged},
    entry::{Delivery, Entry, Rows, Start},
    hints::{Hint, HintListener},
    import::ImportKeys,
    inspect::Counts,
    keys::{Lane, Partition},
    lease::{Holdings, Report},
    lookup::Lookup,
    member::Member,
    monitor::{Outcomes, ServerFacts, WorkerRow},
    net::{CredentialSource, Endpoint},
    notes::Note,
    queues::{Layout, Plan},
    read::{Found, Stream},
    relay::FollowUp,
    rescue::{Claim, Claimed},
    retry::Pauses,
    schedules::{Fired, NewSchedule, ScheduleChange, StoredSchedule, Which},
    settings::{Rewound, Setting},
    settle::{Destination, Move},
    status::{EndListener, Stage, Standing},
};
use self::{
    clock::Clock,
    net::{Command, Items, Link, Reply},
    retry::Retry,
    script::Script,
};
pub use self::{
    confirm::Confirm,
    net::{Credentials, Tls},
    status::Cancellation,
};
use crate::error::Result;

/// A handle on the data under one key prefix, with connections of its own.
pub(crate) struct Store {
    link: Link,
    prefix: Arc<str>,
    clock: Arc<Clock>,
    /// For how long a failed call is tried again. With none, it is tried once.
    timeout: Option<Duration>,
    unlisted: Arc<parking_lot::Mutex<listing::Unlisted>>,
    /// Whether a lone job may go as a plain XADD.
    lone_adds: AtomicBool,
}

impl Store {
    pub(crate) fn new(endpoint: Endpoint, prefix: &str, timeout: Duration) -> Self {
        let (link, clock) = (Link::new(Arc::new(endpoint)), Arc::new(Clock::new()));
        Self {
            link,
            prefix: prefix.into(),
            clock,
            timeout: Some(timeout),
            lone_adds: false.into(),
            unlisted: Arc::default(),
        }
    }

    /// The same data over other connections, for callers that do their own retrying.
    pub(crate) fn sibling(&self) -> Self {
        let (prefix, clock) = (Arc::clone(&self.prefix), Arc::clone(&self.clock));
        Self {
            link: self.link.sibling(),
            prefix,
            clock,
            timeout: None,
            lone_adds: false.into(),
            unlisted: Arc::default(),
        }
    }

    /// Like [`Self::sibling`], but it retries as this store does.
    pub(crate) fn patient_sibling(&self) -> Self {
        Self { timeout: self.timeout, ..self.sibling() }
    }

    pub(crate) fn endpoint(&self) -> &Endpoint {
        self.link.endpoint()
    }

    pub(crate) fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The server's time, as well as it is known.
    pub(crate) fn unix_millis(&self) -> u64 {
        self.clock.unix_millis()
    }

    /// Closes the connections, which ends a blocked read.
    pub(crate) fn disconnect(&self) {
        self.link.close();
    }

    /// Sends a command that is safe to repeat. Boxed, or callers' futures would nest so deeply that
    /// a few levels of their own reach the compiler's recursion limit.
    async fn call(&self, command: &Command) -> Result<Reply> {
        match self.timeout {
            Some(timeout) => Box::pin(self.call_until(command, Instant::now() + timeout)).await,
            None => Box::pin(self.link.send(command, None)).await,
        }
    }

    async fn call_until(&self, command: &Command, deadline: Instant) -> Result<Reply> {
        let mut retry = Retry::until(deadline);
        loop {
            match self.link.send(command, Some(retry.deadline)).await {
                Ok(reply) => return Ok(reply),
                Err(error) => retry.after(error).await?,
            }
        }
    }

    /// Calls a script, whose reply is always a list.
    async fn eval(&self, command: Command) -> Result<Items> {
        self.call(&command).await?.list()
    }

    /// Starts a call of a script that gives a resend the first reply: see `once` in the scripts.
    fn once(&self, script: &'static Script, partition: &Partition) -> Command {
        let remembered_for = self.timeout.unwrap_or_default() + RECORD_MARGIN;
        on(script, partition).arg(token()).arg(remembered_for)
    }
}

/// How much longer than its caller's deadline the server remembers a call.
const RECORD_MARGIN: Duration = Duration::from_secs(20);

fn token() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// Starts a call of a script on one partition.
fn on(script: &'static Script, partition: &Partition) -> Command {
    Command::script(script, partition.slot, 1).arg(&partition.base)
}

/// Starts a call of a script on partitions that one command can reach.
fn on_all<'a>(
    script: &'static Script,
    partitions: impl ExactSizeIterator<Item = &'a Partition>,
) -> Command {
    let mut partitions = partitions.peekable();
    let slot = partitions.peek().map_or(0, |first| first.slot);
    Command::script(script, slot, partitions.len()).args(partitions.map(|each| &each.base))
}
