//! A limit on a figure, or on its ratio to another.

use std::slice;

use serde::{Deserialize, Serialize};

use crate::metric::Metric;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Bound {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
}

impl Bound {
    pub(crate) fn admits(self, value: f64) -> bool {
        match self {
            Self::AtLeast(limit) => value >= limit,
            Self::AtMost(limit) => value <= limit,
            Self::Under(limit) => value < limit,
        }
    }
}

/// The case, named by its label, by whose figure the judged case's figure is divided.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Baseline {
    Case(&'static str),
    /// Whichever has the best median, of those that ran.
    BestOf(&'static [&'static str]),
}

impl Baseline {
    pub(crate) fn labels(&self) -> &[&'static str] {
        match self {
            Self::Case(label) => slice::from_ref(label),
            Self::BestOf(labels) => labels,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub(crate) metric: Metric,
    /// The label of the case that is judged.
    pub(crate) subject: &'static str,
    pub(crate) baseline: Option<Baseline>,
    pub(crate) must: Option<Bound>,
    pub(crate) aim: Option<Bound>,
}

impl Target {
    pub(super) fn on(metric: Metric, subject: &'static str) -> Self {
        Self { metric, subject, baseline: None, must: None, aim: None }
    }

    pub(super) fn over(self, baseline: &'static str) -> Self {
        Self { baseline: Some(Baseline::Case(baseline)), ..self }
    }

    pub(super) fn over_best_of(self, labels: &'static [&'static str]) -> Self {
        Self { baseline: Some(Baseline::BestOf(labels)), ..self }
    }

    pub(super) fn must(self, bound: Bound) -> Self {
        Self { must: Some(bound), ..self }
    }

    pub(super) fn aim(self, bound: Bound) -> Self {
        Self { aim: Some(bound), ..self }
    }
}
