//! rillwork against itself: cost must grow no faster than the work.

use std::time::Duration;

use super::Bound::{AtLeast, AtMost, Under};
use super::{Bound, Case, Family, Scenario, Target, grouped, scaled};
use crate::contender::Contender;
use crate::metric::Metric::{
    BusiestNode, ClientCpu, IdleCommands, IdleRoundTrips, MostHeld, OpeningRate, P50, P99, Rate,
    ServerCpu, ShareOfIdeal, SlowestScript, WorkerMemory,
};
use crate::tally::Behaviour;
use crate::trial::{Drain, Latency, Shards, Workload};

// Bounds on the ratio of two figures that should be equal, with room for the noise between runs.
pub(super) const SAME_RATE: Bound = AtLeast(0.9);
pub(super) const SAME_MEMORY: Bound = AtMost(1.2);
const MEMORY_MB: Bound = Under(40.0);

pub(super) fn scenarios(scale: f64) -> Vec<Scenario> {
    let jobs = |count| scaled(count, scale);
    let plain = Drain { jobs: jobs(200_000), concurrency: 100, ..Drain::default() };
    vec![
        backlog(plain),
        delayed(plain, jobs(1_000_000)),
        sleepers(jobs(400_000)),
        kinds(jobs(1_000)),
        payloads(plain, jobs(4_000)),
        round_trip(plain),
        shards("shards", jobs(300_000), None),
        shards("shards-64", jobs(200_000), Some(64)),
    ]
}

/// Compares a long backlog with a short one. A short drain ends before the first trim and lease renewal, so the overall
/// rates differ for more reasons than the backlog. `OpeningRate` times the same number of first jobs in both.
fn backlog(plain: Drain) -> Scenario {
    let plain = Drain { opening: plain.jobs, ..plain };
    let (short, long) = ("short backlog", "long backlog");
    let tenfold = Drain { jobs: 10 * plain.jobs, ..plain };
    Scenario {
        name: "backlog",
        title: format!("A backlog of {} against {}", grouped(tenfold.jobs), grouped(plain.jobs)),
        family: Family::Growth,
        cases: vec![drain(short, plain), drain(long, tenfold)],
        metrics: &[Rate, OpeningRate, ServerCpu, ClientCpu, WorkerMemory],
        targets: vec![
            Target::on(Rate, long).over(short).must(SAME_RATE),
            Target::on(OpeningRate, long).over(short).must(SAME_RATE),
            Target::on(WorkerMemory, long).over(short).must(SAME_MEMORY),
            Target::on(WorkerMemory, long).must(MEMORY_MB),
        ],
    }
}

fn delayed(plain: Drain, delayed: usize) -> Scenario {
    let (none, many) = ("none delayed", "many delayed");
    Scenario {
        name: "delayed",
        title: format!("A drain while {} delayed jobs wait", grouped(delayed)),
        family: Family::Growth,
        cases: vec![drain(none, plain), drain(many, Drain { delayed, ..plain })],
        metrics: &[Rate, ServerCpu, ClientCpu, SlowestScript],
        targets: vec![
            Target::on(Rate, many).over(none).must(SAME_RATE),
            Target::on(SlowestScript, many).must(AtMost(10.0)),
        ],
    }
}

fn sleepers(jobs: usize) -> Scenario {
    let label = "10,000 at once";
    let workload =
        Drain { jobs, concurrency: 10_000, behaviour: Behaviour::Sleep, ..Drain::default() };
    Scenario {
        name: "sleepers",
        title: format!("{} handlers that each sleep 100 ms", grouped(jobs)),
        family: Family::Growth,
        cases: vec![drain(label, workload)],
        metrics: &[ShareOfIdeal, ClientCpu, WorkerMemory],
        targets: vec![Target::on(ShareOfIdeal, label).must(AtLeast(90.0)).aim(AtLeast(95.0))],
    }
}

