//! Counting, listing and fetching, which change nothing.

mod counts;
mod lookup;
mod monitor;
mod times;

pub(crate) use self::{
    counts::Counts,
    lookup::Lookup,
    monitor::{Outcomes, ServerFacts, WorkerRow},
};
