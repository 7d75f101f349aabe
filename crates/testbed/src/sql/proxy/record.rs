//! What clients have sent, up to a limit.

use std::collections::BTreeMap;
use std::fmt;

const LIMIT: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Record {
    /// The bytes sent on each connection, joined so that a marker is found even if it spans two reads.
    streams: BTreeMap<usize, Vec<u8>>,
    opened: usize,
    size: usize,
}

impl Record {
    /// The number of a new stream.
    pub(super) fn open(&mut self) -> usize {
        self.opened += 1;
        self.opened
    }

    pub(super) fn append(&mut self, stream: usize, bytes: &[u8]) {
        self.size = self.size.saturating_add(bytes.len());
        if self.size <= LIMIT {
            self.streams.entry(stream).or_default().extend_from_slice(bytes);
        }
    }

    /// How often `marker` was sent. `None` past the limit, where a count could be too low.
    pub(super) fn count(&self, marker: &[u8]) -> Option<usize> {
        let counts = self.streams.values().map(|stream| occurrences(stream, marker));
        (self.size <= LIMIT).then(|| counts.sum())
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record").field("size", &self.size).finish_non_exhaustive()
    }
}

pub(super) fn occurrences(bytes: &[u8], marker: &[u8]) -> usize {
    bytes.windows(marker.len()).filter(|window| *window == marker).count()
}
