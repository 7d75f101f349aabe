//! What a batch's callback is told.

use super::{Extensions, JobId, Tag};

const FAILURE_BYTES: usize = 17;

/// How the jobs of a batch ended. Its callback gets this from [`Context::batch_outcome`](crate::Context::batch_outcome).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BatchOutcome {
    total: u64,
    failed: u64,
    failures: Vec<(JobId, BatchFailure)>,
}

/// Why a job of a batch is not done.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BatchFailure {
    /// It became a dead letter.
    Dead,
    /// It was cancelled.
    Cancelled,
    /// It did not start by its deadline.
    Expired,
}

impl BatchOutcome {
    pub(crate) fn read(extensions: &Extensions) -> Option<Self> {
        let (total, failed) = extensions.pair(Tag::BATCH_COUNTS)?;
        let rows = extensions.all(Tag::BATCH_FAILED).flat_map(|rows| rows.chunks(FAILURE_BYTES));
        let failures = rows.filter_map(|row| {
            let (id, ending) = row.split_first_chunk()?;
            let failure = match ending {
                [2] => BatchFailure::Cancelled,
                [3] => BatchFailure::Expired,
                _ => BatchFailure::Dead,
            };
            Some((JobId::from_bytes(*id), failure))
        });
        Some(Self { total, failed, failures: failures.collect() })
    }

    /// What [`read`](Self::read) takes, as a script writes it for a real batch.
    #[cfg(feature = "testing")]
    pub(crate) fn write(total: u64, failures: &[(JobId, BatchFailure)], to: &mut Extensions) {
        to.push(Tag::BATCH_COUNTS, &[total, failures.len() as u64].map(u64::to_be_bytes).concat());
        for some in failures[..failures.len().min(50_000)].chunks(3000) {
            let rows = some
                .iter()
                .flat_map(|(id, why)| id.as_bytes().iter().copied().chain([*why as u8 + 1]));
            to.push(Tag::BATCH_FAILED, &rows.collect::<Vec<_>>());
        }
    }

    /// How many jobs the batch had.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// How many of them died, expired or were cancelled.
    pub fn failed(&self) -> u64 {
        self.failed
    }

    /// The first 50,000 of those, in the order in which they were reported.
    pub fn failed_jobs(&self) -> &[(JobId, BatchFailure)] {
        &self.failures
    }
}
