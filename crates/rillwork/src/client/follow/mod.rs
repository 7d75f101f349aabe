//! Following one job by its handle: its status, its result, and cancelling it.

mod end_waiters;
mod handle;
mod lookup;
mod result;
mod status;

pub(super) use self::{end_waiters::EndWaiters, handle::MOST_MOVES};
pub use self::{
    handle::JobHandle,
    result::AwaitResult,
    status::{JobState, JobStatus},
};
