//! Queues, their shards, groups and settings, and the names of their keys.
//!
//! A queue's first shard is its *home*. Each later shard has a *salt*, a number in its hash tag that picks its cluster
//! slot. A partition's *base* is the text with which all its keys start. The *primary* group is the one whose endings
//! count for unique keys, results and batches.

mod declare;
mod groups;
pub(super) mod keys;
mod settings;
mod shards;

pub(super) use self::declare::KnownFormats;
pub(crate) use self::{
    declare::{Layout, Plan},
    keys::{Lane, Partition},
    settings::{Setting, Settings},
};
