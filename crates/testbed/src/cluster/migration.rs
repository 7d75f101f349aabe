//! Moves a slot between primaries key by key, as resharding tools do.

use super::Cluster;
use crate::{DEADLINE, Server, wait_until};

/// A slot on its way between two primaries. Dropping this leaves the slot half-migrated.
#[derive(Debug)]
#[must_use = "the slot stays half-migrated until `finish`"]
pub struct Migration<'a> {
    cluster: &'a Cluster,
    slot: u16,
    source: &'a Server,
    target: &'a Server,
}

impl Cluster {
    /// Moves `slot` and its keys to the primary `target`, and waits until the nodes agree.
    #[track_caller]
    pub fn migrate(&self, slot: u16, target: &Server) {
        self.begin_migration(slot, target).finish();
    }

    /// Marks `slot` as migrating to the primary `target`, and moves no key yet. From here on its
    /// owner answers `ASK` for keys that it lacks.
    #[track_caller]
    pub fn begin_migration<'a>(&'a self, slot: u16, target: &'a Server) -> Migration<'a> {
        let source = self.slot_owner(slot);
        assert!(source != target, "{target:?} already owns slot {slot}");
        let number = slot.to_string();
        target.run(&["CLUSTER", "SETSLOT", &number, "IMPORTING", self.id(source)]);
        source.run(&["CLUSTER", "SETSLOT", &number, "MIGRATING", self.id(target)]);
        Migration { cluster: self, slot, source, target }
    }
}

impl<'a> Migration<'a> {
    /// The primary that the slot is leaving.
    pub fn source(&self) -> &'a Server {
        self.source
    }

    /// The primary that the slot is going to.
    pub fn target(&self) -> &'a Server {
        self.target
    }

    /// The number of the slot's keys still on the source.
    #[track_caller]
    pub fn keys_left(&self) -> usize {
        self.source.query(&["CLUSTER", "COUNTKEYSINSLOT", &self.slot.to_string()])
    }

    /// Moves one key, and says whether the source had it. Panics if the target has it too, since
    /// either copy would then be lost.
    #[track_caller]
    pub fn move_key(&self, key: impl AsRef<[u8]>) -> bool {
        let (port, limit) = (self.target.port().to_string(), DEADLINE.as_millis().to_string());
        let mut command =
            ["MIGRATE", "127.0.0.1", &port, "", "0", &limit].map(str::as_bytes).to_vec();
        if let Some(password) = self.target.password() {
            command.extend([b"AUTH", password.as_bytes()]);
        }
        command.extend([b"KEYS", key.as_ref()]);
        self.source.query::<String>(&command) != "NOKEY"
    }

    /// Moves up to `most` keys, one at a time and in no set order, and returns how many.
    #[track_caller]
    pub fn move_keys(&self, most: usize) -> usize {
        let (slot, most) = (self.slot.to_string(), most.min(self.keys_left()).to_string());
        let keys: Vec<Vec<u8>> = self.source.query(&["CLUSTER", "GETKEYSINSLOT", &slot, &most]);
        keys.iter().filter(|key| self.move_key(key)).count()
    }

    /// Moves the remaining keys, hands the slot over, and waits until the nodes agree.
    #[track_caller]
    pub fn finish(self) {
        // Scripts can still create keys on the source, so one pass may not be enough.
        wait_until("the source to run out of keys", || {
            self.move_keys(usize::MAX);
            self.keys_left() == 0
        });
        // The target learns first, or it and the source would redirect to each other. It then tells the other nodes.
        let slot = self.slot.to_string();
        for node in [self.target, self.source] {
            node.run(&["CLUSTER", "SETSLOT", &slot, "NODE", self.cluster.id(self.target)]);
        }
        wait_until("the nodes to agree on the slot's new owner", || {
            self.cluster.agreed_owner(self.slot) == Some(self.target)
        });
    }
}
