//! Counting, listing and fetching, which change nothing.

mod counts;
mod lookup;
mod monitor;

pub(crate) use self::{
    counts::Counts,
    lookup::Lookup,
    monitor::{Outcomes, ServerFacts, WorkerRow},
};
