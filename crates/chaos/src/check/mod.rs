//! Judges a ledger. Nothing here looks at anything else.

mod excuse;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub(crate) use self::excuse::Cause;
use self::excuse::Excuses;
use crate::{
    ledger::{Enqueue, Ledger, Letter, Run},
    workload::GROUPS,
};

#[derive(Default)]
pub(crate) struct Verdict {
    pub(crate) findings: Vec<Finding>,
    /// How many runs were repeated, by what explains it.
    pub(crate) repeats: BTreeMap<Cause, usize>,
    /// How many jobs a group did not finish because a server lost them with all its data.
    pub(crate) wiped: usize,
}

pub(crate) struct Finding {
    pub(crate) rule: &'static str,
    pub(crate) job: Option<u32>,
    pub(crate) detail: String,
}

/// One job's life in one group.
struct Case<'a> {
    job: u32,
    group: usize,
    enqueue: &'a Enqueue,
    /// In the order of their start.
    runs: &'a [&'a Run],
    letters: &'a [&'a Letter],
}

pub(crate) fn check(ledger: &Ledger) -> Verdict {
    let mut verdict = Verdict::default();
    for (rule, apply) in rules::OF_THE_WHOLE {
        let findings = apply(ledger).into_iter().map(|detail| Finding { rule, job: None, detail });
        verdict.findings.extend(findings);
    }

    let mut runs: Vec<_> = ledger.runs.iter().collect();
    runs.sort_unstable_by_key(|run| (run.job, run.group, run.start));
    let mut letters: Vec<_> = ledger.letters.iter().collect();
    letters.sort_by_key(|letter| (letter.job, letter.group));
    let (mut runs, mut letters, excuses) = (&runs[..], &letters[..], Excuses::new(ledger));
    for (job, enqueue) in (0..).zip(&ledger.enqueues) {
        let cases: [_; GROUPS.len()] = std::array::from_fn(|group| Case {
            job,
            group,
            enqueue,
            runs: take_while(&mut runs, |run| (run.job, run.group) == (job, group)),
            letters: take_while(&mut letters, |letter| (letter.job, letter.group) == (job, group)),
        });
        for case in &cases {
            for (rule, apply) in rules::OF_EACH_JOB {
                if let Some(detail) = apply(case, &cases, &excuses) {
                    let detail = format!("in {}, {detail}", GROUPS[case.group]);
                    verdict.findings.push(Finding { rule, job: Some(job), detail });
                }
            }
            for cause in rules::repeats(case, &excuses).into_iter().filter_map(|(_, cause)| cause) {
                *verdict.repeats.entry(cause).or_default() += 1;
            }
            verdict.wiped +=
                usize::from(rules::shortfall(case).is_some() && excuses.was_wiped(case));
        }
    }
    verdict
}

fn take_while<'a, T>(rest: &mut &'a [T], belongs: impl Fn(&T) -> bool) -> &'a [T] {
    let (taken, left) = rest.split_at(rest.iter().take_while(|item| belongs(item)).count());
    *rest = left;
    taken
}
