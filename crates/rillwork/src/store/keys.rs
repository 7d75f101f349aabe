//! Key names. The scripts derive the rest from a partition's base, in `lua/include/prelude.lua`.

use std::sync::Arc;

use bytes::Bytes;

use super::net::slot_of;

/// One shard of one queue. All its keys share a hash tag.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Partition {
    pub(crate) queue: Arc<str>,
    pub(crate) shard: usize,
    pub(crate) slot: u16,
    pub(super) base: Bytes,
}

impl Partition {
    /// The first shard, whose metadata speaks for the whole queue.
    pub(super) fn home(prefix: &str, queue: &str) -> Self {
        Self::tagged(prefix, queue.into(), 0, queue)
    }

    pub(super) fn later(prefix: &str, queue: &Arc<str>, shard: usize, salt: u32) -> Self {
        Self::tagged(prefix, Arc::clone(queue), shard, &shard_tag(queue, salt))
    }

    fn tagged(prefix: &str, queue: Arc<str>, shard: usize, tag: &str) -> Self {
        let base = Bytes::from(format!("{prefix}:{{{tag}}}:"));
        Self { queue, shard, slot: slot_of(&base), base }
    }

    pub(super) fn key(&self, name: &str) -> Bytes {
        [&self.base, name.as_bytes()].concat().into()
    }

    pub(super) fn stream(&self, group: &str, lane: Lane) -> Bytes {
        match lane {
            Lane::Redo => self.key(&format!("group:{group}:redo")),
            Lane::First => self.key("stream"),
        }
    }

    pub(crate) fn hint_channel(&self) -> Bytes {
        self.key("hints")
    }
}

/// No name contains `#`, so this is no other queue's tag.
pub(super) fn shard_tag(queue: &str, salt: u32) -> String {
    format!("{queue}#{salt}")
}

pub(super) fn queue_list(prefix: &str) -> Bytes {
    format!("{prefix}:queues").into()
}

/// One of the streams that a group reads on a partition, numbered as in the scripts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Lane {
    /// The group's own retries, replays and hand-backs.
    Redo = 1,
    /// First deliveries, which every group reads.
    First = 2,
}

impl Lane {
    pub(crate) const ALL: [Self; 2] = [Self::Redo, Self::First];

    pub(crate) fn index(self) -> usize {
        self as usize - 1
    }

    pub(super) fn number(self) -> u8 {
        self as u8
    }
}

impl TryFrom<i64> for Lane {
    type Error = ();

    fn try_from(number: i64) -> Result<Self, ()> {
        Self::ALL.into_iter().find(|lane| i64::from(lane.number()) == number).ok_or(())
    }
}
