//! Priorities, limits and pauses: which job may start, and when.

mod changing_order;
mod concurrency;
mod cost;
mod endings;
mod filed;
mod looks;
mod order;
mod pausing;
mod priorities;
mod probe;
mod rates;
mod rig;
mod shards;
mod shares;
mod startable;
mod stored_limits;
mod tenants;
