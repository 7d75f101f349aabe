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
        let dash = text.iter().rposition(|&byte| byte == b'-')?;
        Some(Self { millis: number(&text[..dash])?, sequence: number(&text[dash + 1..])? })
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

/// Runs for every job, so it skips the check for UTF-8 that `str::parse` would need.
fn number(digits: &[u8]) -> Option<u64> {
    digits.first()?;
    digits.iter().try_fold(0_u64, |sum, digit| {
        sum.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into())
    })
}
