//! The *witness* polls the pending lists, so that the checks know which jobs a worker held when it went silent.

use std::time::Duration;

use anyhow::{Context, Result};
use rillwork::{Client, Pending};
use tokio::{sync::watch, task::JoinSet, time::sleep};

use crate::{
    kinds::{order_in, places},
    ledger::Testimony,
    time::{Span, micros, now},
    workload::{GROUPS, LEASE},
};

const PAUSE: Duration = Duration::from_millis(200);

/// Watches until the sender of `stop` is dropped.
pub(crate) async fn watch(client: Client, stop: watch::Receiver<()>) -> Testimony {
    let lists = places().map(|(queue, group)| client.xpending(queue, GROUPS[group]));
    let watchers: JoinSet<_> = lists.map(|list| watch_list(list, stop.clone())).collect();
    let mut all = Testimony::default();
    for testimony in watchers.join_all().await {
        all.holdings.extend(testimony.holdings);
        all.blind.extend(testimony.blind);
    }
    all.blind.sort_by_key(|span| span.from);
    all.blind.dedup_by(|later, kept| {
        let joins = later.overlaps(*kept);
        if joins {
            kept.to = kept.to.max(later.to);
        }
        joins
    });
    all
}

/// Polls one pending list for jobs that have been idle for a quarter of a lease. No job changes workers before a whole
/// lease, so the witness is *blind* only in a gap of over three quarters of a lease between looks.
async fn watch_list(list: Pending, stop: watch::Receiver<()>) -> Testimony {
    let (mut testimony, mut last_look) = (Testimony::default(), now());
    loop {
        let (from, stopped) = (now(), stop.has_changed().is_err());
        if look(&list, &mut testimony).await.is_ok() || stopped {
            let unwatched = Span::since(std::mem::replace(&mut last_look, from));
            if unwatched.length() > micros(LEASE * 3 / 4) {
                testimony.blind.push(unwatched);
            }
        }
        if stopped {
            return testimony;
        }
        sleep(PAUSE).await;
    }
}

async fn look(list: &Pending, testimony: &mut Testimony) -> Result<()> {
    let mut after = None;
    loop {
        let (from, entries) = (now(), list.clone().entries());
        let page = entries.min_idle(LEASE / 4).limit(1000).after(after).await?;
        for entry in &page {
            let name = entry.consumer().split('-').next().and_then(|name| name.strip_prefix('w'));
            let worker = name.context("a stranger holds a job")?.parse()?;
            let holding = (worker, order_in(entry)?.job, entry.failures() + 1);
            testimony.holdings.entry(holding).or_insert(Span::since(from)).to = now();
        }
        after = page.next();
        if after.is_none() {
            return Ok(());
        }
    }
}