fn kinds(jobs: usize) -> Scenario {
    let (one, hundred) = ("one kind", "100 kinds");
    let with = |label, hundred_kinds| {
        case(
            label,
            Workload::Latency(Latency { jobs, delayed: false, hundred_kinds, then_idle: true }),
        )
    };
    Scenario {
        name: "kinds",
        title: "Latency and idle traffic with 100 kinds against one".to_owned(),
        family: Family::Growth,
        cases: vec![with(one, false), with(hundred, true)],
        metrics: &[P50, P99, IdleRoundTrips, IdleCommands],
        targets: vec![
            Target::on(P50, hundred).over(one).must(AtMost(2.0)).aim(AtMost(1.5)),
            Target::on(P99, hundred).over(one).must(AtMost(2.0)).aim(AtMost(1.5)),
            Target::on(IdleRoundTrips, hundred).must(Under(10.0)),
            Target::on(IdleRoundTrips, one).must(Under(5.0)),
        ],
    }
}

/// Checks the memory that reading ahead takes. A worker that counted jobs and not bytes would hold as many large jobs
/// as small ones, and far exceed `MEMORY_MB`.
fn payloads(plain: Drain, large: usize) -> Scenario {
    let (small, big, mixed) = ("small", "64 KiB", "small, then 64 KiB");
    let watched = Drain { jobs: plain.jobs / 4 + 1, watch_held: true, ..plain };
    Scenario {
        name: "payloads",
        title: format!("Read-ahead with {} payloads of 64 KiB", grouped(large)),
        family: Family::Growth,
        cases: vec![
            drain(small, watched),
            drain(big, Drain { jobs: large, large, ..watched }),
            // A worker cannot know sizes before it reads, so this shows the cost of a sudden change to large jobs.
            drain(mixed, Drain { jobs: watched.jobs + large, large, ..watched }),
        ],
        metrics: &[WorkerMemory, MostHeld],
        targets: vec![
            Target::on(WorkerMemory, big).must(MEMORY_MB),
            Target::on(WorkerMemory, mixed).aim(MEMORY_MB),
        ],
    }
}

fn round_trip(plain: Drain) -> Scenario {
    let (direct, proxied, slowed) = ("direct", "proxy alone", "proxy and 1 ms");
    let adding = |delay| Drain { added_round_trip: Some(delay), ..plain };
    Scenario {
        name: "round-trip",
        title: "A drain with 1 ms added to each round trip".to_owned(),
        family: Family::Growth,
        cases: vec![
            drain(direct, plain),
            // The proxy needs CPU too. A case with no added delay separates that cost from the delay's.
            drain(proxied, adding(Duration::ZERO)),
            drain(slowed, adding(Duration::from_millis(1))),
        ],
        metrics: &[Rate],
        targets: vec![Target::on(Rate, slowed).over(direct).must(AtLeast(0.5))],
    }
}

fn shards(name: &'static str, jobs: usize, tasks: Option<usize>) -> Scenario {
    let (one, three, twelve) = ("one shard", "3 shards", "12 shards");
    let with = |label, count| case(label, Workload::Shards(Shards { jobs, count, tasks }));
    let how = tasks.map_or("in chunks".to_owned(), |tasks| format!("singly from {tasks} tasks"));
    Scenario {
        name,
        title: format!("On three primaries, enqueue {} jobs {how} and drain them", grouped(jobs)),
        family: Family::Growth,
        cases: vec![with(one, 1), with(three, 3), with(twelve, 12)],
        metrics: &[ServerCpu, BusiestNode],
        targets: vec![
            Target::on(ServerCpu, three).over(one).must(AtMost(1.2)),
            Target::on(ServerCpu, twelve).over(one).aim(AtMost(1.2)),
            Target::on(BusiestNode, three).must(AtMost(40.0)),
        ],
    }
}

fn drain(label: &'static str, drain: Drain) -> Case {
    case(label, Workload::Drain(drain))
}

fn case(label: &'static str, workload: Workload) -> Case {
    Case { label, contender: Contender::Rillwork, workload, caveat: None }
}
