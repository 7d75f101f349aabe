//! Drains under a limit, where workers take jobs through a script and not by a plain read.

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
    let jobs = scaled(100_000, scale);
    vec![keyed(jobs), keyed_growth(jobs), rate_limited(scaled(10, scale))]
}

fn one_per_key(jobs: usize, keys: usize, tenants: Option<usize>) -> Drain {
    let limit = Some(Limit::OnePerKey { keys, tenants });
    Drain { jobs, concurrency: CONCURRENCY, more_workers: 1, limit, ..Drain::default() }
}

fn keyed(jobs: usize) -> Scenario {
    let (few, many, tenants) = ("100 keys", "10,000 keys", "10,000 tenants of 10 keys");
    let (plain, peer) = ("no keys", "bullmq-official, no keys");
    let unlimited = Drain { jobs, concurrency: CONCURRENCY, ..Drain::default() };
    let bullmq = Case {
        contender: Contender::Bullmq,
        caveat: (BULLMQ_BACKLOG < jobs).then(|| format!("only {} jobs", grouped(BULLMQ_BACKLOG))),
        ..case(peer, Drain { jobs: jobs.min(BULLMQ_BACKLOG), ..unlimited })
    };
    let cost = |label, must, aim| {
        Target::on(ServerCpu, label).over(plain).must(AtMost(must)).aim(AtMost(aim))
    };
    Scenario {
        name: "keyed",
        title: format!(
            "Drain {} jobs with two workers, one job of each key at a time",
            grouped(jobs)
        ),
        family: Family::Limits,
        cases: vec![
            case(few, one_per_key(jobs, 100, None)),
            case(many, one_per_key(jobs, 10_000, None)),
            case(tenants, one_per_key(jobs, 100_000, Some(10_000))),
            case(plain, Drain { more_workers: 1, ..unlimited }),
            bullmq,
        ],
        metrics: &[Rate, ServerCpu, ClientCpu, SlowestScript],
        targets: vec![
            cost(few, 6.0, 3.0),
            cost(many, 8.0, 5.0),
            cost(tenants, 10.0, 6.0),
            Target::on(Rate, few).over(peer).must(AtLeast(3.0)),
        ],
    }
}

/// Each case has ten times as much of one thing as the first.
fn keyed_growth(jobs: usize) -> Scenario {
    let (base, tenants) = ("1,000 tenants of 10 keys", "ten times the tenants");
    let (keys, backlog) = ("ten times the keys", "ten times the backlog");
    // The bound is above 1 because a larger table misses the processor's caches more often.
    let no_dearer =
        |label| Target::on(ServerCpu, label).over(base).must(AtMost(1.25)).aim(AtMost(1.0));
    Scenario {
        name: "keyed-growth",
        title: format!("Drain {} jobs of tenants, and ten times as much", grouped(jobs)),
        family: Family::Limits,
        cases: vec![
            case(base, one_per_key(jobs, 10_000, Some(1000))),
            case(tenants, one_per_key(jobs, 100_000, Some(10_000))),
            case(keys, one_per_key(jobs, 100_000, Some(1000))),
            case(backlog, one_per_key(10 * jobs, 10_000, Some(1000))),
        ],
        metrics: &[Rate, ServerCpu, SlowestScript],
        targets: [tenants, keys, backlog].map(no_dearer).into(),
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
