//! The results: medians and verdicts, as JSON, as tables and as a chart.

mod chart;
mod conditions;
mod figure;
mod release;
mod table;
mod text;
mod verdict;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub(crate) use self::conditions::Conditions;
use self::figure::{Figure, short};
use self::verdict::Verdict;
use crate::metric::{Metric, Sample};
use crate::plan::{Case, Family, Scenario};
use crate::trial::Workload;

/// How one case fared.
#[derive(Clone, Debug, Default)]
pub(crate) struct CaseRuns {
    pub(crate) present: Runs,
    /// For a case of rillwork's that the release ran too.
    pub(crate) release: Option<Runs>,
}

/// How one program fared in one case, round by round.
#[derive(Clone, Debug, Default)]
pub(crate) struct Runs {
    samples: Vec<Sample>,
    failures: Vec<String>,
}

impl Runs {
    /// Records a trial's outcome, and gives a few words on it for the progress line.
    pub(crate) fn record(&mut self, outcome: Result<Sample>, main: Metric) -> String {
        match outcome {
            Ok(sample) => {
                let value = sample.get(&main).map_or_else(|| "no".to_owned(), |&v| short(v));
                self.samples.push(sample);
                format!("{value} {}", main.label())
            }
            Err(error) => {
                self.failures.push(format!("{error:#}"));
                format!("FAILED: {error:#}")
            }
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    conditions: Conditions,
    scenarios: Vec<ScenarioReport>,
}

#[derive(Debug, Serialize, Deserialize)]
struct ScenarioReport {
    name: String,
    title: String,
    family: Family,
    metrics: Vec<Metric>,
    cases: Vec<CaseReport>,
    verdicts: Vec<Verdict>,
}

#[derive(Debug, Serialize, Deserialize)]
struct CaseReport {
    label: String,
    workload: Workload,
    caveat: Option<String>,
    figures: BTreeMap<Metric, Figure>,
    failures: Vec<String>,
    /// The same case on the released library.
    release: Option<Box<CaseReport>>,
}

impl CaseReport {
    fn new(case: &Case, runs: &CaseRuns, metrics: &[Metric]) -> Self {
        let release = runs.release.as_ref().map(|runs| Box::new(Self::of_one(case, runs, metrics)));
        Self { release, ..Self::of_one(case, &runs.present, metrics) }
    }

    fn of_one(case: &Case, runs: &Runs, metrics: &[Metric]) -> Self {
        let figure = |metric: &Metric| {
            let values = runs.samples.iter().filter_map(|sample| sample.get(metric).copied());
            Some((*metric, Figure::of(values.collect())?))
        };
        Self {
            label: case.label.to_owned(),
            workload: case.workload,
            caveat: case.caveat.clone(),
            figures: metrics.iter().filter_map(figure).collect(),
            failures: runs.failures.clone(),
            release: None,
        }
    }

    /// The metric's figure, or `None` if the case failed in any round, since the other rounds alone would flatter it.
    fn whole_figure(&self, metric: Metric) -> Option<&Figure> {
        self.figures.get(&metric).filter(|_| self.failures.is_empty())
    }

    fn release_failures(&self) -> &[String] {
        self.release.as_ref().map_or(&[], |release| &release.failures)
    }
}

impl Report {
    /// `runs` is by scenario, then by case.
    pub(crate) fn new(
        conditions: Conditions,
        scenarios: &[Scenario],
        runs: &[Vec<CaseRuns>],
    ) -> Self {
        let summarise = |(scenario, runs): (&Scenario, &Vec<CaseRuns>)| {
            let cases = scenario.cases.iter().zip(runs);
            let cases: Vec<_> =
                cases.map(|(case, runs)| CaseReport::new(case, runs, scenario.metrics)).collect();
            ScenarioReport {
                name: scenario.name.to_owned(),
                title: scenario.title.clone(),
                family: scenario.family,
                metrics: scenario.metrics.to_vec(),
                verdicts: scenario.targets.iter().map(|t| Verdict::new(t, &cases)).collect(),
                cases,
            }
        };
        Self { conditions, scenarios: scenarios.iter().zip(runs).map(summarise).collect() }
    }

    pub(crate) fn is_complete(&self) -> bool {
        let mut cases = self.scenarios.iter().flat_map(|scenario| &scenario.cases);
        cases.all(|case| case.failures.is_empty() && case.release_failures().is_empty())
    }

    pub(crate) fn load(path: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
        read().with_context(|| format!("cannot read results from {}", path.display()))
    }

    pub(crate) fn save(&self, path: &Path) -> Result<()> {
        write(path, &(serde_json::to_string_pretty(self)? + "\n"))
    }

    /// Writes the chart, unless no comparison was measured.
    pub(crate) fn draw(&self, path: &Path) -> Result<()> {
        chart::draw(self)?.map_or(Ok(()), |svg| write(path, &svg))
    }

    fn family(&self, family: Family) -> impl Iterator<Item = &ScenarioReport> {
        self.scenarios.iter().filter(move |scenario| scenario.family == family)
    }
}

fn write(path: &Path, text: &str) -> Result<()> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and(fs::write(path, text));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    eprintln!("Wrote {}", path.display());
    Ok(())
}
