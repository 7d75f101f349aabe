//! A target, set against what was measured.

use serde::{Deserialize, Serialize};

use super::CaseReport;
use super::figure::Figure;
use crate::metric::Metric;
use crate::plan::{Baseline, Bound, Target};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Verdict {
    pub(super) metric: Metric,
    pub(super) subject: String,
    pub(super) baseline: Option<String>,
    /// The subject's figure, over the baseline's in the same round if there is a baseline.
    pub(super) measured: Option<Figure>,
    pub(super) must: Option<Bound>,
    pub(super) aim: Option<Bound>,
    pub(super) outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    NotMeasured,
    Missed,
    Met,
    /// For a target that has only an aim.
    ShortOfAim,
    AimMet,
}

impl Verdict {
    pub(super) fn new(target: &Target, cases: &[CaseReport]) -> Self {
        let figure = |label: &str| {
            cases.iter().find(|case| case.label == label)?.whole_figure(target.metric)
        };
        let baseline = target.baseline.map(|baseline| choose(baseline, target.metric, cases));
        let measured = figure(target.subject).and_then(|subject| match baseline {
            Some(baseline) => subject.over(figure(baseline)?),
            None => Some(subject.clone()),
        });
        let median = measured.as_ref().map(|figure| figure.median);
        Self {
            metric: target.metric,
            subject: target.subject.to_owned(),
            baseline: baseline.map(str::to_owned),
            measured,
            must: target.must,
            aim: target.aim,
            outcome: judge(median, target.must, target.aim),
        }
    }
}

/// Picks the baseline's best case. One that failed is chosen over any other, since it may have been the best.
fn choose(baseline: Baseline, metric: Metric, cases: &[CaseReport]) -> &'static str {
    let sign = if metric.higher_is_better() { 1.0 } else { -1.0 };
    let merit = |label: &str| match cases.iter().find(|case| case.label == label) {
        Some(case) => case.whole_figure(metric).map_or(f64::INFINITY, |f| sign * f.median),
        None => f64::NEG_INFINITY,
    };
    let labels = baseline.labels().iter().copied();
    labels.max_by(|a, b| merit(a).total_cmp(&merit(b))).unwrap_or_default()
}

fn judge(measured: Option<f64>, must: Option<Bound>, aim: Option<Bound>) -> Outcome {
    let Some(value) = measured else { return Outcome::NotMeasured };
    match [must, aim].map(|bound| bound.map(|bound| bound.admits(value))) {
        [Some(false), _] => Outcome::Missed,
        [_, Some(true)] => Outcome::AimMet,
        [Some(true), _] => Outcome::Met,
        [None, _] => Outcome::ShortOfAim,
    }
}

#[cfg(test)]
mod tests {
    use super::{Baseline, Bound, CaseReport, Figure, Metric, Outcome, choose, judge};
    use crate::trial::{Drain, Workload};

    #[test]
    fn the_best_peer_is_the_baseline_unless_one_failed() {
        let case = |label: &str, rate| CaseReport {
            label: label.to_owned(),
            workload: Workload::Drain(Drain::default()),
            caveat: None,
            figures: [(Metric::Rate, Figure::of(vec![rate]).unwrap())].into(),
            failures: Vec::new(),
            release: None,
        };
        let mut cases = [case("ours", 9.0), case("fast", 3.0), case("slow", 1.0)];
        let peers = Baseline::BestOf(&["fast", "slow", "absent"]);
        assert_eq!(choose(peers, Metric::Rate, &cases), "fast");
        cases[2].failures.push("it broke".to_owned());
        assert_eq!(choose(peers, Metric::Rate, &cases), "slow");
    }

    #[test]
    fn a_value_is_judged_by_both_bounds() {
        let rate = |value| judge(value, Some(Bound::AtLeast(1.8)), Some(Bound::AtLeast(2.5)));
        assert_eq!(rate(None), Outcome::NotMeasured);
        assert_eq!(rate(Some(1.79)), Outcome::Missed);
        assert_eq!(rate(Some(1.8)), Outcome::Met);
        assert_eq!(rate(Some(2.5)), Outcome::AimMet);
        assert_eq!(judge(Some(5.0), Some(Bound::Under(5.0)), None), Outcome::Missed);
        assert_eq!(judge(Some(4.0), None, Some(Bound::AtMost(3.0))), Outcome::ShortOfAim);
    }
}
