//! What a suspended job waits for.

use std::{fmt, time::SystemTime};

use bytes::{Buf, BufMut};

use crate::job::{Extensions, Tag, time};

/// A suspended job's header names this many of its waits.
const MOST_NAMED: usize = 10;

/// One of the waits of a [suspended](crate::JobState::Suspended) job. It prints as in `signal "paid"`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WaitingFor {
    pub(crate) kind: WaitKind,
    pub(crate) name: String,
    pub(crate) until: Option<u64>,
}

/// What sort of thing a job waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WaitKind {
    /// A time.
    Sleep,
    /// A signal.
    Signal,
    /// One child or many.
    Call,
}

impl WaitingFor {
    /// What sort of wait it is.
    pub fn kind(&self) -> WaitKind {
        self.kind
    }

    /// The name that the handler gave it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// When a sleep ends, or a wait for a signal times out.
    pub fn until(&self) -> Option<SystemTime> {
        self.until.map(time::from_unix_millis)
    }

    pub(crate) fn write_all(waits: &[Self], extensions: &mut Extensions) {
        for wait in waits.iter().take(MOST_NAMED) {
            let mut record = vec![wait.kind as u8];
            record.put_uint(wait.until.unwrap_or(0), 6);
            record.put_slice(wait.name.as_bytes());
            extensions.push(Tag::WAIT, &record);
        }
    }

    pub(crate) fn read_all(extensions: &Extensions) -> Vec<Self> {
        let read = |mut record: &[u8]| {
            let kinds = [WaitKind::Sleep, WaitKind::Signal, WaitKind::Call];
            let kind = *kinds.get(usize::from(record.try_get_u8().ok()?))?;
            let until = Some(record.try_get_uint(6).ok()?).filter(|&until| until > 0);
            Some(Self { kind, name: String::from_utf8_lossy(record).into_owned(), until })
        };
        extensions.all(Tag::WAIT).filter_map(read).collect()
    }
}

impl fmt::Display for WaitKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sleep => "sleep",
            Self::Signal => "signal",
            Self::Call => "call",
        })
    }
}

impl fmt::Display for WaitingFor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.kind, self.name)
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use testbed::fuzz::mutate;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_wait_is_skipped_or_round_trips(seed: u64) {
            let [mut valid, mut damaged, mut again] = <[Extensions; 3]>::default();
            let waits = [WaitingFor { kind: WaitKind::Signal, name: "payé".into(), until: Some(7) }];
            WaitingFor::write_all(&waits, &mut valid);
            assert_eq!(WaitingFor::read_all(&valid), waits);
            damaged.push(Tag::WAIT, &mutate(valid.get(Tag::WAIT).unwrap(), seed));
            let waits = WaitingFor::read_all(&damaged);
            WaitingFor::write_all(&waits, &mut again);
            assert_eq!(WaitingFor::read_all(&again), waits);
        }
    }
}
