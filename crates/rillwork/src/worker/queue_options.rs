//! A worker's settings for single queues.

use super::Worker;
use crate::job::Limits;

#[derive(Debug, Default)]
pub(super) struct QueueOptions {
    pub(super) limits: Option<Limits>,
    pub(super) weight: Option<u32>,
    pub(super) slots: Option<usize>,
}

impl Worker {
    /// Declares limits on this group's work on a queue. They are kept in Redis, and hold for all of
    /// the group's workers, also for those that declare none.
    ///
    /// The last worker to start replaces what earlier ones declared, so declare `Limits::new()` to lift
    /// them. An [override](crate::GroupLimits::set_override) wins until it is cleared.
    pub fn limits(mut self, queue: impl Into<String>, limits: Limits) -> Self {
        self.queues.entry(queue.into()).or_default().limits = Some(limits);
        self
    }

    /// While several queues have jobs waiting, this worker starts them in proportion to their
    /// weights: 1 to 1,000, and 1 by default.
    pub fn queue_weight(mut self, queue: impl Into<String>, weight: u32) -> Self {
        self.queues.entry(queue.into()).or_default().weight = Some(weight);
        self
    }

    /// Lets a queue take at most this many of the worker's [slots](Self::concurrency), so that its slow
    /// jobs leave room for the others.
    pub fn queue_slots(mut self, queue: impl Into<String>, slots: usize) -> Self {
        self.queues.entry(queue.into()).or_default().slots = Some(slots);
        self
    }
}
