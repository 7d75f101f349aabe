//! What a child knows of the jobs above it.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    error::{Error, Result},
    job::{Extensions, Tag, payload},
};

/// How many jobs may wait for each other in a line.
const MAX_DEPTH: u8 = 100;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Lineage {
    /// The parent's handle.
    pub(crate) parent: String,
    /// Stored here since the time in a child's id is its parent's, which keeps the id the same in every attempt.
    pub(crate) enqueued_at: u64,
    /// How many jobs wait for this one.
    depth: u8,
    /// For each waiting ancestor that has a key: a hash of its queue, tenant and key.
    held_keys: Vec<u64>,
}

impl Lineage {
    pub(crate) fn read(extensions: &Extensions) -> Option<Self> {
        payload::decode(extensions.get(Tag::PARENT)?).ok()
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        // These fields always serialize.
        rmp_serde::to_vec(self).unwrap_or_default()
    }

    /// For a job that its parent does not wait for.
    pub(crate) fn detached(parent: String, enqueued_at: u64) -> Self {
        Self { parent, enqueued_at, ..Self::default() }
    }

    /// For one that a job of this queue, with these extensions, waits for.
    pub(crate) fn awaited_by(self, queue: &str, parent: &Extensions) -> Result<Self> {
        let Self { depth, mut held_keys, .. } = Self::read(parent).unwrap_or_default();
        if depth >= MAX_DEPTH {
            return Err(Error::invalid(format!(
                "workflows can be nested {MAX_DEPTH} deep; `spawn` starts a job that nobody waits for"
            )));
        }
        let tenant = parent.text(Tag::TENANT);
        held_keys.extend(parent.text(Tag::KEY).map(|key| hash_of(queue, tenant, key)));
        Ok(Self { depth: depth + 1, held_keys, ..self })
    }

    /// Refuses a child whose key a waiting ancestor holds. A suspended job keeps its key, so the two would deadlock.
    pub(crate) fn check_key(&self, queue: &str, tenant: Option<&str>, key: &str) -> Result<()> {
        if !self.held_keys.is_empty() && self.held_keys.contains(&hash_of(queue, tenant, key)) {
            return Err(Error::invalid(format!(
                "the child has the key {key:?} in the queue {queue:?}, as has a job that waits for it, so it could \
                 wait behind that job for ever; give it another key or queue"
            )));
        }
        Ok(())
    }
}

fn hash_of(queue: &str, tenant: Option<&str>, key: &str) -> u64 {
    let tenant = tenant.unwrap_or_default();
    let text = format!("{queue} {} {tenant}{key}", tenant.len());
    Uuid::new_v5(&Uuid::NAMESPACE_OID, text.as_bytes()).as_u64_pair().1
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use testbed::fuzz::mutate;

    use super::*;

    fn carrying(lineage: &[u8]) -> Extensions {
        let mut extensions = Extensions::default();
        extensions.push(Tag::PARENT, lineage);
        extensions
    }

    #[test]
    fn deep_nesting_in_an_unknown_field_is_not_followed() {
        let mut bytes = rmp_serde::to_vec_named(&Lineage::default()).unwrap();
        // One more field in the map.
        bytes[0] += 1;
        bytes.extend([&b"\xa1x"[..], &[0x91; 1000], b"\xc0"].concat());
        assert!(Lineage::read(&carrying(&bytes)).is_none());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_lineage_is_ignored_or_round_trips(depth: u8, seed: u64) {
            let valid = Lineage { depth, held_keys: vec![u64::MAX, 1], ..Lineage::detached("q~0~".into(), 7) };
            let parent = carrying(&mutate(&valid.to_bytes(), seed));
            let read = Lineage::read(&parent).unwrap_or_default();
            let bytes = read.to_bytes();
            assert_eq!(Lineage::read(&carrying(&bytes)).unwrap().to_bytes(), bytes);
            assert_eq!(valid.awaited_by("q", &parent).is_ok(), read.depth < MAX_DEPTH);
        }
    }
}
