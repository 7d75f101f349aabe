//! What a worker tells of itself: its health, its counts and its warnings.

mod health;
mod meter;
#[cfg(feature = "metrics")]
mod metrics;
mod sampler;
mod throttle;

pub use self::health::Health;
pub(super) use self::{
    health::{Phase, Reporter},
    meter::{Event, Meter},
    throttle::Throttle,
};
