//! Reads new jobs for a team, never many more than the worker has room for.
//!
//! COUNT applies to each stream, so the room is split. Streams that filled their share are *hot*, and
//! are read without the others, which get a look every few milliseconds. With no hot stream, a lone
//! team blocks in XREADGROUP. Several teams would need a connection each, so they wait for hints.

use std::{sync::Arc, time::Duration};

use tokio::time::{self, Instant};

use super::Service;
use crate::{
    error::Result,
    store::{Entry, Lane, Stream},
    worker::{
        shared::Shared,
        source::{Source, Team},
    },
};

/// The longest that a reader blocks or waits before it looks again.
const POLL: Duration = Duration::from_secs(1);
/// Used in place of that while a source is left out only until its acks have caught up.
const SHORT_POLL: Duration = Duration::from_millis(5);
const LOOK_AT_ALL_EVERY: Duration = Duration::from_millis(10);
const MAX_SWEPT: usize = 512;

pub(super) struct Reader {
    team: Arc<Team>,
    /// Whichever has waited longest for a turn is first.
    streams: Vec<StreamState>,
    /// When every stream was last looked at.
    looked_at: Option<Instant>,
    /// How many streams have been swept since then.
    swept: usize,
    hint_requested: bool,
}

struct StreamState {
    source: Arc<Source>,
    lane: Lane,
    hot: bool,
}

#[derive(Clone, Copy)]
enum Method {
    Read { count: usize, block: Option<Duration> },
    Sweep { wants_hint: bool },
}

impl Reader {
    pub(super) fn new(team: &Arc<Team>) -> Self {
        Self {
            team: Arc::clone(team),
            streams: Vec::new(),
            looked_at: None,
            swept: 0,
            hint_requested: false,
        }
    }

    fn readable(&self) -> Vec<usize> {
        let is_readable = |source: &Source| source.is_joined() && !source.ledger.is_backed_up();
        (0..self.streams.len()).filter(|&index| is_readable(&self.streams[index].source)).collect()
    }

    /// Chooses how to read, and narrows `chosen` to the streams to read.
    fn plan(&self, chosen: &mut Vec<usize>, room: usize, may_block: bool) -> Method {
        let hot = chosen.iter().filter(|&&index| self.streams[index].hot).count();
        let all_just_seen = self.looked_at.is_some_and(|at| at.elapsed() < LOOK_AT_ALL_EVERY);
        if hot > 0 && all_just_seen {
            chosen.retain(|&index| self.streams[index].hot);
            chosen.truncate(room);
            return Method::Read { count: room / chosen.len(), block: None };
        }
        // Streams that were empty a moment ago are unlikely to bring more than there is room for.
        let fits = room >= chosen.len() || all_just_seen;
        if fits && (may_block || hot > 0) {
            let left_out = self.streams.iter().any(|stream| stream.source.ledger.is_backed_up());
            let block = may_block.then_some(if left_out { SHORT_POLL } else { POLL });
            return Method::Read { count: (room / chosen.len()).max(1), block };
        }
        chosen.truncate(MAX_SWEPT);
        Method::Sweep { wants_hint: !may_block && hot == 0 }
    }

    async fn fetch(
        &self,
        shared: &Shared,
        chosen: &[usize],
        method: Method,
        room: usize,
    ) -> Result<(usize, Vec<(usize, Vec<Entry>)>)> {
        let states = chosen.iter().map(|&index| &self.streams[index]);
        let streams: Vec<Stream<'_>> =
            states.map(|state| (&state.source.seat, state.lane)).collect();
        match method {
            Method::Read { count, block } => {
                Ok((chosen.len(), shared.reads.read(&streams, count, block).await?))
            }
            Method::Sweep { wants_hint } => shared.reads.sweep(&streams, room, wants_hint).await,
        }
    }

    /// Sends the streams that have had their turn to the back.
    fn rotate(&mut self, tried: &[usize]) {
        if let Some(last) = tried.last() {
            self.streams.rotate_left(last + 1);
        }
    }
}

impl Service for Reader {
    const PURPOSE: &'static str = "read jobs";

    async fn wait(&mut self, _: &Arc<Shared>) {
        if std::mem::take(&mut self.hint_requested) {
            let hinted = time::timeout(POLL, self.team.bells.read.notified()).await.is_ok();
            self.streams.iter_mut().for_each(|stream| stream.hot = hinted);
        }
    }

    async fn tick(&mut self, shared: &Arc<Shared>) -> Result<()> {
        let team = Arc::clone(&self.team);
        for source in team.sources_from(self.streams.len() / Lane::ALL.len()) {
            let streams =
                Lane::ALL.map(|lane| StreamState { source: Arc::clone(&source), lane, hot: false });
            self.streams.extend(streams);
        }
        if self.readable().is_empty() {
            let _ = time::timeout(POLL, team.bells.read.notified()).await;
            return Ok(());
        }
        // What arrives after a lull may be slower than what came before it.
        let read_ahead = self.streams.iter().any(|stream| stream.hot);
        let Ok(room) = time::timeout(POLL, shared.inbox.reserve(read_ahead)).await else {
            return Ok(());
        };
        let mut chosen = self.readable();
        let (all, most) = (chosen.len(), room.jobs);
        if all == 0 {
            return Ok(());
        }
        let method = self.plan(&mut chosen, most, shared.teams.read().len() == 1);

        let _reading = team.reading.lock().await;
        let (fetched, _room) = room.during(self.fetch(shared, &chosen, method, most)).await;
        let (tried, found) = fetched.inspect_err(|error| {
            // The heartbeat finds what is missing, and the audit what the read may have taken.
            team.bells.beat.notify_one();
            if error.maybe_stored() {
                team.bells.renew.notify_one();
            }
        })?;

        chosen.truncate(tried);
        chosen.iter().for_each(|&index| self.streams[index].hot = false);
        let full = if let Method::Read { count, .. } = method { count } else { 1 };
        let found_any = !found.is_empty();
        for (position, entries) in found {
            let Some(stream) = chosen.get(position).map(|&index| &mut self.streams[index]) else {
                continue;
            };
            stream.hot = entries.len() >= full;
            shared.admit(&stream.source, entries);
        }
        // A look at all the streams may take several sweeps.
        self.swept += if matches!(method, Method::Sweep { .. }) { chosen.len() } else { 0 };
        if chosen.len() == all || self.swept >= all {
            (self.looked_at, self.swept) = (Some(Instant::now()), 0);
            self.hint_requested =
                matches!(method, Method::Sweep { wants_hint: true }) && !found_any;
        }
        self.rotate(&chosen);
        Ok(())
    }
}
