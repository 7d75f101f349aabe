//! The job types of the scene. Each job is told apart by a name, which says what state it was left in.

use std::time::Duration;

use rillwork::Job;
use serde::{Deserialize, Serialize};

pub(super) const MAIL: &str = "mail";
pub(super) const QUEUES: [&str; 6] = ["click", "idle", MAIL, "payment", "summary", "tick"];
pub(super) const AUDIT: &str = "audit";
pub(super) const LIST: &str = "old-queue";
/// A hash from the names of jobs to their handles, as a user's database would keep them.
pub(super) const HANDLES: &str = "handles";
/// Long enough that it has not passed whenever a fixture is opened.
pub(super) const AGES: Duration = Duration::from_secs(90 * 365 * 24 * 3600);
pub(super) const LEASE: Duration = Duration::from_millis(500);

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "mail", groups = ["workers", "audit"])]
pub(super) struct Mail {
    pub(super) name: String,
}

pub(super) fn mail(name: &str) -> Mail {
    Mail { name: name.into() }
}

/// Its output is the length of its name.
#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "report", queue = "mail", output = usize)]
pub(super) struct Report(pub(super) String);

/// The worker of the scene has no handler for it.
#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "survey", queue = "mail")]
pub(super) struct Survey(pub(super) String);

/// The callback of a batch, or a follow-up. The scene has no worker for its queue.
#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "summary")]
pub(super) struct Summary(pub(super) String);

/// Runs in order within its key.
#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "payment")]
pub(super) struct Payment(pub(super) String);

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "click", shards = 3)]
pub(super) struct Click(pub(super) String);

#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "tick")]
pub(super) struct Tick(pub(super) String);

/// Its queue has a limit and no jobs, so its worker waits for a hint.
#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "idle")]
pub(super) struct Idle;
