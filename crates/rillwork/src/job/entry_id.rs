use std::fmt;

use bytes::{BufMut, BytesMut};

/// The id that Redis gives a stream entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct EntryId {
    pub(crate) millis: u64,
    pub(crate) sequence: u64,
}

impl EntryId {
    pub(crate) const USUAL_TEXT_BYTES: usize = 18;

    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let (millis, sequence) = std::str::from_utf8(text).ok()?.split_once('-')?;
        Some(Self { millis: millis.parse().ok()?, sequence: sequence.parse().ok()? })
    }

    /// The same text as `Display` gives, at a fraction of the cost.
    pub(crate) fn write(self, out: &mut BytesMut) {
        let mut digits = itoa::Buffer::new();
        out.put_slice(digits.format(self.millis).as_bytes());
        out.put_u8(b'-');
        out.put_slice(digits.format(self.sequence).as_bytes());
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.millis, self.sequence)
    }
}
