//! The ratio of the present rillwork to its release, for every figure that both have.

use super::figure::{Figure, short};
use super::table::Table;
use super::text::cell;
use super::{CaseReport, Report};
use crate::metric::Metric;

/// Two runs of the same code often differ by this much.
const NOISE: f64 = 1.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change {
    Better,
    Same,
    /// The median is worse, but some round is not.
    Unsettled,
    Worse,
}

impl Change {
    fn of(ratio: &Figure, metric: Metric) -> Self {
        let (median, best) = if metric.higher_is_better() {
            (1.0 / ratio.median, 1.0 / ratio.max)
        } else {
            (ratio.median, ratio.min)
        };
        match median {
            NOISE.. if best > 1.0 => Self::Worse,
            NOISE.. => Self::Unsettled,
            _ if median < 1.0 / NOISE => Self::Better,
            _ => Self::Same,
        }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Better => "better",
            Self::Same => "within 10%",
            Self::Unsettled => "worse in some rounds",
            Self::Worse => "WORSE",
        }
    }
}

impl Report {
    pub(super) fn against_release(&self) -> Table {
        let header =
            ["scenario", "measure", "case", "rillwork", "release", "ratio", "range", "verdict"];
        let mut table = Table::new(header);
        for scenario in &self.scenarios {
            for &metric in &scenario.metrics {
                for case in &scenario.cases {
                    let Some(release) = &case.release else { continue };
                    let row = [scenario.name.clone(), metric.label().into(), case.label.clone()];
                    let figures = [cell(case, metric), cell(release, metric)];
                    table.push(row.into_iter().chain(figures).chain(ratio(case, release, metric)));
                }
            }
        }
        table
    }
}

fn ratio(present: &CaseReport, release: &CaseReport, metric: Metric) -> [String; 3] {
    let figures = present.whole_figure(metric).zip(release.whole_figure(metric));
    let Some(ratio) = figures.and_then(|(present, release)| present.over(release)) else {
        return [String::new(), String::new(), "no ratio".to_owned()];
    };
    let range = format!("{} to {}", short(ratio.min), short(ratio.max));
    [short(ratio.median) + "×", range, Change::of(&ratio, metric).word().to_owned()]
}

#[cfg(test)]
mod tests {
    use super::{Change, Figure, Metric};

    #[test]
    fn a_change_is_judged_in_the_direction_of_its_metric() {
        let change =
            |rounds: &[f64], metric| Change::of(&Figure::of(rounds.into()).unwrap(), metric);
        assert_eq!(change(&[0.7, 0.8, 0.95], Metric::Rate), Change::Worse);
        assert_eq!(change(&[0.7, 0.8, 1.05], Metric::Rate), Change::Unsettled);
        assert_eq!(change(&[0.7, 0.8, 0.95], Metric::ServerCpu), Change::Better);
        assert_eq!(change(&[1.05, 1.2, 1.3], Metric::ServerCpu), Change::Worse);
        assert_eq!(change(&[0.7, 1.05, 1.3], Metric::ServerCpu), Change::Same);
    }
}
