//! The state of an *outbox*: a table in which jobs wait until a *relay* moves them to Redis.
//!
//! The crate `rillwork-sql` is such an outbox. [`Client::outboxes`](crate::Client::outboxes) gives a [`Report`] on each.

pub use crate::client::outbox::Report;
// The parts from which `rillwork-sql` is built.
#[doc(hidden)]
pub use crate::client::outbox::{Courier, Delivered, Nudges, Parcel, Shard, Stamp, find, nudge};
