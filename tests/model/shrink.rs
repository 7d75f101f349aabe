//! Makes a failing case smaller.

use rillwork::Priority;

use crate::case::{Case, Limits, Operation, Outcome, Plan, Setup, Spec, Step};

/// Cases that are a little simpler than this one. Those that drop the most steps come first.
pub(crate) fn simpler(case: &Case) -> Vec<Case> {
    let with_steps = |steps| Case { setup: case.setup, steps };
    let (length, mut cases) = (case.steps.len(), Vec::new());
    for size in [16_usize, 8, 4, 2, 1] {
        for start in (0..length).step_by(size.div_ceil(2)).rev() {
            let rest = &case.steps[length.min(start + size)..];
            cases.push(with_steps([&case.steps[..start], rest].concat()));
        }
    }
    for (position, step) in case.steps.iter().enumerate() {
        for step in simpler_steps(step) {
            let mut steps = case.steps.clone();
            steps[position] = step;
            cases.push(with_steps(steps));
        }
    }
    let setups = [
        Setup { is_encrypted: false, ..case.setup },
        Setup { has_history: false, ..case.setup },
        Setup { starts_in_format_1: false, ..case.setup },
        // Retention counts as simpler, since with it nothing depends on when entries are freed.
        Setup { keeps_finished_jobs: true, ..case.setup },
    ];
    cases.extend(setups.map(|setup| Case { setup, steps: case.steps.clone() }));
    cases.retain(|other| other != case);
    cases.dedup();
    cases
}

fn simpler_steps(step: &Step) -> Vec<Step> {
    let operations = match step.operation {
        Operation::Enqueue(spec) => simpler_specs(spec).map(Operation::Enqueue).collect(),
        Operation::Batch { ref jobs, callback } => {
            let batch = |jobs, callback| Operation::Batch { jobs, callback };
            (jobs.iter().copied().map(Operation::Enqueue))
                .chain(simpler_lists(jobs).into_iter().map(|jobs| batch(jobs, callback)))
                .chain(simpler_specs(callback).map(|callback| batch(jobs.clone(), callback)))
                .collect()
        }
        Operation::End(group, job, Outcome::Done(ref follow_ups)) => {
            let end = |follow_ups| Operation::End(group, job, Outcome::Done(follow_ups));
            let alone = follow_ups.iter().copied().map(Operation::Enqueue);
            alone.chain(simpler_lists(follow_ups).into_iter().map(end)).collect()
        }
        Operation::Deliver(ref jobs) => {
            let alone = jobs.iter().copied().map(Operation::Enqueue);
            alone.chain(simpler_lists(jobs).into_iter().map(Operation::Deliver)).collect()
        }
        Operation::EnqueueOnce(ref jobs) => {
            let alone = jobs.iter().copied().map(Operation::Enqueue);
            alone.chain(simpler_lists(jobs).into_iter().map(Operation::EnqueueOnce)).collect()
        }
        Operation::Rewind(group, _) => vec![Operation::Rewind(group, None)],
        Operation::Limit(group, limits) => [
            Limits { concurrency: None, ..limits },
            Limits { per_key: None, ..limits },
            Limits { is_strict: false, ..limits },
        ]
        .map(|limits| Operation::Limit(group, limits))
        .into(),
        _ => Vec::new(),
    };
    let steps = operations.into_iter().map(|operation| Step { operation, ..*step });
    [Step { failing_command: None, ..step.clone() }].into_iter().chain(steps).collect()
}

fn simpler_lists(specs: &[Spec]) -> Vec<Vec<Spec>> {
    let mut lists = Vec::new();
    for (position, &spec) in specs.iter().enumerate() {
        let (before, after) = (&specs[..position], &specs[position + 1..]);
        lists.push([before, after].concat());
        lists.extend(simpler_specs(spec).map(|spec| [before, &[spec], after].concat()));
    }
    lists
}

fn simpler_specs(spec: Spec) -> impl Iterator<Item = Spec> {
    [
        Spec { number: spec.number, ..Spec::default() },
        Spec { is_delayed: false, ..spec },
        Spec { priority: Priority::Normal, ..spec },
        Spec { key: None, ..spec },
        Spec { unique: None, ..spec },
        Spec { deadline: None, ..spec },
        Spec { is_tracked: false, ..spec },
        Spec { plan: Plan { undoes: false, ..spec.plan }, ..spec },
        Spec { plan: Plan { calls: false, ..spec.plan }, ..spec },
    ]
    .into_iter()
}
