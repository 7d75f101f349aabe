//! The job that the tests give this program.

use rillwork::Job;
use serde::{Deserialize, Serialize};

/// A number to tell the job by, and what its handler does.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, Job)]
#[job(kind = "step", groups = ["workers"], max_retries = 2, backoff = "0s")]
pub(crate) struct Step(pub(crate) u32, pub(crate) Act);

/// Times are in milliseconds.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Act {
    Succeed,
    Sleep(u64),
    BlockThread(u64),
    FailOnce,
    PanicOnce,
    Reject,
    AbortProcess,
    /// Waits until the worker has an order: `succeed`, `fail` or `reject`.
    Obey,
    /// Fails as soon as it is cancelled.
    GiveWay,
}
