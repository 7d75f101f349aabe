//! Runs cases until one fails, and shrinks that one.

use std::{
    collections::BTreeSet,
    env,
    str::FromStr,
    time::{Duration, Instant},
};

use testbed::DEADLINE;

use crate::{
    breach::{Breach, Checked},
    case::{Case, Step},
    draw::{self, Dice},
    reference::Queue,
    rig::{Redis, Rig, Topology},
    shrink,
};

const STEPS: usize = 45;
const SHRINK_TIME: Duration = Duration::from_secs(60);
/// The limit on each wait while shrinking or looking for one kind of breach. Many cases fail then, some by hanging.
const SHORT_PATIENCE: Duration = Duration::from_millis(1500);

/// A run of many cases. `cargo xtask model` passes its options in the `RILLWORK_MODEL_*` environment variables.
pub(crate) struct Search {
    pub(crate) redis: Redis,
    has_faults: bool,
    first_seed: u64,
    cases: u64,
    features: BTreeSet<&'static str>,
    /// The one kind of breach to report.
    wanted: Option<String>,
}

impl Search {
    pub(crate) fn new(topology: Topology, usual_cases: u64, has_faults: bool) -> Self {
        let all = draw::features();
        let named = |option| {
            let find = |name: &str| {
                *all.get(name).unwrap_or_else(|| panic!("{name:?} is not among {all:?}"))
            };
            setting::<String>(option).map(|list| list.split(',').map(find).collect::<BTreeSet<_>>())
        };
        let only = named("ONLY").unwrap_or_else(|| all.clone());
        let mut features = &only - &named("WITHOUT").unwrap_or_default();
        if topology == Topology::Cluster {
            // A cluster refuses to move jobs between queues.
            features.remove("move");
        }
        Self {
            features,
            first_seed: setting("SEED").unwrap_or(1),
            cases: setting("CASES").unwrap_or(usual_cases),
            wanted: setting("BREACH"),
            redis: Redis::start(topology, has_faults),
            has_faults,
        }
    }

    /// Panics with the first case that fails.
    pub(crate) async fn run(&self) {
        let patience = if self.wanted.is_some() { SHORT_PATIENCE } else { DEADLINE };
        for seed in (0..self.cases).map(|case| self.first_seed.wrapping_add(case)) {
            let mut dice = Dice::new(seed, &self.features, self.has_faults);
            let mut case = Case { setup: dice.setup(), steps: Vec::new() };
            let mut left = 0..STEPS;
            let next = |queue: &Queue| left.next().and_then(|_| dice.step(queue));
            let Err(breach) = self.play(&mut case, next, patience).await else { continue };
            eprintln!("Seed {seed}: {breach}");
            let kind = format!("{:?}", breach.kind);
            if self.wanted.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(&kind)) {
                let steps = case.steps.len();
                let (case, breach) = self.shrink(case, breach).await;
                panic!(
                    "seed {seed} fails after {steps} steps, which shrink to\n\n{case}\n{breach}\n"
                );
            }
        }
    }

    /// Takes the steps that `next` gives, recording each in `case`, and then finishes every job.
    async fn play(
        &self,
        case: &mut Case,
        mut next: impl FnMut(&Queue) -> Option<Step>,
        patience: Duration,
    ) -> Checked {
        let mut rig = Rig::new(&self.redis, case.setup, patience).await?;
        while let Some(step) = next(&rig.expected) {
            case.steps.push(step.clone());
            rig.take_step(&step).await?;
        }
        rig.wind_down().await
    }

    /// Replaces the case with a simpler one that has the same kind of breach, until there is none or time runs out.
    async fn shrink(&self, mut case: Case, mut breach: Breach) -> (Case, Breach) {
        let (start, mut position, mut passed) = (Instant::now(), 0, 0);
        let mut candidates = shrink::simpler(&case);
        while passed < candidates.len() && start.elapsed() < SHRINK_TIME {
            let Case { setup, steps } = candidates[position % candidates.len()].clone();
            let (mut played, mut steps) = (Case { setup, steps: Vec::new() }, steps.into_iter());
            match self.play(&mut played, |_| steps.next(), SHORT_PATIENCE).await {
                Err(found) if found.kind == breach.kind => {
                    position %= candidates.len();
                    (candidates, passed) = (shrink::simpler(&played), 0);
                    (case, breach) = (played, found);
                }
                _ => (position, passed) = (position + 1, passed + 1),
            }
        }
        (case, breach)
    }
}

fn setting<T: FromStr>(name: &str) -> Option<T> {
    let text = env::var(format!("RILLWORK_MODEL_{name}")).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{text:?} is no value for {name}")))
}
