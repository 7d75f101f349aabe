//! Answers that are shared for a moment, so that more viewers do not mean more load on Redis.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rillwork::Error;
use tokio::sync::OnceCell;

const MOST_ENTRIES: usize = 64;

/// An answer and when it goes stale. Errors are shared too, or each waiter would time out in turn.
type Slot<V, E> = Arc<OnceCell<(Result<Arc<V>, E>, Instant)>>;

pub(crate) struct Cache<K, V, E = Error>(Mutex<HashMap<K, Slot<V, E>>>);

impl<K: Eq + Hash, V, E: Clone> Cache<K, V, E> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    /// Callers that come while an answer is being read wait for that one.
    pub(crate) async fn get(
        &self,
        key: K,
        life: Duration,
        read: impl Future<Output = Result<V, E>>,
    ) -> Result<Arc<V>, E> {
        let slot = self.slot(key);
        let fill = || async {
            let answer = read.await.map(Arc::new);
            let life = if answer.is_ok() { life } else { Duration::ZERO };
            (answer, Instant::now() + life)
        };
        slot.get_or_init(fill).await.0.clone()
    }

    pub(super) fn clear(&self) {
        self.0.lock().clear();
    }

    fn slot(&self, key: K) -> Slot<V, E> {
        let (mut slots, now) = (self.0.lock(), Instant::now());
        slots.retain(|_, slot| match slot.get() {
            Some((_, stale_at)) => now < *stale_at,
            None => Arc::strong_count(slot) > 1,
        });
        if slots.len() >= MOST_ENTRIES && !slots.contains_key(&key) {
            return Slot::default();
        }
        Arc::clone(slots.entry(key).or_default())
    }
}
