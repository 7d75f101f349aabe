//! The workflows of a run. They have queues of their own, which only the primary group serves.
//!
//! Each workflow is an *order*, as in a shop. It registers a refund as its compensation, does a step, sleeps, waits for
//! its payment, races a shipment against a child that never ends, and spawns a receipt. The shipment is a workflow too,
//! with a child for each parcel.

use fastrand::Rng;
use rillwork::Job;
use serde::{Deserialize, Serialize};

use crate::{
    ledger::Fate,
    time::{Micros, SECOND, Span},
};

/// The job number that all of these jobs share in the workers' journals. Their notes say which order they belong to.
pub(crate) const ORDER_JOB: u32 = u32::MAX - 1;
pub(crate) const PARCELS: u64 = 5;
pub(crate) const QUEUES: [&str; 4] = [Fulfil::KIND, Ship::KIND, Parcel::KIND, Notify::KIND];
/// For how long after an order's end its refund or receipt may still be on its way or in its queue.
pub(crate) const AFTERMATH: Micros = 8 * SECOND;

/// How an order is meant to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Course {
    Succeeds,
    /// No signal comes, and the wait for it times out.
    Unpaid,
    LosesAParcel,
    /// It loses a parcel once, and is resumed if it dies of that.
    Replayed,
    /// It is cancelled after this time, and succeeds if the cancellation comes too late.
    Cancelled {
        after_millis: u64,
    },
}

impl Course {
    /// The course of this order. The courses take turns, so that even a short stretch of a run has each.
    pub(crate) fn of(number: u64, rng: &mut Rng) -> Self {
        match number % 6 {
            0 => Self::Unpaid,
            1 => Self::LosesAParcel,
            2 => Self::Cancelled { after_millis: rng.u64(..800) },
            3 => Self::Replayed,
            _ => Self::Succeeds,
        }
    }
}

/// What a client did with an order, and heard of it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Purchase {
    pub(crate) number: u64,
    pub(crate) course: Course,
    /// From the start of its enqueue until its result came.
    pub(crate) life: Span,
    /// When `cancel` said that it had stopped the job.
    pub(crate) cancelled_at: Option<Micros>,
    pub(crate) was_replayed: bool,
    pub(crate) fate: Fate,
}

// An outage fails the attempt that meets it, so each of these job types allows many retries.

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "fulfil", groups = ["red"], shards = 2, output = u64, max_retries = 50, backoff = "20ms")]
pub(crate) struct Fulfil {
    pub(crate) number: u64,
    pub(crate) course: Course,
}

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "ship", groups = ["red"], output = u64, max_retries = 50, backoff = "20ms")]
pub(crate) enum Ship {
    Parcels {
        order: u64,
        course: Course,
    },
    /// It waits until it is cancelled.
    Never,
}

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "parcel", groups = ["red"], shards = 3, output = u64, max_retries = 50, backoff = "20ms")]
pub(crate) struct Parcel {
    /// Its order's number times [`PARCELS`], plus its position. This is also its output.
    pub(crate) label: u64,
    pub(crate) course: Course,
}

#[derive(Serialize, Deserialize, Job)]
#[job(kind = "notify", groups = ["red"], max_retries = 50, backoff = "20ms")]
pub(crate) enum Notify {
    Refund(u64),
    Receipt(u64),
}

/// The value of an order's signal.
pub(crate) fn payment_for(order: u64) -> u64 {
    order * 1000
}

/// Changes if a parcel's output is missing, doubled or out of its place.
pub(crate) fn checksum(labels: impl IntoIterator<Item = u64>) -> u64 {
    (1..).zip(labels).map(|(position, label)| position * label).sum()
}

pub(crate) fn labels_of(order: u64) -> std::ops::Range<u64> {
    order * PARCELS..(order + 1) * PARCELS
}
