//! Listens for hints. Losing them costs only time, so it never makes the worker unhealthy.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use tokio::time::{self, Instant};

use super::Service;
use crate::{
    error::Result,
    store::{Hint, HintListener},
    worker::{shared::Shared, source::Source, throttle::Throttle},
};

const CHECK_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Hints {
    listener: HintListener,
    by_channel: Arc<RwLock<FxHashMap<Bytes, Arc<Source>>>>,
    refusal_warning: Throttle,
}

impl Hints {
    pub(super) fn new(shared: &Shared) -> Self {
        let by_channel = Arc::<RwLock<FxHashMap<Bytes, Arc<Source>>>>::default();
        let (sources, own_group) = (Arc::clone(&by_channel), Arc::clone(&shared.settings.group));
        let listener =
            HintListener::new(move |channel, hint| match (sources.read().get(channel), hint) {
                (Some(source), Hint::Ready) => source.ring_for_jobs(),
                (Some(source), Hint::Control { group }) if *group == *own_group => {
                    source.bells.beat.notify_one();
                    source.admit.notify_one();
                }
                (Some(source), Hint::Due { after, group })
                    if group.is_none_or(|name| *name == *own_group) =>
                {
                    source.next_due.set(Instant::now() + after.min(crate::job::time::MAX_DELAY));
                }
                _ => {}
            });
        Self { listener, by_channel, refusal_warning: Throttle::new(Duration::MAX) }
    }
}

impl Service for Hints {
    const PURPOSE: &'static str = "listen for hints";

    async fn wait(&mut self, shared: &Arc<Shared>) {
        let _ = time::timeout(CHECK_EVERY, shared.sources_changed.notified()).await;
    }

    async fn tick(&mut self, shared: &Arc<Shared>) -> Result<()> {
        let sources = shared.sources();
        let mut new = Vec::new();
        for source in &sources {
            let channel = source.member().partition.hint_channel();
            if self.by_channel.write().insert(channel, Arc::clone(source)).is_none() {
                new.push(source);
            }
        }
        let partitions: Vec<_> = sources.iter().map(|source| &*source.member().partition).collect();
        if let Err(error) = self.listener.follow(&shared.store, &partitions).await
            && !error.is_transient()
            && self.refusal_warning.is_due()
        {
            tracing::warn!(%error, "the worker cannot subscribe, so jobs may start a second late");
        }
        // Whatever happened before the subscription went unheard.
        for source in new {
            source.bells.beat.notify_one();
            source.ring_for_jobs();
        }
        Ok(())
    }
}
