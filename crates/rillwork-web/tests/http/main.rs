//! The dashboard's routes, against a real server.

#![expect(clippy::unwrap_used, reason = "a broken fixture fails its test by panicking")]

mod dead;
mod guard;
mod job;
mod lists;
mod metrics;
mod mounting;
mod queues;
mod support;
mod tenants;
mod workflows;
