//! What one node believes, from `CLUSTER NODES`.

use std::ops::RangeInclusive;

use crate::Server;
use crate::server::field;

/// Slots and their owner.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Claim {
    pub(super) slots: RangeInclusive<u16>,
    pub(super) id: String,
    /// Compared so that waits cover it: until the nodes agree on epochs, a new change could lose to an older one.
    epoch: u64,
}

/// Nodes that agree have equal views.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct View {
    /// Sorted by first slot.
    pub(super) claims: Vec<Claim>,
    /// The ids of each replica and its primary, sorted.
    pub(super) replicas: Vec<(String, String)>,
    /// The number of nodes that are connected and not suspected.
    pub(super) healthy: usize,
}

impl View {
    pub(super) fn of(node: &Server) -> Option<Self> {
        Self::parse(&node.probe::<String>(&["CLUSTER", "NODES"])?)
    }

    fn parse(text: &str) -> Option<Self> {
        let mut view = Self::default();
        for line in text.lines() {
            let words: Vec<_> = line.split(' ').collect();
            let (&[id, _, flags, primary, _, _, epoch, link], ranges) =
                words.split_first_chunk()?;
            let well = flags.split(',').all(|flag| ["myself", "master", "slave"].contains(&flag));
            view.healthy += usize::from(well && link == "connected");
            if primary != "-" {
                view.replicas.push((id.to_owned(), primary.to_owned()));
            }
            // Brackets mark a migration, which only its two ends know of.
            for range in ranges.iter().filter(|range| !range.starts_with('[')) {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let slots = first.parse().ok()?..=last.parse().ok()?;
                view.claims.push(Claim { slots, id: id.to_owned(), epoch: epoch.parse().ok()? });
            }
        }
        view.claims.sort_by_key(|claim| *claim.slots.start());
        view.replicas.sort();
        Some(view)
    }
}

/// Whether `node` answers commands rather than `CLUSTERDOWN`.
pub(super) fn is_serving(node: &Server) -> bool {
    let info = node.probe::<String>(&["CLUSTER", "INFO"]).unwrap_or_default();
    field(&info, "cluster_state") == Some("ok")
}
