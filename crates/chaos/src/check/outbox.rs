//! The rules of the SQL outbox and inbox. The rules for every job check that a committed job runs and is stored once.

use std::collections::HashMap;

use super::{Breach, Case, Story, excuse::Excuses};
use crate::{
    ledger::{Answer, Ending, Run},
    workload::GROUPS,
};

pub(super) fn ran_though_rolled_back(
    case: &Case<'_>,
    _: &[Case<'_>],
    _: &Excuses<'_>,
) -> Option<String> {
    let left_a_trace = !(case.runs.is_empty() && case.letters.is_empty());
    (case.enqueue.answer == Answer::RolledBack && left_a_trace)
        .then(|| "it was delivered, though its transaction was rolled back".into())
}

pub(super) fn left_in_the_outbox(story: &Story<'_>) -> Vec<Breach> {
    story.ledger.sql.rows_left.iter().map(|row| (Vec::new(), row.clone())).collect()
}

/// Counts the runs that have surely been through the inbox, which is the first thing that a handler does.
pub(super) fn runs_past_the_inbox(case: &Case<'_>) -> usize {
    let is_past = |run: &&&Run| run.ending().is_some_and(|ending| ending != Ending::Stopped);
    if case.is_transacted() { case.runs.iter().filter(is_past).count() } else { 0 }
}

/// An effect must be applied at most once in each group, and once if a run got past the inbox. No fault excuses a
/// breach, since none touches the inbox's database.
pub(super) fn effect_not_once(story: &Story<'_>) -> Vec<Breach> {
    let mut counts = HashMap::<_, usize>::new();
    for effect in &story.ledger.sql.effects {
        *counts.entry(*effect).or_default() += 1;
    }
    let breach = |case: &Case<'_>| {
        let count = counts.get(&(case.job, case.group)).copied().unwrap_or_default();
        let allowed = runs_past_the_inbox(case).min(1)..=case.runs.len().min(1);
        (!allowed.contains(&count)).then(|| {
            let (group, runs) = (GROUPS[case.group], case.runs.len());
            (vec![case.job], format!("in {group}, {runs} runs applied its effect {count} times"))
        })
    };
    story.cases().filter_map(breach).collect()
}
