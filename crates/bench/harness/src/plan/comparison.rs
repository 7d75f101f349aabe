//! rillwork against its peers and the floor.

use super::Bound::{AtLeast, AtMost};
use super::{Case, Family, Scenario, Target, grouped, scaled};
use crate::contender::Contender;
use crate::metric::Metric::{self, ClientCpu, Earliest, P50, P99, Rate, ServerBytes, ServerCpu};
use crate::tally::Behaviour;
use crate::trial::{Calls, Drain, Enqueue, Latency, Results, Workload};

const RILLWORK: &str = Contender::Rillwork.name();
const CHASQUIMQ: &str = Contender::Chasquimq.name();
const FLOOR: &str = Contender::Floor.name();

const APALIS_BACKLOG: usize = 7_000;
pub(super) const BULLMQ_BACKLOG: usize = 10_000;
pub(super) const SHORT_RUN: &str = "to keep the run short";

pub(super) fn scenarios(scale: f64) -> Vec<Scenario> {
    let jobs = |count| scaled(count, scale);
    vec![
        drain("drain-100", jobs(200_000), 100),
        drain("drain-1000", jobs(200_000), 1_000),
        bulk(jobs(200_000)),
        single("enqueue-64", jobs(100_000), 64, faster(1.7, 2.3)),
        single("enqueue-1", jobs(10_000), 1, faster(0.85, 1.0)),
        retry(jobs(20_000)),
        results(jobs(50_000)),
        latency(jobs(1_000)),
        lateness(jobs(1_000)),
    ]
}

fn drain(name: &'static str, jobs: usize, concurrency: usize) -> Scenario {
    let cpu = Target::on(ServerCpu, RILLWORK).over(FLOOR);
    Scenario {
        name,
        title: format!("Drain {} jobs, concurrency {}", grouped(jobs), grouped(concurrency)),
        family: Family::Comparison,
        cases: cases(jobs, |jobs| Workload::Drain(Drain { jobs, concurrency, ..Drain::default() })),
        metrics: &[Rate, ServerCpu, ClientCpu],
        targets: vec![faster(1.8, 2.5), cpu.must(AtMost(1.2)).aim(AtMost(1.05))],
    }
}

fn bulk(jobs: usize) -> Scenario {
    let bytes = Target::on(ServerBytes, RILLWORK).must(AtMost(200.0)).aim(AtMost(175.0));
    Scenario {
        name: "bulk",
        title: format!("Enqueue {} jobs in chunks of 1,000", grouped(jobs)),
        family: Family::Comparison,
        cases: cases(jobs, |jobs| Workload::Enqueue(Enqueue { jobs, calls: Calls::Bulk(1_000) })),
        metrics: &[Rate, ServerCpu, ClientCpu, ServerBytes],
        targets: vec![faster(2.0, 2.8), bytes],
    }
}

fn single(name: &'static str, jobs: usize, tasks: usize, target: Target) -> Scenario {
    let from = if tasks == 1 { "one task".to_owned() } else { format!("{tasks} tasks") };
    Scenario {
        name,
        title: format!("Enqueue {} jobs singly from {from}", grouped(jobs)),
        family: Family::Comparison,
        cases: cases(jobs, |jobs| Workload::Enqueue(Enqueue { jobs, calls: Calls::Single(tasks) })),
        metrics: &[Rate, ServerCpu, ClientCpu],
        targets: vec![target],
    }
}

fn retry(jobs: usize) -> Scenario {
    let drain = Drain { concurrency: 100, behaviour: Behaviour::FailOnce, ..Drain::default() };
    let mut cases = cases(jobs, |jobs| Workload::Drain(Drain { jobs, ..drain }));
    add_apalis_caveat(&mut cases, "it holds each retry until the next whole second");
    Scenario {
        name: "retry",
        title: format!("Drain {} jobs that each fail once", grouped(jobs)),
        family: Family::Comparison,
        cases,
        metrics: &[Rate, ServerCpu, ClientCpu],
        targets: vec![faster(5.0, 8.0)],
    }
}

fn results(jobs: usize) -> Scenario {
    let mut cases = cases(jobs, |jobs| Workload::Results(Results { jobs, callers: 1_000 }));
    cases.retain(|case| matches!(case.contender, Contender::Rillwork | Contender::Chasquimq));
    Scenario {
        name: "results",
        title: format!("Enqueue {} jobs and await their outputs, 1,000 at a time", grouped(jobs)),
        family: Family::Comparison,
        cases,
        metrics: &[Rate, ServerCpu, ClientCpu],
        targets: vec![against_chasquimq(Rate).aim(AtLeast(2.0))],
    }
}

fn latency(jobs: usize) -> Scenario {
    let close = |metric| against_chasquimq(metric).must(AtMost(1.2)).aim(AtMost(0.9));
    Scenario {
        name: "latency",
        title: "Enqueue to handler, at 500 jobs a second".to_owned(),
        family: Family::Comparison,
        cases: cases(jobs, |jobs| Workload::Latency(Latency { jobs, ..Latency::default() })),
        metrics: &[P99, P50],
        targets: vec![close(P50), close(P99)],
    }
}

fn lateness(jobs: usize) -> Scenario {
    let mut cases = cases(jobs, |jobs| {
        Workload::Latency(Latency { jobs, delayed: true, ..Latency::default() })
    });
    cases.retain(|case| case.contender != Contender::Floor);
    add_apalis_caveat(&mut cases, "it keeps due times in whole seconds, so jobs start early");
    Scenario {
        name: "lateness",
        title: "Lateness of jobs delayed by 100 to 300 ms".to_owned(),
        family: Family::Comparison,
        cases,
        metrics: &[P99, P50, Earliest],
        targets: vec![
            against_chasquimq(P99).must(AtMost(0.5)),
            Target::on(P99, RILLWORK).aim(AtMost(3.0)),
        ],
    }
}

fn against_chasquimq(metric: Metric) -> Target {
    Target::on(metric, RILLWORK).over(CHASQUIMQ)
}

fn faster(must: f64, aim: f64) -> Target {
    against_chasquimq(Rate).must(AtLeast(must)).aim(AtLeast(aim))
}

/// Every contender, each with as many of the jobs as it can take.
fn cases(jobs: usize, workload: impl Fn(usize) -> Workload) -> Vec<Case> {
    let case = |contender: Contender| {
        let (limit, reason) = match (contender, workload(jobs)) {
            (Contender::Apalis, Workload::Drain(_)) => {
                (APALIS_BACKLOG, "since its worker dies on a backlog of 8,000")
            }
            (Contender::Bullmq, Workload::Drain(_)) => (BULLMQ_BACKLOG, SHORT_RUN),
            (Contender::Apalis | Contender::Bullmq, _) => (30_000, SHORT_RUN),
            _ => (jobs, ""),
        };
        Case {
            label: contender.name(),
            contender,
            workload: workload(jobs.min(limit)),
            caveat: (limit < jobs).then(|| format!("only {} jobs, {reason}", grouped(limit))),
        }
    };
    Contender::ALL
        .into_iter()
        .filter(|&contender| !matches!(contender, Contender::NodeBullmq | Contender::Python(_)))
        .map(case)
        .collect()
}

fn add_apalis_caveat(cases: &mut [Case], caveat: &str) {
    for case in cases.iter_mut().filter(|case| case.contender == Contender::Apalis) {
        let earlier = case.caveat.take().map(|earlier| earlier + "; ");
        case.caveat = Some(earlier.unwrap_or_default() + caveat);
    }
}
