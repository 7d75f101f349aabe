//! What to measure, and what it must reach.

mod comparison;
mod growth;
mod limits;
mod outbox;
mod python;
mod scaling;
mod target;
mod workflows;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

pub(crate) use self::target::{Baseline, Bound, Target};
use crate::contender::Contender;
use crate::metric::Metric;
use crate::trial::Workload;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Family {
    /// rillwork against the other contenders.
    Comparison,
    /// rillwork against itself: cost must grow no faster than the work.
    Growth,
    /// rillwork under limits.
    Limits,
    /// rillwork with ten times the groups, workers or queues, and with the largest payloads.
    Scaling,
    /// rillwork's workflows, against those of a peer on Node and against its own plain jobs.
    Workflows,
    /// rillwork's outbox, against the same database without it.
    Outbox,
    /// rillwork's Python package, against other Python libraries. It runs only when asked for.
    Python,
}

#[derive(Debug)]
pub(crate) struct Scenario {
    pub(crate) name: &'static str,
    pub(crate) title: String,
    pub(crate) family: Family,
    pub(crate) cases: Vec<Case>,
    /// The metrics to report, the main one first.
    pub(crate) metrics: &'static [Metric],
    pub(crate) targets: Vec<Target>,
}

/// One contender with one workload, which a scenario compares with its other cases.
#[derive(Debug)]
pub(crate) struct Case {
    pub(crate) label: &'static str,
    pub(crate) contender: Contender,
    pub(crate) workload: Workload,
    /// How this case is unlike the others, where that bears on its figures.
    pub(crate) caveat: Option<String>,
}

impl Scenario {
    /// Whether the scenario runs in this round. The one for Python's memory runs only in the first, since it is long
    /// and does not depend on the machine's speed.
    pub(crate) fn runs_in(&self, round: usize) -> bool {
        round == 0 || self.name != python::MEMORY
    }

    fn answers_to(&self, name: &str) -> bool {
        let family = match self.family {
            Family::Comparison => "comparison",
            Family::Growth => "growth",
            Family::Limits => "limits",
            Family::Scaling => "scaling",
            Family::Workflows => "workflows",
            Family::Outbox => "outbox",
            Family::Python => "python",
        };
        name == self.name || name == family
    }
}

pub(crate) fn all(scale: f64) -> Vec<Scenario> {
    let families = [
        comparison::scenarios,
        growth::scenarios,
        limits::scenarios,
        scaling::scenarios,
        workflows::scenarios,
        outbox::scenarios,
        python::scenarios,
    ];
    families.into_iter().flat_map(|scenarios| scenarios(scale)).collect()
}

/// The named scenarios, or the default ones for no names, cut down to these contenders.
pub(crate) fn select(
    names: &[String],
    contenders: &[Contender],
    scale: f64,
) -> Result<Vec<Scenario>> {
    let mut scenarios = all(scale);
    for name in names {
        let known = scenarios.iter().any(|scenario| scenario.answers_to(name));
        ensure!(known, "no scenario is called `{name}`; --help lists them");
    }
    scenarios.retain_mut(|scenario| {
        scenario.cases.retain(|case| contenders.contains(&case.contender));
        let by_default = names.is_empty() && scenario.family != Family::Python;
        let wanted = by_default || names.iter().any(|name| scenario.answers_to(name));
        wanted && !scenario.cases.is_empty()
    });
    ensure!(!scenarios.is_empty(), "none of those contenders takes part in those scenarios");
    Ok(scenarios)
}

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "the scale is positive and small"
)]
fn scaled(jobs: usize, scale: f64) -> usize {
    ((jobs as f64 * scale).round() as usize).max(1)
}

/// With a comma between thousands.
fn grouped(count: usize) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::{Baseline, Contender};

    #[test]
    fn python_runs_only_when_asked_for() {
        let has_python = |names: &[String]| {
            let scenarios = super::select(names, &Contender::ALL, 1.0).unwrap();
            let mut cases = scenarios.iter().flat_map(|scenario| &scenario.cases);
            cases.any(|case| matches!(case.contender, Contender::Python(_)))
        };
        assert!(!has_python(&[]));
        assert!(has_python(&["python".to_owned()]));
    }

    #[test]
    fn every_target_refers_to_cases_and_metrics_of_its_scenario() {
        for scenario in super::all(1.0) {
            for target in &scenario.targets {
                assert!(scenario.metrics.contains(&target.metric), "{target:?}");
                for label in [target.subject]
                    .into_iter()
                    .chain(target.baseline.iter().flat_map(Baseline::labels).copied())
                {
                    assert!(scenario.cases.iter().any(|case| case.label == label), "{target:?}");
                }
            }
        }
    }
}
