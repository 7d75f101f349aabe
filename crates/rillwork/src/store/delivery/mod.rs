//! Getting jobs to workers: streams, due times and hints.

mod entry;
mod hints;
mod member;
mod promote;
mod read;

use std::time::Duration;

pub(super) use self::entry::all_bytes;
pub(crate) use self::{
    entry::{Delivery, Entry, Rows, Start},
    hints::{Hint, HintListener},
    member::Member,
    read::{Found, Stream},
};

/// The scripts give a wait in microseconds, and -1 for none.
pub(super) fn wait_from(micros: i64) -> Option<Duration> {
    u64::try_from(micros).ok().map(Duration::from_micros)
}
