//! Jobs that recur.

mod declared;
mod schedule;

pub use self::{
    declared::{ScheduleInfo, Schedules},
    schedule::Schedule,
};
