//! Runs the released library and the present code on the same queues. Each runs as real processes of one
//! [program](../../src/main.rs), the *driver*.

#![expect(clippy::unwrap_used, reason = "a broken fixture fails its test by panicking")]

mod deploys;
mod journal;
mod programs;
mod site;
mod staged;
mod upgrades;
