//! What a job costs Redis at one size and at ten times that, and how long a script can hold Redis.

use super::Bound::AtMost;
use super::{Case, Family, Scenario, Target, scaled};
use crate::contender::Contender;
use crate::metric::Metric::{CpuAboveIdle, CpuPerRun, IdleCpu, ScriptsAboveIdle, SlowestScript};
use crate::trial::{Crowd, Largest, Passage, Trickle, Wait, Workload};

/// The most that a cost may grow at ten times the size. It is loose because the figures are small differences between
/// noisy readings. A cost in proportion to the size would give 10.
const FLAT: f64 = 2.0;
const SLOW_JOBS: usize = 100;

pub(super) fn scenarios(scale: f64) -> Vec<Scenario> {
    let seconds = scaled(2, scale);
    vec![
        groups("groups", "plain jobs", Wait::Plain, seconds),
        groups("groups-priority", "a priority", Wait::Priority, seconds),
        idle_workers("idle-priority", "a priority", Wait::Priority, seconds),
        idle_workers("idle-delay", "a delay", Wait::Delay, seconds),
        queues(seconds),
        largest(scaled(200, scale)),
    ]
}

/// The cost for each job and group, as the groups multiply. It includes the workers' background upkeep and the jobs are
/// few, since upkeep is what may grow with the groups.
fn groups(name: &'static str, with: &str, wait: Wait, seconds: usize) -> Scenario {
    let (few, many) = ("5 groups", "50 groups");
    let crowd = |count| Crowd::Groups { count, slow_jobs: SLOW_JOBS, wait };
    let trickle =
        |count| Workload::Trickle(Trickle { crowd: crowd(count), per_second: 10, seconds });
    Scenario {
        name,
        title: format!(
            "10 jobs a second for groups that each hold {SLOW_JOBS} slow ones, with {with}"
        ),
        family: Family::Scaling,
        cases: vec![case(few, trickle(5)), case(many, trickle(50))],
        metrics: &[CpuPerRun, IdleCpu],
        targets: vec![Target::on(CpuPerRun, many).over(few).must(AtMost(FLAT))],
    }
}

fn idle_workers(name: &'static str, with: &str, wait: Wait, seconds: usize) -> Scenario {
    let (few, many) = ("20 workers", "200 workers");
    let crowd = |count| Crowd::IdleWorkers { count, wait };
    let trickle =
        |count| Workload::Trickle(Trickle { crowd: crowd(count), per_second: 50, seconds });
    Scenario {
        name,
        title: format!("50 jobs a second for idle workers, with {with}"),
        family: Family::Scaling,
        cases: vec![case(few, trickle(20)), case(many, trickle(200))],
        metrics: &[CpuAboveIdle, ScriptsAboveIdle, IdleCpu],
        targets: [CpuAboveIdle, ScriptsAboveIdle]
            .map(|metric| Target::on(metric, many).over(few).must(AtMost(FLAT)))
            .into(),
    }
}

/// A blocking read names every stream, so it may cost ten times as much, but no more.
fn queues(seconds: usize) -> Scenario {
    let (few, many) = ("100 queues", "1,000 queues");
    let crowd = |count| Crowd::Queues { count };
    let trickle =
        |count| Workload::Trickle(Trickle { crowd: crowd(count), per_second: 50, seconds });
    Scenario {
        name: "queues",
        title: "50 jobs a second for one worker of many queues".to_owned(),
        family: Family::Scaling,
        cases: vec![case(few, trickle(100)), case(many, trickle(1000))],
        metrics: &[CpuAboveIdle, ScriptsAboveIdle, IdleCpu],
        targets: vec![
            Target::on(CpuAboveIdle, many).over(few).must(AtMost(10.0)).aim(AtMost(FLAT)),
        ],
    }
}

fn largest(jobs: usize) -> Scenario {
    let passages = [
        ("enqueue", Passage::Enqueue),
        ("admission", Passage::Admission),
        ("retry", Passage::Retry),
        ("promotion", Passage::Promotion),
        ("status", Passage::Status),
        ("cancel", Passage::Cancel),
        ("rewind", Passage::Rewind),
        ("trim", Passage::Trim),
    ];
    let through = |(label, passage)| case(label, Workload::Largest(Largest { jobs, passage }));
    Scenario {
        name: "largest",
        title: format!("The slowest script with {jobs} payloads of 1 MiB"),
        family: Family::Scaling,
        cases: passages.map(through).into(),
        metrics: &[SlowestScript],
        targets: passages
            .map(|(label, _)| Target::on(SlowestScript, label).must(AtMost(50.0)))
            .into(),
    }
}

fn case(label: &'static str, workload: Workload) -> Case {
    Case { label, contender: Contender::Rillwork, workload, caveat: None }
}
