//! Queues, their shards, groups and settings, and the names of their keys.

mod declare;
mod groups;
pub(super) mod keys;
pub(super) mod listing;
mod reach;
mod settings;
mod shards;

pub(super) use self::declare::KnownFormats;
pub(crate) use self::{
    declare::{Layout, Plan},
    keys::{Lane, Partition},
    reach::Reachable,
    settings::{Setting, Settings},
};
