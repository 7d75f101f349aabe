//! Following single jobs, and building larger work from them.

mod batches;
mod cancelling;
pub(crate) mod fixtures;
mod follow_ups;
mod footprint;
mod handles;
mod honest_status;
mod middleware;
mod primary;
mod relaying;
mod results;
mod status;
mod steps;
