//! The kinds of fault, and the order in which a run meets them.
//!
//! Faults come in *rounds*, which have each of the topology's kinds once, in a random order. Most leave out the wipes.

mod primary;
mod server;
mod traffic;
mod wipe;

use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use testbed::{Fault, wait_until};

use crate::{
    ledger::{Effect, Incident, Letter},
    servers::{Servers, Topology},
    time::Span,
    workers::fleet::{Blow, Fleet},
    workload::LEASE,
};

/// What faults act on, and where they record their effects.
pub(crate) struct Stage<'a> {
    pub(crate) servers: &'a Servers,
    pub(crate) fleet: &'a Mutex<Fleet>,
    /// Waits until the workers have cleared most of their backlog.
    pub(crate) catch_up: &'a dyn Fn(),
    pub(crate) rng: Rng,
    pub(crate) incidents: Vec<Incident>,
    /// Dead letters that a fault has destroyed.
    pub(crate) letters: Vec<Letter>,
}

pub(crate) struct Kind {
    pub(crate) name: &'static str,
    topologies: &'static [Topology],
    /// About how long `inject` takes. A fault of a worker returns at once, and goes on beside the faults that follow.
    millis: u64,
    /// The fault is in one round of this many, starting with the first round.
    every: usize,
    pub(crate) inject: fn(&mut Stage<'_>),
}

const ALL: &[Topology] = Topology::ALL;
const STANDALONE: &[Topology] = &[Topology::Standalone];
const REPLICATED: &[Topology] = &[Topology::Sentinel, Topology::Cluster];

/// A run with few faults takes the first of these.
const KINDS: &[Kind] = &[
    kind("worker killed", ALL, 0, |stage| stage.strike(Blow::Kill)),
    kind("primary killed", REPLICATED, 5000, primary::kill),
    kind("worker frozen past its lease", ALL, 0, |stage| {
        let time = LEASE + stage.some_millis(1000, 2500);
        stage.strike(Blow::Freeze(time));
    }),
    kind("slot moved", &[Topology::Cluster], 1000, primary::reshard),
    kind("worker terminated", ALL, 0, |stage| stage.strike(Blow::Terminate)),
    kind("manual failover", REPLICATED, 3000, primary::fail_over),
    kind("connections killed", ALL, 0, server::kill_connections),
    kind("primary frozen", REPLICATED, 5000, primary::freeze),
    kind("worker frozen briefly", ALL, 0, |stage| stage.strike(Blow::Freeze(LEASE / 5))),
    kind("scripts flushed", ALL, 0, server::flush_scripts),
    kind("memory full", ALL, 600, server::fill_memory),
    kind("server loading", ALL, 700, server::reload),
    kind("server restarted", ALL, 1000, server::restart),
    kind("server frozen briefly", ALL, 500, |stage| {
        server::freeze(stage, Duration::from_millis(500));
    }),
    kind("server frozen past the lease", STANDALONE, 4000, |stage| {
        server::freeze(stage, LEASE * 4 / 3);
    }),
    kind("requests dropped", STANDALONE, 300, |stage| {
        traffic::drop_commands(stage, Fault::DropRequest);
    }),
    kind("replies dropped", STANDALONE, 300, |stage| {
        traffic::drop_commands(stage, Fault::DropReply);
    }),
    kind("enqueue delivered late", STANDALONE, 300, traffic::delay_enqueue),
    // Wipes are rare, since frequent ones would destroy every crasher before it became a dead letter.
    Kind { every: 4, ..kind("FLUSHALL", ALL, 0, wipe::flush) },
    Kind { every: 4, ..kind("server restarted empty", STANDALONE, 300, wipe::restart_empty) },
];

/// The pause before each fault, so that the fault meets traffic that is flowing.
pub(crate) const CALM: Duration = Duration::from_millis(500);

const fn kind(
    name: &'static str,
    topologies: &'static [Topology],
    millis: u64,
    inject: fn(&mut Stage<'_>),
) -> Kind {
    Kind { name, topologies, millis, every: 1, inject }
}

impl Kind {
    pub(crate) fn expected_time(&self) -> Duration {
        CALM + Duration::from_millis(self.millis)
    }
}

pub(crate) fn kinds(topology: Topology) -> impl Iterator<Item = &'static Kind> {
    KINDS.iter().filter(move |kind| kind.topologies.contains(&topology))
}

/// The faults of a run, round after round. The last round may be cut short.
pub(crate) fn plan(rng: &mut Rng, topology: Topology, faults: usize) -> Vec<&'static Kind> {
    let (mut plan, mut number) = (Vec::new(), 0);
    while plan.len() < faults {
        let due = kinds(topology).filter(|kind| number % kind.every == 0);
        let mut round: Vec<_> = due.take(faults - plan.len()).collect();
        rng.shuffle(&mut round);
        plan.append(&mut round);
        number += 1;
    }
    plan
}

impl Stage<'_> {
    fn strike(&mut self, blow: Blow) {
        wait_until("a worker to strike", || self.fleet.lock().strike(&mut self.rng, blow));
    }

    fn some_millis(&mut self, least: u64, most: u64) -> Duration {
        Duration::from_millis(self.rng.u64(least..=most))
    }

    fn record(&mut self, span: Span, effect: Effect) {
        self.incidents.push(Incident { span, effect });
    }
}
