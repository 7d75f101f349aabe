//! The marks on a job that waits for another worker.

use crate::job::Tag;

impl Tag {
    /// When a worker first put the job back because it lacked a codec or a key.
    pub(crate) const CODEC_MISSING_SINCE: Self = Self(26);
    pub(crate) const PUT_BACK: [Self; 3] =
        [Self::UNHANDLED_SINCE, Self::UNDECODABLE_SINCE, Self::CODEC_MISSING_SINCE];
}
