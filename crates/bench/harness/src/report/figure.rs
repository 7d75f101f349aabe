//! One metric of one case, over all rounds.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Figure {
    pub(super) median: f64,
    pub(super) min: f64,
    pub(super) max: f64,
    rounds: Vec<f64>,
}

impl Figure {
    pub(super) fn of(rounds: Vec<f64>) -> Option<Self> {
        let mut sorted = rounds.clone();
        sorted.sort_by(f64::total_cmp);
        let (&min, &max) = (sorted.first()?, sorted.last()?);
        let median = f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2]);
        Some(Self { median, min, max, rounds })
    }

    /// This figure divided by `baseline`, round by round. A ratio of medians could pair different rounds, between which
    /// the machine's speed drifts more.
    pub(super) fn over(&self, baseline: &Self) -> Option<Self> {
        // There is no ratio if the rounds do not pair up, or if the baseline is ever zero or negative.
        if self.rounds.len() != baseline.rounds.len() || baseline.min <= 0.0 {
            return None;
        }
        Self::of(self.rounds.iter().zip(&baseline.rounds).map(|(a, b)| a / b).collect())
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&short(self.median))?;
        if self.rounds.len() > 1 && self.median != 0.0 {
            write!(f, " ±{:.0}%", 50.0 * (self.max - self.min) / self.median.abs())?;
        }
        Ok(())
    }
}

/// About three significant digits.
pub(super) fn short(value: f64) -> String {
    match value.abs() {
        999_500.0.. => format!("{:.2}M", value / 1e6),
        99_950.0.. => format!("{:.0}k", value / 1e3),
        9_995.0.. => format!("{:.1}k", value / 1e3),
        999.5.. => format!("{:.2}k", value / 1e3),
        99.95.. => format!("{value:.0}"),
        9.995.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

#[cfg(test)]
mod tests {
    use super::Figure;

    #[test]
    fn a_figure_is_the_median_and_half_the_range() {
        let shown = |rounds: &[f64]| Figure::of(rounds.to_vec()).map(|figure| figure.to_string());
        assert_eq!(shown(&[230e3, 190e3, 200e3]).unwrap(), "200k ±10%");
        assert_eq!(shown(&[3.0, 1.0]).unwrap(), "2.00 ±50%");
        assert_eq!(shown(&[-12.34]).unwrap(), "-12.3");
        assert_eq!(shown(&[]), None);
    }

    #[test]
    fn a_ratio_pairs_the_rounds() {
        let figure = |rounds: &[f64]| Figure::of(rounds.to_vec()).unwrap();
        let ratios = |baseline| Some(figure(&[2.0, 6.0, 8.0]).over(&figure(baseline))?.rounds);
        assert_eq!(ratios(&[1.0, 6.0, 2.0]), Some(vec![2.0, 1.0, 4.0]));
        assert_eq!(ratios(&[1.0, 0.0, 2.0]), None);
        assert_eq!(ratios(&[1.0, 6.0]), None);
    }
}
