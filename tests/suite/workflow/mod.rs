//! Handlers that wait.

mod children;
mod compensation;
mod deaths;
mod endings;
mod failover;
mod faults;
mod fixtures;
mod groups;
mod limits;
mod meeting;
mod mistakes;
mod races;
mod replays;
mod signals;
mod sleeping;
mod staged_batches;
mod timelines;
