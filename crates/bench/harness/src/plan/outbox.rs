//! The outbox on PostgreSQL, against the same database without it.

use super::Bound::{AtLeast, AtMost};
use super::{Case, Family, Scenario, Target, grouped, scaled};
use crate::contender::Contender;
use crate::metric::Metric::{ClientCpu, IdlePings, IdleQueries, P50, P99, Rate, RelayMemory};
use crate::trial::{Backlog, Commits, Mover, Outbox, Route, Rows, Workload};

const POLL_MS: f64 = 250.0;

pub(super) fn scenarios(scale: f64) -> Vec<Scenario> {
    let plain = Backlog { count: scaled(200_000, scale), rows: Rows::Packed, mover: Mover::Relay };
    vec![rate(plain), latency(scaled(1_000, scale)), idle(), memory(plain)]
}

fn rate(plain: Backlog) -> Scenario {
    let (relay, bare) = ("relay", "bare loop");
    Scenario {
        name: "relay-rate",
        title: format!(
            "Relay {} rows to Redis, against a loop that only selects and deletes them",
            grouped(plain.count)
        ),
        family: Family::Outbox,
        cases: vec![
            backlog(relay, plain),
            backlog(bare, Backlog { mover: Mover::BareLoop, ..plain }),
            backlog("relay, plain JSON", Backlog { rows: Rows::Json, ..plain }),
        ],
        metrics: &[Rate, ClientCpu],
        targets: vec![Target::on(Rate, relay).over(bare).must(AtLeast(0.2)).aim(AtLeast(0.4))],
    }
}

fn latency(count: usize) -> Scenario {
    let (nudged, direct, polled) = ("staged and nudged", "direct enqueue", "staged, no nudge");
    let by = |label, route| case(label, Outbox::Commits(Commits { count, route }));
    Scenario {
        name: "relay-latency",
        title: "From a transaction's start to its job's handler, at 90 a second".to_owned(),
        family: Family::Outbox,
        cases: vec![
            by(nudged, Route::Nudged),
            by(direct, Route::Direct),
            by(polled, Route::Polled),
        ],
        metrics: &[P50, P99],
        targets: vec![
            Target::on(P50, nudged).over(direct).must(AtMost(10.0)),
            Target::on(P50, polled).must(AtMost(POLL_MS)),
        ],
    }
}

fn idle() -> Scenario {
    let label = "idle relay";
    Scenario {
        name: "relay-idle",
        title: "What a relay with no rows asks of the database".to_owned(),
        family: Family::Outbox,
        cases: vec![case(label, Outbox::Idle)],
        metrics: &[IdleQueries, IdlePings],
        targets: vec![Target::on(IdleQueries, label).must(AtMost(5.0))],
    }
}

fn memory(plain: Backlog) -> Scenario {
    let (short, long) = ("short backlog", "long backlog");
    let tenfold = Backlog { count: 10 * plain.count, ..plain };
    Scenario {
        name: "relay-memory",
        title: format!(
            "Relay {} rows against {}, which takes minutes",
            grouped(tenfold.count),
            grouped(plain.count)
        ),
        family: Family::Outbox,
        cases: vec![backlog(short, plain), backlog(long, tenfold)],
        metrics: &[RelayMemory, Rate],
        targets: vec![Target::on(RelayMemory, long).over(short).must(AtMost(1.25))],
    }
}

fn backlog(label: &'static str, backlog: Backlog) -> Case {
    case(label, Outbox::Backlog(backlog))
}

/// The baselines count as rillwork's too, so that no choice of contenders leaves them out.
fn case(label: &'static str, outbox: Outbox) -> Case {
    Case { label, contender: Contender::Rillwork, workload: Workload::Outbox(outbox), caveat: None }
}
