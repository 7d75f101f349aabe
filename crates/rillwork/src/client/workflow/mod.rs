//! Reaching a workflow from outside: signalling it, and seeing what it has done and waits for.

#[cfg(feature = "testing")]
mod recorded;
mod signal;
mod suspended;
mod timeline;

#[cfg(feature = "testing")]
pub(super) use self::recorded::RecordedWorkflows;
pub use self::{
    signal::SendSignal,
    suspended::SuspendedJob,
    timeline::{ChildJob, Timeline, TimelineEntry, TimelineKind, TimelineState},
};
