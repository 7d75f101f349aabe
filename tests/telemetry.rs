//! Metrics and traces. It is a program of its own, since a recorder and a subscriber are global.

#![expect(clippy::unwrap_used, reason = "a helper fails its test by panicking")]

#[path = "telemetry/metrics.rs"]
mod metrics;
#[expect(dead_code, reason = "the suite uses the rest")]
#[path = "suite/support.rs"]
mod support;
#[path = "telemetry/traces.rs"]
mod traces;
