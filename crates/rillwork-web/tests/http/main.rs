//! The dashboard's routes, against a real server.

#![expect(clippy::unwrap_used, reason = "a broken fixture fails its test by panicking")]

mod acting;
mod api;
mod causes;
mod dead;
mod findings;
mod guard;
mod job;
mod jobs;
mod lists;
mod long_actions;
mod metrics;
mod mounting;
mod outboxes;
mod queues;
mod routes;
mod support;
mod tenants;
mod times;
mod topologies;
mod workflows;
