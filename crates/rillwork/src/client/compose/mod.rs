//! Jobs that are enqueued by the end of other jobs.

mod batch;
mod follow_up;

pub use self::batch::{Batch, EnqueueBatch};
