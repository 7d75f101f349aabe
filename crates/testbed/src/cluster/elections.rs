//! When a node may stand for election again.
//!
//! Redis keeps the votes of a node's last election for a while. If the node is demoted and stands
//! again in that time, it promotes itself on the old votes with an epoch that the others reject,
//! and the cluster may never recover. No command shows that state, so only the clock can tell.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::view::Claim;

#[derive(Debug)]
pub(super) struct Elections {
    /// How long after an election a node starts a new one, without the old votes.
    retry: Duration,
    seen: Mutex<Seen>,
}

#[derive(Debug)]
struct Seen {
    primaries: Vec<String>,
    promoted: HashMap<String, Instant>,
}

impl Elections {
    pub(super) fn new(node_timeout: Duration, primaries: Vec<String>) -> Self {
        let retry = 4 * node_timeout.max(Duration::from_secs(1));
        Self { retry, seen: Mutex::new(Seen { primaries, promoted: HashMap::new() }) }
    }

    /// Notes which nodes have become primaries. A promotion is dated when it is seen, so waits err on the long side.
    pub(super) fn observe(&self, claims: &[Claim]) {
        let mut seen = self.seen.lock();
        for claim in claims {
            if !seen.primaries.contains(&claim.id) {
                seen.promoted.insert(claim.id.clone(), Instant::now());
            }
        }
        seen.primaries = claims.iter().map(|claim| claim.id.clone()).collect();
    }

    pub(super) fn may_stand(&self, id: &str) -> bool {
        self.seen.lock().promoted.get(id).is_none_or(|time| time.elapsed() > self.retry)
    }
}
