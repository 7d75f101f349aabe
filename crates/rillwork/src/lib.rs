//! Background jobs on Redis Streams consumer groups.
//!
//! Derive [`Job`] for a type, implement [`Handler`] for it, enqueue jobs with a [`Client`], and run
//! them with a [`Worker`].
//!
//! ```no_run
//! use rillwork::{Client, Context, Handler, Job, JobResult, Worker, async_trait};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Serialize, Deserialize, Job)]
//! #[job(kind = "welcome", max_retries = 5, backoff = "1s", timeout = "30s")]
//! struct Welcome {
//!     to: String,
//! }
//!
//! struct Mailer;
//!
//! #[async_trait]
//! impl Handler<Welcome> for Mailer {
//!     async fn handle(&self, job: Welcome, ctx: Context) -> JobResult {
//!         println!("hello {}, attempt {}", job.to, ctx.attempt());
//!         Ok(())
//!     }
//! }
//!
//! #[tokio::main]
//! async fn main() -> rillwork::Result<()> {
//!     let client = Client::from_env().await?;
//!     client.enqueue(Welcome { to: "ada".into() }).await?;
//!     Worker::new("mailers").register(Mailer).run().await
//! }
//! ```
//!
//! A job whose enqueue returned `Ok` ends done or as a dead letter, as long as Redis keeps its
//! data. It can run more than once if its worker dies, so handlers must be idempotent.

mod client;
mod error;
mod handler;
mod job;
pub mod outbox;
mod store;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(feature = "opentelemetry")]
mod trace;
mod worker;

pub use async_trait::async_trait;
pub use rillwork_macros::{Handler, Job};

// These serve the command and the dashboard.
#[doc(hidden)]
pub use crate::client::{Cause, Examine, Finding, QueueInfo, QueuesInReach, Severity, Survey};
#[cfg(feature = "job-log")]
pub use crate::handler::JobLog;
#[cfg(feature = "compression")]
pub use crate::job::Compression;
#[cfg(feature = "encryption")]
pub use crate::job::Encryption;
pub use crate::{
    client::{
        AwaitResult, Batch, BulkError, ChildJob, Client, ClientBuilder, Cursor, DeadLetter,
        DeadLetterSweep, DeadLetters, DelayedJob, DelayedJobs, Enqueue, EnqueueAll, EnqueueBatch,
        EnqueueMiddleware, FoundJob, GroupLimits, Imported, IntoNewJob, JobCursor, JobHandle,
        JobPage, JobState, JobStatus, Jobs, KeepFinished, List, ListImport, Minute, NewJob,
        Outgoing, Page, Pause, Pending, PendingEntries, PendingEntry, PendingSummary, QueueMove,
        Reference, Replay, ScanProgress, Schedule, ScheduleInfo, Schedules, SendSignal, ServerInfo,
        Stats, StoredJob, SuspendedJob, Tenant, TenantStats, Tenants, Timeline, TimelineEntry,
        TimelineKind, TimelineState, Timings, UpgradeQueue, WorkerInfo,
    },
    error::{Error, ErrorKind, Result},
    handler::{
        AwaitSignal, AwaitSignalWithin, BatchHandler, Call, CallAll, CallOutcomes, Context,
        FollowUpAll, Handler, JobError, JobErrorKind, JobResult, Middleware, Next, OnAbort, Race,
        Sleep, SlotGuard, Spawn, Wait, Winner,
    },
    job::{
        AttemptLog, Backoff, BatchFailure, BatchOutcome, Codec, CodecError, DeadReason,
        FailedAttempt, Histogram, Job, JobId, JobKind, JobKindBuilder, JobOptions, Limits,
        LogEvent, PastRun, Priority, Run, TenantLimits, WaitKind, WaitingFor,
    },
    store::{Cancellation, Confirm, Credentials, SignalOutcome, Tls},
    worker::{Consumer, Health, Pulled, Worker},
};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    testbed::seeded!()
}

/// For tests that never call Redis.
#[cfg(test)]
static IDLE_CLIENT: std::sync::LazyLock<Client> = std::sync::LazyLock::new(|| {
    Client::builder().url(testbed::fuzz::idle_url()).connect_lazy().expect("the URL is valid")
});
