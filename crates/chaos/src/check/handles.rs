//! The rules of what callers are told: of duplicates, cancellations, results and statuses.

use std::collections::BTreeMap;

use rillwork::Cancellation;

use super::{Breach, Case, Story, excuse::Excuses};
use crate::{
    ledger::{Answer, Ending, Fate, Word},
    time::{Micros, Span},
    workload::{GROUPS, PRIMARY, Role},
};

/// For each unique key, the cases of its jobs in the primary group.
fn rivals<'s, 'a>(story: &'s Story<'a>) -> impl Iterator<Item = Vec<&'s Case<'a>>> {
    let mut sets = BTreeMap::<_, Vec<_>>::new();
    for case in story.in_group(PRIMARY) {
        if let Role::Unique { key } | Role::UniqueUntilStarted { key } = case.enqueue.part.role {
            sets.entry((key, lets_go_at_start(case))).or_default().push(case);
        }
    }
    sets.into_values()
}

fn lets_go_at_start(case: &Case<'_>) -> bool {
    matches!(case.enqueue.part.role, Role::UniqueUntilStarted { .. })
}

/// Counts the `UniqueUntilStarted` jobs that were stored while another with their key had started and not ended.
pub(super) fn twins_of_started_jobs(story: &Story<'_>) -> usize {
    let count = |cases: Vec<&Case<'_>>| {
        let spans: Vec<_> = cases
            .iter()
            .filter_map(|case| Some(case.runs.first()?.start..case.first_end()?))
            .collect();
        let stored = cases.iter().filter(|case| case.is_stored() && lets_go_at_start(case));
        stored
            .filter(|case| spans.iter().any(|span| span.contains(&case.enqueue.call.from)))
            .count()
    };
    rivals(story).map(count).sum()
}

/// Of two jobs that were stored under one key, one must have ended before the other's enqueue did.
pub(super) fn not_unique(story: &Story<'_>) -> Vec<Breach> {
    let mut breaches = Vec::new();
    for mut cases in rivals(story) {
        cases.retain(|case| case.is_stored() && !lets_go_at_start(case));
        for (index, a) in cases.iter().enumerate() {
            let outlived = |a: &Case<'_>, b: &Case<'_>| a.first_end() > Some(b.enqueue.call.to);
            let clashes = |b: &&&Case<'_>| {
                let (first, second) = (a.enqueue.call, b.enqueue.call);
                let both = Span { from: first.from.min(second.from), to: first.to.max(second.to) };
                outlived(a, b) && outlived(b, a) && !story.excuses.has_wipe(both)
            };
            if let Some(b) = cases[index + 1..].iter().find(clashes) {
                breaches.push((vec![a.job, b.job], "both had one unique key at once".into()));
            }
        }
    }
    breaches
}

/// A duplicate must name a job that may still have held the key: one that had not surely ended or, where the start
/// frees the key, had not surely started.
pub(super) fn false_duplicate(story: &Story<'_>) -> Vec<Breach> {
    let (excuses, mut breaches) = (&story.excuses, Vec::new());
    for cases in rivals(story) {
        for case in &cases {
            let (Answer::Duplicate { id }, call) = (case.enqueue.answer, case.enqueue.call) else {
                continue;
            };
            let may_hold = |holder: &&Case<'_>| {
                let is_named = match holder.id() {
                    Some(known) => known == id,
                    // The holder's id is unknown, since it never ran. It may have been stored, and then lost.
                    None => holder.enqueue.answer == Answer::MaybeStored,
                };
                let ended_by = holder.runs.iter().map(|run| excuses.held_at_most(run).to).max();
                // A holder that a wipe took was unfinished until then, however long ago its last run was.
                let awaits_wipe =
                    excuses.was_wiped(holder) && excuses.has_wipe(call.extended(Micros::MAX));
                let had_let_go = lets_go_at_start(holder)
                    && holder
                        .runs
                        .iter()
                        .any(|run| run.start < call.from && !excuses.met_loss(run));
                let may_be_unrecorded = |end| {
                    end >= call.from || excuses.was_swamped(Span { from: end, to: call.from })
                };
                is_named && !had_let_go && (awaits_wipe || ended_by.is_none_or(may_be_unrecorded))
            };
            if !cases.iter().any(may_hold) && !excuses.has_loss(call) {
                breaches.push((vec![case.job], "no unfinished job had its key and that id".into()));
            }
        }
    }
    breaches
}

