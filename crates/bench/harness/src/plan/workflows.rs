//! Workflows, against the flows of `BullMQ` on Node and against rillwork's own plain jobs.

use super::Bound::{AtLeast, AtMost};
use super::growth::{SAME_MEMORY, SAME_RATE};
use super::{Case, Family, Scenario, Target, grouped, scaled};
use crate::contender::Contender;
use crate::metric::Metric::{
    ClientCpuEach, MemoryGrowth, P50, P99, Rate, ServerBytes, ServerCpuEach, Workflows,
};
use crate::trial::{Drain, Flow, Latency, Shape, Workload};

const PEER: &str = Contender::NodeBullmq.name();

pub(super) fn scenarios(scale: f64) -> Vec<Scenario> {
    let count = |count| scaled(count, scale);
    vec![
        line(count(20_000), count(10_000)),
        fan_out(count(20)),
        wake(count(1_000)),
        suspended(count(1_000_000), count(200_000)),
        waits(count(5)),
    ]
}

fn line(count: usize, peer_count: usize) -> Scenario {
    let (steps, calls) = ("three steps", "three calls");
    let faster = |label| Target::on(Workflows, label).over(PEER);
    Scenario {
        name: "line",
        title: format!(
            "{} workflows of three parts in a line, submitted 50 at a time",
            grouped(count)
        ),
        family: Family::Workflows,
        cases: vec![
            case(steps, Flow::Many { shape: Shape::Steps(3), count }),
            case(calls, Flow::Many { shape: Shape::Calls(3), count }),
            Case {
                caveat: Some(format!("only {} chains of three jobs", grouped(peer_count))),
                ..peer(Flow::Many { shape: Shape::Calls(3), count: peer_count })
            },
        ],
        metrics: &[Workflows, ServerCpuEach, ClientCpuEach],
        targets: vec![
            faster(steps).must(AtLeast(4.0)).aim(AtLeast(8.0)),
            faster(calls).must(AtLeast(1.5)).aim(AtLeast(3.0)),
        ],
    }
}

fn fan_out(count: usize) -> Scenario {
    let (own, flow) = ("rillwork", Flow::InTurn { shape: Shape::FanOut(1_000), count });
    Scenario {
        name: "fan-out",
        title: "A fan-out of 1,000 whose outputs are summed, from its submission to the sum"
            .to_owned(),
        family: Family::Workflows,
        cases: vec![case(own, flow), peer(flow)],
        metrics: &[P50, ServerCpuEach, ClientCpuEach],
        targets: vec![Target::on(P50, PEER).over(own).must(AtLeast(4.0)).aim(AtLeast(8.0))],
    }
}

fn wake(count: usize) -> Scenario {
    let (signal, plain) = ("signal", "plain enqueue");
    let enqueue = Workload::Latency(Latency { jobs: count, ..Latency::default() });
    Scenario {
        name: "wake",
        title: "Signal to resumption against enqueue to handler, at 500 a second".to_owned(),
        family: Family::Workflows,
        cases: vec![case(signal, Flow::Wake { count }), own_case(plain, enqueue)],
        metrics: &[P50, P99],
        targets: vec![Target::on(P50, signal).over(plain).must(AtMost(8.0)).aim(AtMost(4.0))],
    }
}

fn suspended(count: usize, jobs: usize) -> Scenario {
    let (none, many) = ("none suspended", "many suspended");
    let drain = Drain { jobs, concurrency: 100, ..Drain::default() };
    Scenario {
        name: "suspended",
        title: format!("A drain while {} jobs of its queue wait for a signal", grouped(count)),
        family: Family::Workflows,
        cases: vec![
            own_case(none, Workload::Drain(drain)),
            case(many, Flow::Beside { count, drain }),
        ],
        metrics: &[Rate, ServerBytes, MemoryGrowth],
        targets: vec![
            Target::on(ServerBytes, many).must(AtMost(1000.0)).aim(AtMost(500.0)),
            Target::on(Rate, many).over(none).must(SAME_RATE),
            Target::on(MemoryGrowth, many).must(SAME_MEMORY),
        ],
    }
}

fn waits(count: usize) -> Scenario {
    let (few, many) = ("100 calls", "1,000 calls");
    let with =
        |label, calls, count| case(label, Flow::InTurn { shape: Shape::Calls(calls), count });
    // With ten times the waits, a ratio of 10 would be linear growth, and one of 100 quadratic.
    let tenfold = |metric| Target::on(metric, many).over(few).must(AtMost(30.0)).aim(AtMost(11.0));
    Scenario {
        name: "waits",
        title: "A workflow of 1,000 waits in a line against one of 100".to_owned(),
        family: Family::Workflows,
        cases: vec![with(few, 100, 10 * count), with(many, 1_000, count)],
        metrics: &[P50, ServerCpuEach, ClientCpuEach],
        targets: [P50, ServerCpuEach, ClientCpuEach].map(tenfold).into(),
    }
}

fn own_case(label: &'static str, workload: Workload) -> Case {
    Case { label, contender: Contender::Rillwork, workload, caveat: None }
}

fn case(label: &'static str, flow: Flow) -> Case {
    own_case(label, Workload::Flow(flow))
}

fn peer(flow: Flow) -> Case {
    Case { contender: Contender::NodeBullmq, ..case(PEER, flow) }
}
