//! Reading what queues, groups, workers and servers are doing. Nothing here changes a job.

mod history;
mod page;
mod pending;
mod reach;
mod servers;
mod stats;
mod stored_job;
mod survey;
mod timings;
mod workers;

pub use self::{
    history::Minute,
    page::{Cursor, List, Page},
    pending::{Pending, PendingEntries, PendingEntry, PendingSummary},
    reach::QueuesInReach,
    servers::ServerInfo,
    stats::Stats,
    stored_job::StoredJob,
    survey::{QueueInfo, Survey},
    timings::Timings,
    workers::WorkerInfo,
};
pub(super) use self::{page::Window, stored_job::deref_to_stored_job};
