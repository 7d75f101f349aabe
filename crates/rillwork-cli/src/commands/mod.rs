//! The subcommands.

pub(crate) mod dead;
pub(crate) mod delayed;
pub(crate) mod doctor;
pub(crate) mod enqueue;
pub(crate) mod groups;
pub(crate) mod history;
pub(crate) mod import;
pub(crate) mod job;
pub(crate) mod jobs;
pub(crate) mod limits;
pub(crate) mod outbox;
pub(crate) mod pause;
pub(crate) mod pending;
pub(crate) mod queues;
pub(crate) mod result;
mod retiring;
pub(crate) mod schedules;
pub(crate) mod serve;
pub(crate) mod signal;
pub(crate) mod stats;
pub(crate) mod suspended;
pub(crate) mod tenants;
pub(crate) mod unique;
mod upgrade;
pub(crate) mod workers;
