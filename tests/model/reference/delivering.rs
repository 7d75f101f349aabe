//! Parcels: jobs that the relay of a SQL outbox sends. The queue takes each once however often it is sent, since the
//! parcel's *stamp* identifies it.

use super::{Intake, Queue};
use crate::case::{Number, Spec};

/// Jobs that are sent together, always with the same stamps.
#[derive(Debug)]
pub(crate) struct Consignment {
    pub(crate) jobs: Vec<Spec>,
    /// How many of `jobs`, counted from the front, the queue has taken.
    pub(crate) taken: usize,
}

impl Consignment {
    pub(crate) fn is_taken(&self) -> bool {
        self.taken == self.jobs.len()
    }
}

impl Queue {
    /// Enqueues the jobs that are not taken yet, and stops at the first that finds no room. Gives the index and the
    /// result of each that it takes.
    pub(crate) fn deliver(&mut self, first: Number) -> Vec<(usize, Intake)> {
        let Consignment { jobs, taken } = self.consignments.remove(&first).unwrap();
        let intakes = jobs[taken..].iter().map(|&spec| self.enqueue(spec, self.room() > 0));
        let new: Vec<_> = (taken..).zip(intakes.take_while(|&it| it != Intake::Full)).collect();
        self.consignments.insert(first, Consignment { jobs, taken: taken + new.len() });
        new
    }
}
