//! The parts from which an *outbox* is built: a table in which jobs wait until a *relay* moves them to Redis.
//!
//! The crate `rillwork-sql` is such an outbox, and its users need nothing here but perhaps
//! [`Client::outboxes`](crate::Client::outboxes). For another database, pack each job as a [`Parcel`] and store that.
//! The relay then gives each a shard and a number, stores those too, and has a [`Courier`] deliver them.

pub use crate::client::outbox::{
    Courier, Delivered, Nudges, Parcel, Report, Shard, Stamp, find, nudge,
};
