//! The rules of limits, order and priority. Each group has its own limits.

use std::collections::BTreeMap;

use rillwork::Priority;

use super::{Breach, Case, Story, excuse::Excuses};
use crate::{
    kinds::{CAP, Queue, RATE},
    ledger::{Answer, Run, Topic},
    time::{Micros, SECOND, Span},
    workload::{GROUPS, priority_code},
};

/// Longer than the rate's period, since a busy machine bunches the starts of jobs that were let
/// through evenly.
const WINDOW_SECONDS: u32 = 2;
const WINDOW: Micros = WINDOW_SECONDS as Micros * SECOND;
const MOST_IN_WINDOW: u32 = RATE * WINDOW_SECONDS * 11 / 10;

/// The lives of a queue's jobs, in a set for each group and key.
pub(super) fn sets<'s, 'a>(
    story: &'s Story<'a>,
    queue: Queue,
) -> impl Iterator<Item = Vec<&'s Case<'a>>> {
    let mut sets = BTreeMap::<_, Vec<_>>::new();
    for case in story.cases().filter(|case| case.enqueue.part.queue == queue) {
        sets.entry((case.group, case.enqueue.part.key)).or_default().push(case);
    }
    sets.into_values()
}

/// For each set, the most runs that counted against its limit at one time. `counts` gives for how
/// long a run does, from the time for which it was leased.
fn crowds<'a>(story: &Story<'a>, queue: Queue, counts: fn(Span) -> Span) -> Vec<Vec<&'a Run>> {
    let largest = |cases: Vec<&Case<'a>>| {
        let runs = cases.iter().flat_map(|case| case.runs);
        let mut runs: Vec<_> =
            runs.filter_map(|&run| Some((run, counts(story.excuses.leased(run)?)))).collect();
        runs.sort_by_key(|(_, span)| span.from);
        let (mut present, mut largest) = (Vec::<(&Run, Span)>::new(), Vec::new());
        for (run, span) in runs {
            present.retain(|(_, earlier)| earlier.to > span.from);
            present.push((run, span));
            if present.len() > largest.len() {
                largest = present.iter().map(|&(run, _)| run).collect();
            }
        }
        largest
    };
    sets(story, queue).map(largest).collect()
}

fn at_once<'a>(story: &Story<'a>, queue: Queue) -> Vec<Vec<&'a Run>> {
    crowds(story, queue, |leased| leased)
}

fn in_one_window<'a>(story: &Story<'a>) -> Vec<Vec<&'a Run>> {
    crowds(story, Queue::Paced, |leased| Span { to: leased.from + WINDOW, ..leased })
}

pub(super) fn peaks(story: &Story<'_>) -> [(&'static str, usize); 3] {
    let peak = |crowds: Vec<Vec<_>>| crowds.iter().map(Vec::len).max().unwrap_or_default();
    [
        ("at once with one key", peak(at_once(story, Queue::Keyed))),
        ("at once under the cap", peak(at_once(story, Queue::Capped))),
        ("in one window of the rate", peak(in_one_window(story))),
    ]
}

fn above(limit: u32, crowds: Vec<Vec<&Run>>, what: &str) -> Vec<Breach> {
    let breach = |crowd: Vec<&Run>| {
        let (group, count) = (GROUPS[crowd[0].group], crowd.len());
        let jobs = crowd.iter().rev().take(5).map(|run| run.job).collect();
        (jobs, format!("in {group}, {count} runs {what}, where {limit} may"))
    };
    crowds.into_iter().filter(|crowd| crowd.len() > limit as usize).map(breach).collect()
}

pub(super) fn key_shared(story: &Story<'_>) -> Vec<Breach> {
    above(1, at_once(story, Queue::Keyed), "had one key at once")
}

pub(super) fn too_many_at_once(story: &Story<'_>) -> Vec<Breach> {
    above(CAP, at_once(story, Queue::Capped), "went on at once")
}

pub(super) fn too_fast(story: &Story<'_>) -> Vec<Breach> {
    above(MOST_IN_WINDOW, in_one_window(story), &format!("began within {WINDOW_SECONDS} s"))
}

/// No run of a job may begin after that of a later one with its key and priority.
pub(super) fn out_of_order(story: &Story<'_>) -> Vec<Breach> {
    let (excuses, mut breaches) = (&story.excuses, Vec::new());
    for cases in sets(story, Queue::Keyed) {
        let with_starts = cases.into_iter().filter_map(|case| {
            let sound = || case.runs.iter().filter(|run| !excuses.met_loss(run));
            let last = sound().rfind(|run| !excuses.is_stale(run)).map(|run| run.start);
            Some((case, sound().next()?.start, last))
        });
        let cases: Vec<_> = with_starts.collect();
        for &(earlier, _, last) in &cases {
            let overtook = |(later, first, _): &&(&Case<'_>, Micros, _)| {
                Some(*first) < last && is_ahead(earlier, later)
            };
            if let Some((later, ..)) = cases.iter().find(overtook) {
                let detail = format!("in {}, the second overtook the first", GROUPS[later.group]);
                breaches.push((vec![earlier.job, later.job], detail));
            }
        }
    }
    breaches
}

/// Whether the first was surely ready before the second, in the same lane.
fn is_ahead(first: &Case<'_>, second: &Case<'_>) -> bool {
    let (a, b) = (first.enqueue, second.enqueue);
    a.part.priority == b.part.priority
        && matches!(a.answer, Answer::Stored { .. })
        && (a.call.to < b.call.from || (a.call == b.call && first.job < second.job))
}

pub(super) fn wrong_priority(case: &Case<'_>, _: &[Case<'_>], _: &Excuses<'_>) -> Option<String> {
    let priority = case.enqueue.part.priority;
    let expected = (priority != Priority::Normal).then(|| priority_code(priority));
    // A worker may die before it makes the note.
    let run = case.runs.iter().filter(|run| run.end.is_some()).find(|run| {
        let mut notes = case.noted(Topic::Priority);
        notes.find(|note| note.run.start == run.start).map(|note| note.value) != expected
    })?;
    Some(format!("attempt {} did not have the priority {priority:?}", run.attempt))
}
