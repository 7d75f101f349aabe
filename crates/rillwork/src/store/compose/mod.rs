//! Jobs that build on others: steps, follow-ups and batches.

mod batch;
mod notes;
mod relay;

pub(crate) use self::{notes::Note, relay::FollowUp};
