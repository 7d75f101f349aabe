//! Jobs whose handlers wait: their journals, signals and children. Start at `state.lua`.

mod journal;
mod signal;
mod tend;

pub use self::signal::SignalOutcome;
pub(crate) use self::{
    journal::{Answer, Ask, Effect, JournalPage, JournalRequest, JournalWrite, NEVER, Suspension},
    signal::{Sent, signal_token},
};
