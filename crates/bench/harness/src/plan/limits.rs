//! Drains under a limit, which read through a script.

use super::Bound::{AtLeast, AtMost};
use super::comparison::BULLMQ_BACKLOG;
use super::{Case, Family, Scenario, Target, grouped, scaled};
use crate::contender::{Contender, Limit};
use crate::metric::Metric::{
    ClientCpu, FullestSecond, Rate, ServerCpu, ShareOfLimit, SlowestScript,
};
use crate::tally::Behaviour;
use crate::trial::{Drain, Workload};

const CONCURRENCY: usize = 100;

pub(super) fn scenarios(scale: f64) -> Vec<Scenario> {
    vec![keyed(scaled(100_000, scale)), rate_limited(scaled(10, scale))]
}

fn keyed(jobs: usize) -> Scenario {
    let (many, few, peer) = ("10,000 keys", "100 keys", "bullmq-official, no keys");
    let plain = Drain { jobs, concurrency: CONCURRENCY, ..Drain::default() };
    let with = |label, keys| case(label, Drain { limit: Some(Limit::OnePerKey { keys }), ..plain });
    let bullmq = Case {
        contender: Contender::Bullmq,
        caveat: (BULLMQ_BACKLOG < jobs).then(|| format!("only {} jobs", grouped(BULLMQ_BACKLOG))),
        ..case(peer, Drain { jobs: jobs.min(BULLMQ_BACKLOG), ..plain })
    };
    // Either will do. The ratio is the one that holds on any machine.
    let targets = |label| {
        let rate = Target::on(Rate, label);
        [rate.over(peer).must(AtLeast(1.5)), rate.aim(AtLeast(30_000.0))]
    };
    Scenario {
        name: "keyed",
        title: format!("Drain {} jobs, one of each key at a time", grouped(jobs)),
        family: Family::Limits,
        cases: vec![with(many, 10_000), with(few, 100), bullmq],
        metrics: &[Rate, ServerCpu, ClientCpu, SlowestScript],
        targets: [many, few].map(targets).concat(),
    }
}

fn rate_limited(seconds: usize) -> Scenario {
    let (fast, slow) = ("10,000 a second", "100 a second");
    let with = |label, per_second: u32| {
        let drain = Drain {
            jobs: seconds * per_second as usize,
            concurrency: CONCURRENCY,
            // No job has a due time, so its lateness is the time of its start.
            behaviour: Behaviour::RecordLateness,
            limit: Some(Limit::Rate { per_second }),
            ..Drain::default()
        };
        case(label, drain)
    };
    let targets = |label| {
        [
            Target::on(ShareOfLimit, label).must(AtLeast(95.0)),
            Target::on(FullestSecond, label).must(AtMost(110.0)),
        ]
    };
    Scenario {
        name: "rate-limited",
        title: format!("Drain a burst that takes {seconds} s at its rate limit"),
        family: Family::Limits,
        cases: vec![with(fast, 10_000), with(slow, 100)],
        metrics: &[ShareOfLimit, FullestSecond, ServerCpu, ClientCpu],
        targets: [fast, slow].map(targets).concat(),
    }
}

fn case(label: &'static str, drain: Drain) -> Case {
    Case { label, contender: Contender::Rillwork, workload: Workload::Drain(drain), caveat: None }
}
