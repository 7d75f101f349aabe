//! Searching for jobs, their history and logs, and erasing them.

mod acting;
mod bounds;
mod counting;
mod erasing;
mod finished;
mod fixtures;
mod leftovers;
mod listing;
mod logs;
mod pasting;
mod tags;
