//! Key names. The scripts derive the rest from a partition's base, in `lua/include/prelude.lua`.

use std::sync::Arc;

use bytes::Bytes;

use super::net::slot_of;
use crate::job::Priority;

/// One shard of one queue. All its keys share a hash tag.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Partition {
    pub(crate) queue: Arc<str>,
    pub(crate) shard: usize,
    pub(crate) slot: u16,
    /// What a later shard has in its hash tag.
    pub(super) salt: Option<u32>,
    pub(super) base: Bytes,
}

impl Partition {
    /// The first shard, whose metadata speaks for the whole queue.
    pub(crate) fn home(prefix: &str, queue: &str) -> Self {
        Self::tagged(prefix, queue.into(), 0, queue)
    }

    pub(super) fn later(prefix: &str, queue: &Arc<str>, shard: usize, salt: u32) -> Self {
        Self {
            salt: Some(salt),
            ..Self::tagged(prefix, Arc::clone(queue), shard, &shard_tag(queue, salt))
        }
    }

    fn tagged(prefix: &str, queue: Arc<str>, shard: usize, tag: &str) -> Self {
        let base = Bytes::from(format!("{prefix}:{{{tag}}}:"));
        Self { queue, shard, slot: slot_of(&base), salt: None, base }
    }

    pub(super) fn key(&self, name: &str) -> Bytes {
        [&self.base, name.as_bytes()].concat().into()
    }

    pub(super) fn stream(&self, group: &str, lane: Lane) -> Bytes {
        let suffix = match lane.priority() {
            Priority::Normal => "",
            Priority::High => ":high",
            Priority::Low => ":low",
        };
        if lane.is_first() {
            self.key(&format!("stream{suffix}"))
        } else {
            self.key(&format!("group:{group}:redo{suffix}"))
        }
    }

    pub(super) fn result_channel(&self) -> Bytes {
        self.key("results")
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

/// One of the streams that a group reads on a partition, numbered as in the scripts. Each priority
/// has two.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Lane(u8);

impl Lane {
    /// The group's own retries, replays and hand-backs.
    pub(crate) const REDO: Self = Self(1);
    /// First deliveries, which every group reads.
    pub(crate) const FIRST: Self = Self(2);
    pub(crate) const NORMAL: [Self; 2] = [Self::REDO, Self::FIRST];
    pub(crate) const ALL: [Self; 6] = [Self(1), Self(2), Self(3), Self(4), Self(5), Self(6)];

    pub(crate) fn in_use(has_priorities: bool) -> &'static [Self] {
        if has_priorities { &Self::ALL } else { &Self::NORMAL }
    }

    pub(crate) fn first_of(priority: Priority) -> Self {
        Self(2 * priority.rank() + Self::FIRST.0)
    }

    pub(crate) fn is_first(self) -> bool {
        self.0.is_multiple_of(2)
    }

    pub(crate) fn priority(self) -> Priority {
        Priority::from_rank(self.index() / 2).unwrap_or_default()
    }

    pub(crate) fn index(self) -> usize {
        usize::from(self.0) - 1
    }

    pub(super) fn number(self) -> u8 {
        self.0
    }
}

impl TryFrom<i64> for Lane {
    type Error = ();

    fn try_from(number: i64) -> Result<Self, ()> {
        Self::ALL.into_iter().find(|lane| i64::from(lane.number()) == number).ok_or(())
    }
}
