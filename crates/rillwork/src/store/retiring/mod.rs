//! Emptying a queue into another, and deleting it.

mod delete;
mod deserted;
mod moving;
