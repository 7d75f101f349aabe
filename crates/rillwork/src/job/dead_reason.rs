use std::fmt;

/// Why a job became a dead letter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeadReason {
    /// Its last attempt ended in an error, a panic or a timeout.
    Exhausted,
    /// Its handler returned [`JobError::permanent`](crate::JobError::permanent).
    Permanent,
    /// Its payload does not fit the handler's job type.
    Undecodable,
    /// Its stream entry is not a job.
    Malformed,
    /// No worker could handle its kind or format for a long time.
    Unhandled,
    /// It killed the process of a worker that ran nothing else.
    Crashed,
    /// It did not start by its deadline.
    Expired,
    /// A reason that a later release recorded.
    Other,
    /// Its payload, a step, a signal or a child's output has been changed since a [codec](crate::Codec) made it.
    Damaged,
}

impl DeadReason {
    const KNOWN: [Self; 8] = [
        Self::Exhausted,
        Self::Permanent,
        Self::Undecodable,
        Self::Malformed,
        Self::Unhandled,
        Self::Crashed,
        Self::Expired,
        Self::Damaged,
    ];

    /// The word stored in Redis.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Exhausted => "exhausted",
            Self::Permanent => "permanent",
            Self::Undecodable => "undecodable",
            Self::Malformed => "malformed",
            Self::Unhandled => "unhandled",
            Self::Crashed => "crashed",
            Self::Expired => "expired",
            Self::Damaged => "damaged",
            Self::Other => "other",
        }
    }

    pub(crate) fn parse(word: &str) -> Self {
        Self::KNOWN.into_iter().find(|reason| reason.as_str() == word).unwrap_or(Self::Other)
    }
}

impl fmt::Display for DeadReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
