//! Everything that names fred (the Redis client), a key or a Redis command. There is a folder for each feature, in
//! which each Lua script lies beside its caller.
//!
//! A *partition* is one shard of a queue, with all its keys in one cluster slot. Read `lifecycle/` for where a job can
//! be, `delivery/` for how it reaches a worker, and `script/` for how the Lua is put together.

mod compose;
mod dead;
mod delayed;
mod delivery;
mod enqueue;
mod erasing;
mod finding;
mod finished;
mod flow;
mod format1;
mod inspect;
mod lease;
mod lifecycle;
mod net;
mod outbox;
mod queue_list;
mod queues;
mod retention;
mod retiring;
mod schedules;
mod script;
mod turns;
mod workflow;

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use tokio::time::Instant;

pub(crate) use self::{
    compose::{FollowUp, Note},
    dead::{Removal, StoredLetter},
    delayed::{Change, Waitlist},
    delivery::{Delivery, Entry, Found, Hint, HintListener, Member, Rows, Start, Stream},
    enqueue::{Due, Enqueued, ImportKeys, KeyClaim, Placed, Producer, Receipt, Staged},
    finding::{Act, Among, JobRow, Query},
    finished::LogWrite,
    flow::{Admission, Admitted, ExpiredJobs},
    format1::needs_upgrade,
    inspect::{Counts, Lookup, Outcomes, ServerFacts, WorkerRow},
    lease::{Beat, Claim, Claimed, Holdings, Report},
    lifecycle::{
        Address, Depth, Destination, EndListener, Fate, LocalAddress, Move, Moved, Recorded,
        ResendToken, Stage, Standing, Trace,
    },
    net::{CredentialSource, Endpoint, Pauses},
    outbox::{NudgeListener, Numbered, StoredReport},
    queue_list::Reachable,
    queues::{Lane, Layout, Partition, Plan, Setting, Settings},
    schedules::{Fired, NewSchedule, ScheduleChange, SetWhen, StoredSchedule, Which},
    turns::{EndedTurn, TenantChange, TenantRow},
    workflow::{
        Answer, Ask, Effect, JournalPage, JournalRequest, JournalWrite, NEVER, Sent, Suspension,
        signal_token,
    },
};
pub use self::{
    enqueue::Confirm,
    lifecycle::Cancellation,
    net::{Credentials, Tls},
    workflow::SignalOutcome,
};
use self::{
    net::{Command, Items, Link, Pin, Reply, Retry},
    queues::{KnownFormats, keys},
    script::Script,
};
use crate::error::Result;

/// A handle on the data under one key prefix, with connections of its own.
pub(crate) struct Store {
    link: Arc<Link>,
    /// See [`Self::on_one_primary`].
    pin: Option<Pin>,
    prefix: Arc<str>,
    formats: Arc<KnownFormats>,
    /// For how long a failed call is tried again. With none, it is tried once.
    timeout: Option<Duration>,
    unlisted: Arc<parking_lot::Mutex<queue_list::Unlisted>>,
    /// Whether a lone job may go as a plain XADD, where the server has what that needs.
    lone_adds: AtomicBool,
}

impl Store {
    pub(crate) fn new(endpoint: Endpoint, prefix: &str, timeout: Duration) -> Self {
        Self {
            link: Arc::new(Link::new(Arc::new(endpoint), prefix.into())),
            pin: None,
            prefix: prefix.into(),
            formats: Arc::default(),
            timeout: Some(timeout),
            lone_adds: true.into(),
            unlisted: Arc::default(),
        }
    }

    /// The same data over other connections, for callers that do their own retrying.
    pub(crate) fn sibling(&self) -> Self {
        self.over(Arc::new(self.link.sibling()))
    }

    fn over(&self, link: Arc<Link>) -> Self {
        Self {
            link,
            pin: None,
            prefix: Arc::clone(&self.prefix),
            formats: Arc::clone(&self.formats),
            timeout: None,
            lone_adds: false.into(),
            unlisted: Arc::default(),
        }
    }

    /// Like [`Self::sibling`], but the new store retries as this store does.
    pub(crate) fn patient_sibling(&self) -> Self {
        Self { timeout: self.timeout, ..self.sibling() }
    }

    /// A store for a series of calls in which one writes what another has read. Under Sentinel a replaced primary goes
    /// on for a while, and what only it has done must not reach its successor. So a call fails once the primary has
    /// changed.
    fn on_one_primary(&self) -> Self {
        let pin = self.pin.clone().or_else(|| self.endpoint().is_sentinel().then(Pin::default));
        Self { pin, timeout: self.timeout, ..self.over(Arc::clone(&self.link)) }
    }

    pub(crate) fn endpoint(&self) -> &Endpoint {
        self.link.endpoint()
    }

    pub(crate) fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The server's time, as well as it is known. It may lag by as long as a reply has taken.
    pub(crate) fn unix_millis(&self) -> u64 {
        self.endpoint().clock.unix_millis()
    }

    /// The most that the server's time can be, so that a delay which counts from it is never cut short.
    pub(crate) fn latest_unix_millis(&self) -> u64 {
        self.endpoint().clock.latest_unix_millis()
    }

    /// Closes the connections without waiting. A blocked read may go on in Redis, and take a job.
    pub(crate) fn disconnect(&self) {
        self.link.close();
    }

    /// Closes the connections so that Redis notices, which ends a blocked read.
    pub(crate) async fn hang_up(&self) {
        self.link.hang_up().await;
    }

    /// Sends a command that is safe to repeat. Boxed, or callers' futures would nest so deeply that
    /// a few levels of their own reach the compiler's recursion limit.
    async fn call(&self, command: &Command) -> Result<Reply> {
        match self.timeout {
            Some(timeout) => Box::pin(self.call_until(command, Instant::now() + timeout)).await,
            None => Box::pin(self.send(command, None)).await,
        }
    }

    async fn call_until(&self, command: &Command, deadline: Instant) -> Result<Reply> {
        let mut retry = Retry::until(deadline);
        loop {
            match self.send(command, Some(retry.deadline)).await {
                Ok(reply) => return Ok(reply),
                Err(error) => retry.after(error).await?,
            }
        }
    }

    async fn send(&self, command: &Command, limit: Option<Instant>) -> Result<Reply> {
        match &self.pin {
            Some(pin) => Box::pin(self.link.send_pinned(command, limit, pin)).await,
            None => self.link.send(command, limit).await,
        }
    }

    /// Calls a script, whose reply is always a list.
    async fn eval(&self, command: Command) -> Result<Items> {
        self.call(&command).await?.list()
    }

    /// Starts a call of a script that answers a resend with its first reply, and does nothing twice: see
    /// `script/once.lua`.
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

/// Starts a call on the partition of a [return address](Partition::return_address), with its id as the first argument.
fn on_parent(script: &'static Script, address: &[u8]) -> Option<Command> {
    let (id, base) = address.split_at_checked(uuid::fmt::Hyphenated::LENGTH)?;
    let command = Command::script(script, net::slot_of(base), 1);
    Some(command.args([base, id].map(bytes::Bytes::copy_from_slice)))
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
