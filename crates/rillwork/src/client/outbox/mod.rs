//! Jobs that wait in a database on their way to Redis. See [`crate::outbox`].
//!
//! A *parcel* is an encoded job, stored as a row. A *relay* reads the rows and hands them to a *courier*, which
//! delivers them to one queue. Each parcel goes with a *stamp*, by which Redis skips a second copy. A *nudge* wakes the
//! relays after a commit, and a *report* is a relay's count of the rows that wait.

mod courier;
mod nudges;
mod parcel;
mod report;

pub use self::{
    courier::{Courier, Delivered, Shard, Stamp},
    nudges::{Nudges, nudge},
    parcel::Parcel,
    report::Report,
};
use crate::{
    client::{Client, JobHandle},
    error::Result,
    job::{JobId, name},
};

/// The handle of a job that came as a [`Parcel`]. There is none until it is delivered, nor once it has succeeded without
/// being tracked. Unlike [`Client::find`] this reads no other job, so it can be asked often.
#[doc(hidden)]
pub async fn find<T>(client: &Client, queue: &str, id: JobId) -> Result<Option<JobHandle<T>>> {
    name::check_queue(queue)?;
    let partitions = client.store().describe(queue).await?.map(|layout| layout.partitions);
    client.find_by(partitions.unwrap_or_default(), id, false).await
}
