//! The wall clock, which the servers and all processes of a run share.

use std::time::{Duration, SystemTime};

/// Microseconds since 1970, or a number of them.
pub(crate) type Micros = u64;

pub(crate) const SECOND: Micros = 1_000_000;

pub(crate) fn now() -> Micros {
    micros(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

pub(crate) const fn micros(duration: Duration) -> Micros {
    duration.as_secs() * SECOND + duration.subsec_micros() as Micros
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) from: Micros,
    pub(crate) to: Micros,
}

impl Span {
    pub(crate) fn since(from: Micros) -> Self {
        Self { from, to: now() }
    }

    pub(crate) fn length(self) -> Micros {
        self.to.saturating_sub(self.from)
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.from <= other.to && other.from <= self.to
    }

    pub(crate) fn extended(self, by: Micros) -> Self {
        Self { to: self.to.saturating_add(by), ..self }
    }
}
