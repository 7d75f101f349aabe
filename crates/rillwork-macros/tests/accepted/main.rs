//! Programs that the derives must accept.

#![deny(warnings)]

mod handlers;
mod jobs;
