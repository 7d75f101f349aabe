//! Requests with an idempotency key. The queue takes each of their jobs once, however often the request is made.

use super::{Intake, Queue};
use crate::case::{Number, Spec};

/// A request's jobs, each with whether it has been taken: stored, or found to be a duplicate.
#[derive(Debug)]
pub(crate) struct Request(pub(crate) Vec<(Spec, bool)>);

impl Request {
    pub(crate) fn new(jobs: &[Spec]) -> Self {
        Self(jobs.iter().map(|&spec| (spec, false)).collect())
    }

    pub(crate) fn is_taken(&self) -> bool {
        self.0.iter().all(|&(_, is_taken)| is_taken)
    }
}

impl Queue {
    /// Makes the request, and gives each job's result, or `None` if an earlier call has taken the job. It goes on past
    /// a job that finds no room, since a later one may be a duplicate and need none.
    pub(crate) fn request(&mut self, first: Number) -> Vec<Option<Intake>> {
        let mut request = self.requests.remove(&first).unwrap();
        let take = |(spec, is_taken): &mut (Spec, bool)| {
            let intake = (!*is_taken).then(|| self.enqueue(*spec, self.room() > 0));
            *is_taken = intake != Some(Intake::Full);
            intake
        };
        let intakes = request.0.iter_mut().map(take).collect();
        self.requests.insert(first, request);
        intakes
    }
}
