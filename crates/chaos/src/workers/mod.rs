//! The worker processes, what they do with a job, and how they record it.

mod actor;
pub(crate) mod effects;
pub(crate) mod fleet;
mod fulfilment;
pub(crate) mod journal;
pub(crate) mod worker;
