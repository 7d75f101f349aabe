//! The rule of debounced jobs. Of a stored job and the duplicates that follow it, only the last
//! payload runs, under the first one's id and with the last priority that any of them set.
//!
//! That each duplicate restarts the delay is checked by `early`, a rule for every job.

use rillwork::Priority;

use super::{Breach, Case, Story, flow, rules};
use crate::{
    ledger::Answer,
    time::micros,
    workload::{GROUPS, Role},
};

/// Each series of debounced jobs in each group, without the jobs that were refused. A series is left out if one of its
/// jobs was only maybe stored, or if it met a loss.
fn series<'s, 'a>(story: &'s Story<'a>) -> Vec<Vec<&'s Case<'a>>> {
    let mut all = Vec::new();
    for group in 0..GROUPS.len() {
        let cases: Vec<_> = story.in_group(group).filter(|case| case.is_debounced()).collect();
        let role = |case: &Case<'_>| -> Role { case.enqueue.part.role };
        for cases in cases.chunk_by(|a, b| role(a) == role(b)) {
            let answered = |answer| move |case: &&Case<'_>| case.enqueue.answer == answer;
            if !story.excuses.series_met_loss(cases[0], cases[cases.len() - 1])
                && !cases.iter().any(answered(Answer::MaybeStored))
            {
                let taken = cases.iter().copied().filter(|case| !answered(Answer::NotStored)(case));
                all.push(taken.collect());
            }
        }
    }
    all
}

pub(super) fn replacements(story: &Story<'_>) -> usize {
    series(story).into_iter().flatten().filter(|case| !case.is_stored()).count()
}

pub(super) fn wrong_debounce(story: &Story<'_>) -> Vec<Breach> {
    let breach = |cases: Vec<&Case<'_>>| {
        let mut chains = cases.chunk_by(|_, next| !next.is_stored());
        let detail = cases
            .windows(2)
            .find_map(|pair| not_replaced(pair[0], pair[1]))
            .or_else(|| chains.find_map(|chain| wrong_survivor(chain, story)))?;
        let jobs = cases.iter().map(|case| case.job).collect();
        Some((jobs, format!("in {}, {detail}", GROUPS[cases[0].group])))
    };
    series(story).into_iter().filter_map(breach).collect()
}

fn not_replaced(earlier: &Case<'_>, later: &Case<'_>) -> Option<String> {
    let due = earlier.enqueue.call.from + micros(earlier.enqueue.part.script.delay()?);
    (later.is_stored() && later.enqueue.call.to < due)
        .then(|| format!("job {} was stored beside one that was still delayed", later.job))
}

/// Checks that of `chain`, a stored job and its duplicates, only the last ran, with the right id and priority.
fn wrong_survivor(chain: &[&Case<'_>], story: &Story<'_>) -> Option<String> {
    let (first, (last, replaced)) = (chain[0], chain.split_last()?);
    let Answer::Stored { id } = first.enqueue.answer else {
        return Some(format!("job {} was a duplicate of nothing", first.job));
    };
    if let Some(case) = replaced.iter().find(|case| !case.runs.is_empty()) {
        return Some(format!("job {} ran, though it was replaced", case.job));
    }
    let is_misnamed = |case: &&Case<'_>| case.enqueue.answer != Answer::Duplicate { id };
    if chain[1..].iter().any(is_misnamed) || last.runs.iter().any(|run| run.id != id) {
        return Some(format!("job {} did not keep its id", first.job));
    }
    let shortfall = rules::shortfall(last).filter(|_| !story.excuses.was_wiped(last));
    let mut priorities = chain.iter().map(|case| case.enqueue.part.priority);
    let priority = priorities.rfind(|&priority| priority != Priority::Normal).unwrap_or_default();
    let fault = shortfall.or_else(|| flow::lacks_priority(last, priority))?;
    Some(format!("job {} came last, and {fault}", last.job))
}