/// Each job whose unique key was freed, with the job that was then sent with that key. A pair is left out if the first
/// may have arrived late, or if a loss came near. A loss can undo the freeing, and just after a wipe the freeing can
/// miss a shard that exists again but is not yet listed.
pub(super) fn freed_pairs<'s, 'a>(story: &'s Story<'a>) -> Vec<[&'s Case<'a>; 2]> {
    let is_freed = |case: &&Case<'_>| matches!(case.enqueue.part.role, Role::Freed { .. });
    let cases: Vec<_> = story.in_group(PRIMARY).filter(is_freed).collect();
    let is_certain = |[holder, successor]: &[&Case<'_>; 2]| {
        holder.is_stored()
            && successor.enqueue.answer != Answer::NotStored
            && !story.excuses.series_met_loss(holder, successor)
    };
    cases.chunks_exact(2).map(|pair| [pair[0], pair[1]]).filter(is_certain).collect()
}

pub(super) fn key_not_freed(story: &Story<'_>) -> Vec<Breach> {
    let breach = |[holder, successor]: [&Case<'_>; 2]| {
        matches!(successor.enqueue.answer, Answer::Duplicate { .. })
            .then(|| (vec![holder.job, successor.job], "the second was a duplicate".into()))
    };
    freed_pairs(story).into_iter().filter_map(breach).collect()
}

pub(super) fn ran_though_cancelled(
    case: &Case<'_>,
    _: &[Case<'_>],
    excuses: &Excuses<'_>,
) -> Option<String> {
    let cancel = case.cancel.filter(|cancel| cancel.answer == Some(Cancellation::Cancelled))?;
    let mut later = case.runs.iter().filter(|run| run.start > cancel.call.to);
    let run = later.find(|run| excuses.leased(run).is_some())?;
    (!excuses.call_met_loss(cancel.call))
        .then(|| format!("attempt {} began after it was said to be stopped", run.attempt))
}

pub(super) fn wrong_outcome(story: &Story<'_>) -> Vec<Breach> {
    let untrue = story.ledger.words.iter().filter(|word| !is_true(word, story));
    let breach = |Word { job, group, source, fate, .. }: &Word| {
        (vec![*job], format!("in {}, its {source} was {fate:?}", GROUPS[*group]))
    };
    untrue.map(breach).collect()
}

fn is_true(word: &Word, story: &Story<'_>) -> bool {
    let (case, excuses) = (&story.jobs[word.job as usize][word.group], &story.excuses);
    match word.fate {
        Fate::Done { output } => case.runs.iter().any(|run| {
            run.end.is_some_and(|(end, ending)| ending == Ending::Succeeded && end <= word.at)
                && output.is_none_or(|output| output == run.start)
        }),
        Fate::Dead => !case.letters.is_empty() && case.first_end().is_none_or(|end| end <= word.at),
        Fate::Cancelled => case.may_be_cancelled(),
        // A wipe takes the records of finished jobs too. A deposed primary knows no new jobs.
        Fate::Unknown => {
            excuses.has_wipe(Span { from: case.enqueue.call.from, to: word.at })
                || excuses.has_loss(Span { from: word.at, to: word.at })
                || excuses.is_shaken(case)
        }
        // A callback's result may never come, if only a deposed primary released it and saw it run.
        Fate::Unfinished => {
            excuses.is_shaken(case) && case.runs.iter().all(|run| excuses.met_rollback(run))
        }
        Fate::Error(_) => false,
    }
}
