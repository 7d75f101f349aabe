//! Programs that the derives must accept.

#![expect(clippy::unused_async, reason = "a handler's method is async whatever it does")]

mod handlers;
mod jobs;
mod templates;
