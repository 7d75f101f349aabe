//! No job is lost, stuck or needlessly run twice when workers or Redis fail.

mod crashes;
mod deploys;
mod fleet;
mod full_server;
mod health;
mod late_outcomes;
#[cfg(target_os = "linux")]
mod leaks;
mod leases;
mod lost_counts;
mod lost_replies;
mod outages;
mod overdue;
mod producers;
mod refused_writes;
mod shutdown;
#[path = "../../src/bin/fault_worker/step.rs"]
mod step;
mod suspects;
mod takeover;
