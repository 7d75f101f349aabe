//! Chooses which streams to read next, and how.
//!
//! COUNT applies to each stream, so the room is split among those that are read. A stream that filled
//! its share is *hot*. Hot streams are read in turn, and the others get a look every few milliseconds.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{store::Lane, worker::source::Source};

/// The longest that a reader blocks or waits before it looks again.
pub(super) const POLL: Duration = Duration::from_secs(1);
/// Used in place of that while a source is left out only until its acks have caught up.
const SHORT_POLL: Duration = Duration::from_millis(5);
const LOOK_EVERY: Duration = Duration::from_millis(10);
const MAX_SWEPT: usize = 512;

#[derive(Default)]
pub(super) struct Rota {
    streams: Vec<State>,
    /// Counts turns, so that the stream that has waited longest can go first.
    turns: u64,
    /// When the streams that are not hot were last all looked at.
    looked_at: Option<Instant>,
    /// The turn at which the present look began, since one may take several sweeps.
    look_began: Option<u64>,
    /// Hot streams get a turn after every look, however long that took.
    hot_is_next: bool,
}

struct State {
    source: Arc<Source>,
    lane: Lane,
    hot: bool,
    last_turn: u64,
}

impl State {
    fn is_readable(&self) -> bool {
        self.source.can_take_jobs() && !self.source.admits()
    }
}

pub(super) struct Plan {
    pub(super) streams: Vec<Planned>,
    pub(super) method: Method,
    is_look: bool,
}

pub(super) struct Planned {
    pub(super) source: Arc<Source>,
    pub(super) lane: Lane,
    index: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    Read { count: usize, block: Option<Duration> },
    Sweep { wants_hint: bool },
}

impl Plan {
    pub(super) fn blocks(&self) -> bool {
        matches!(self.method, Method::Read { block: Some(_), .. })
    }

    pub(super) fn waits(&self) -> bool {
        self.blocks() || self.method == Method::Sweep { wants_hint: true }
    }
}

impl Rota {
    pub(super) fn sources(&self) -> usize {
        self.streams.len() / Lane::NORMAL.len()
    }

    pub(super) fn add(&mut self, sources: Vec<Arc<Source>>) {
        for source in sources {
            let state =
                |lane| State { source: Arc::clone(&source), lane, hot: false, last_turn: 0 };
            self.streams.extend(Lane::NORMAL.map(state));
        }
    }

    pub(super) fn any_readable(&self) -> bool {
        self.streams.iter().any(State::is_readable)
    }

    pub(super) fn any_admits(&self) -> bool {
        self.streams.iter().any(|stream| stream.source.admits())
    }

    pub(super) fn any_hot(&self) -> bool {
        self.streams.iter().any(|stream| stream.hot && stream.is_readable())
    }

    /// A hint has come, which does not say for which stream.
    pub(super) fn heat(&mut self) {
        self.streams.iter_mut().for_each(|stream| stream.hot = true);
    }

    pub(super) fn plan(&mut self, room: usize, lone_team: bool) -> Option<Plan> {
        let readable = (0..self.streams.len()).filter(|&index| self.streams[index].is_readable());
        let (mut hot, mut cold): (Vec<_>, Vec<_>) =
            readable.partition(|&index| self.streams[index].hot);
        let just_looked = self.looked_at.is_some_and(|at| at.elapsed() < LOOK_EVERY);
        let by_turn = |&index: &usize| self.streams[index].last_turn;

        if !hot.is_empty() && (cold.is_empty() || just_looked || self.hot_is_next) {
            hot.sort_by_key(by_turn);
            hot.truncate(room);
            self.hot_is_next = false;
            let method = Method::Read { count: room / hot.len().max(1), block: None };
            return self.planned(&hot, method, false);
        }
        self.hot_is_next = true;
        let idle = hot.is_empty();
        let count = (room / cold.len().max(1)).max(1);
        // Streams that were empty a moment ago are unlikely to bring more than there is room for.
        if idle && lone_team && (room >= cold.len() || just_looked) {
            let left_out = self.streams.iter().any(|stream| stream.source.ledger.is_backed_up());
            let block = Some(if left_out { SHORT_POLL } else { POLL });
            return self.planned(&cold, Method::Read { count, block }, true);
        }
        if !idle && room >= cold.len() {
            return self.planned(&cold, Method::Read { count, block: None }, true);
        }
        cold.sort_by_key(by_turn);
        cold.truncate(MAX_SWEPT);
        self.planned(&cold, Method::Sweep { wants_hint: idle && !lone_team }, true)
    }

    fn planned(&mut self, indexes: &[usize], method: Method, is_look: bool) -> Option<Plan> {
        if is_look {
            self.look_began.get_or_insert(self.turns);
        }
        let streams = indexes.iter().map(|&index| {
            let State { source, lane, .. } = &self.streams[index];
            Planned { source: Arc::clone(source), lane: *lane, index }
        });
        (!indexes.is_empty()).then(|| Plan { streams: streams.collect(), method, is_look })
    }

    /// Notes how many entries came from which of the plan's streams. Says whether that ends a look.
    pub(super) fn record(
        &mut self,
        plan: &Plan,
        tried: usize,
        sizes: impl Iterator<Item = (usize, usize)>,
    ) -> bool {
        for planned in plan.streams.iter().take(tried) {
            self.turns += 1;
            let stream = &mut self.streams[planned.index];
            (stream.hot, stream.last_turn) = (false, self.turns);
        }
        let full = if let Method::Read { count, .. } = plan.method { count } else { 1 };
        for (position, size) in sizes {
            if let Some(planned) = plan.streams.get(position) {
                self.streams[planned.index].hot = size >= full;
            }
        }
        let Some(began) = self.look_began.filter(|_| plan.is_look) else { return false };
        let is_seen =
            |stream: &State| stream.hot || stream.last_turn > began || !stream.is_readable();
        let saw_all = self.streams.iter().all(is_seen);
        if saw_all {
            (self.looked_at, self.look_began) = (Some(Instant::now()), None);
        }
        saw_all
    }
}
