//! Chooses hash tags for a queue's shards, so that their slots are evenly spaced and each primary of
//! a cluster gets its share.

use std::collections::BTreeMap;

use crate::job::MAX_SHARDS;
use crate::store::{
    Partition, keys,
    net::{SLOTS, slot_of},
};

/// Adds salts until there are `shards` shards, counting the home partition, which has none.
pub(super) fn extend(home: &Partition, salts: &mut Vec<u32>, shards: usize) {
    let shards = shards.min(MAX_SHARDS);
    if shards <= salts.len() + 1 {
        return;
    }
    let slots = usize::from(SLOTS);
    let slot_for = |salt| usize::from(slot_of(keys::shard_tag(&home.queue, salt).as_bytes()));
    let mut free: Vec<_> = (1..shards)
        .map(|shard| (usize::from(home.slot) + shard * slots / shards) % slots)
        .collect();
    // Shards never move, so each stands in for the position nearest to it.
    for slot in salts.iter().map(|&salt| slot_for(salt)) {
        let distance =
            |position: usize| position.abs_diff(slot).min(slots - position.abs_diff(slot));
        if let Some(nearest) = free.iter().copied().min_by_key(|&position| distance(position)) {
            free.retain(|&position| position != nearest);
        }
    }

    let mut found = BTreeMap::new();
    let mut wanted = vec![false; slots];
    for &position in &free {
        wanted[position] = true;
    }
    for salt in (0..u32::MAX).filter(|salt| !salts.contains(salt)) {
        let slot = slot_for(salt);
        if std::mem::take(&mut wanted[slot]) {
            found.insert(slot, salt);
            if found.len() == free.len() {
                break;
            }
        }
    }
    salts.extend(free.iter().filter_map(|position| found.get(position)));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn per_primary(home: &Partition, salts: &[u32], primaries: usize) -> Vec<usize> {
        let later = salts.iter().map(|&salt| Partition::later("p", &home.queue, 1, salt).slot);
        let mut counts = vec![0; primaries];
        for slot in later.chain([home.slot]) {
            counts[usize::from(slot) * primaries / usize::from(SLOTS)] += 1;
        }
        counts
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 16, ..seeded() })]

        #[test]
        fn shards_land_evenly_before_and_after_doubling(queue in "[a-z]{1,12}", primaries in 2..6usize) {
            let (home, mut salts) = (Partition::home("p", &queue), Vec::new());
            extend(&home, &mut salts, primaries);
            prop_assert_eq!(per_primary(&home, &salts, primaries), vec![1; primaries]);
            let before = salts.clone();
            extend(&home, &mut salts, 2 * primaries);
            prop_assert!(salts.starts_with(&before));
            prop_assert_eq!(per_primary(&home, &salts, primaries), vec![2; primaries]);
        }
    }
}
