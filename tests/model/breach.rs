//! How the library can differ from the reference.

use std::fmt;

pub(crate) type Checked<T = ()> = Result<T, Breach>;

#[derive(Debug, Clone)]
pub(crate) struct Breach {
    pub(crate) kind: Kind,
    pub(crate) detail: String,
}

/// What sort of breach it is. A shrunk case must fail with the same kind, so that shrinking stays on one bug.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A job that has not ended is nowhere, or a dead letter is missing.
    Lost,
    /// A job is in two places, or twice in one.
    Double,
    Misplaced,
    /// A job started when it was not allowed to, or not as it was enqueued.
    Start,
    /// A job that may start does not, or work in the background does not end.
    Stuck,
    Reply,
    Status,
    Stats,
    Search,
    /// Something stays in Redis after the job that it belongs to.
    Residue,
}

impl Kind {
    pub(crate) fn because(self, detail: impl fmt::Display) -> Breach {
        Breach { kind: self, detail: detail.to_string() }
    }

    pub(crate) fn unless(self, holds: bool, detail: impl FnOnce() -> String) -> Checked {
        if holds { Ok(()) } else { Err(self.because(detail())) }
    }

    pub(crate) fn unless_equal<T>(self, what: impl fmt::Display, found: &T, expected: &T) -> Checked
    where
        T: PartialEq + fmt::Debug,
    {
        self.unless(found == expected, || format!("{what}: found {found:?}, expected {expected:?}"))
    }
}

impl From<rillwork::Error> for Breach {
    fn from(error: rillwork::Error) -> Self {
        Kind::Reply.because(format_args!("a call failed with {:?}: {error}", error.kind()))
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.detail)
    }
}
