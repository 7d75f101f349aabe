//! The rules of limits, order and priority. Each group has its own limits.

use std::collections::{BTreeMap, BTreeSet};

use rillwork::Priority;

use super::{Breach, Case, Story, TRANSIT, excuse::Excuses};
use crate::{
    kinds::{CAP, KEY_INTERVAL, Queue, RATE, TENANT_CAP},
    ledger::{Answer, Run, Topic},
    time::{Micros, SECOND, Span, micros},
    workload::{GROUPS, Part, priority_code},
};

/// The window in which starts are counted. It is longer than the rate's period, since a busy machine bunches the starts
/// of jobs that were let through evenly.
const WINDOW_SECONDS: u32 = 2;
const WINDOW: Micros = WINDOW_SECONDS as Micros * SECOND;
const MOST_IN_WINDOW: u32 = RATE * WINDOW_SECONDS * 11 / 10;
/// How far a rate may run ahead of its pace, to make up for timers that fire late.
const PACE_SLACK: Micros = 21_000;

/// The cases of a queue's jobs, in a set for each group and key.
pub(super) fn sets<'s, 'a>(
    story: &'s Story<'a>,
    queue: Queue,
) -> impl Iterator<Item = Vec<&'s Case<'a>>> {
    sets_by(story, queue, |part| part.key)
}

fn sets_by<'s, 'a, T: Ord>(
    story: &'s Story<'a>,
    queue: Queue,
    shared: fn(&Part) -> T,
) -> impl Iterator<Item = Vec<&'s Case<'a>>> {
    let mut sets = BTreeMap::<_, Vec<_>>::new();
    for case in story.cases().filter(|case| case.enqueue.part.queue == queue) {
        sets.entry((case.group, shared(&case.enqueue.part))).or_default().push(case);
    }
    sets.into_values()
}

/// The sets of the queues with `per_key_concurrency(1)`, where a key's jobs must run one at a time and in order.
pub(super) fn ordered_sets<'s, 'a>(
    story: &'s Story<'a>,
) -> impl Iterator<Item = Vec<&'s Case<'a>>> {
    sets(story, Queue::Keyed).chain(sets(story, Queue::Shared))
}

pub(super) fn tenant_sets<'s, 'a>(story: &'s Story<'a>) -> impl Iterator<Item = Vec<&'s Case<'a>>> {
    sets_by(story, Queue::Shared, Part::tenant)
}

/// For each set, the largest *crowd*: runs that counted against its limit at one time. `counts` turns the time in which
/// a run had its lease into the time in which it counts.
fn crowds<'s, 'a: 's>(
    story: &Story<'a>,
    sets: impl Iterator<Item = Vec<&'s Case<'a>>>,
    counts: fn(Span) -> Span,
) -> Vec<Vec<&'a Run>> {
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
    sets.map(largest).collect()
}

fn at_once<'s, 'a: 's>(
    story: &Story<'a>,
    sets: impl Iterator<Item = Vec<&'s Case<'a>>>,
) -> Vec<Vec<&'a Run>> {
    crowds(story, sets, |leased| leased)
}

fn in_one_window<'a>(story: &Story<'a>) -> Vec<Vec<&'a Run>> {
    crowds(story, sets(story, Queue::Paced), |leased| Span { to: leased.from + WINDOW, ..leased })
}

pub(super) fn peaks(story: &Story<'_>) -> [(&'static str, usize); 4] {
    let peak = |crowds: Vec<Vec<_>>| crowds.iter().map(Vec::len).max().unwrap_or_default();
    [
        ("at once with one key", peak(at_once(story, ordered_sets(story)))),
        ("at once for one tenant", peak(at_once(story, tenant_sets(story)))),
        ("at once under the cap", peak(at_once(story, sets(story, Queue::Capped)))),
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
    above(1, at_once(story, ordered_sets(story)), "had one key at once")
}

pub(super) fn too_many_of_a_tenant(story: &Story<'_>) -> Vec<Breach> {
    above(TENANT_CAP, at_once(story, tenant_sets(story)), "were for one tenant at once")
}

pub(super) fn too_many_at_once(story: &Story<'_>) -> Vec<Breach> {
    above(CAP, at_once(story, sets(story, Queue::Capped)), "went on at once")
}

pub(super) fn too_fast(story: &Story<'_>) -> Vec<Breach> {
    above(MOST_IN_WINDOW, in_one_window(story), &format!("began within {WINDOW_SECONDS} s"))
}

/// The time at which an enqueue began, and the runs of the set's jobs that were enqueued from then on.
pub(super) type Stretch<'a> = (Micros, Vec<&'a Run>);

pub(super) fn key_stretches<'a>(story: &Story<'a>) -> Vec<Stretch<'a>> {
    stretches(
        story,
        sets(story, Queue::Metered).filter(|cases| cases[0].enqueue.part.key.is_some()),
    )
}

pub(super) fn tenant_stretches<'a>(story: &Story<'a>) -> Vec<Stretch<'a>> {
    stretches(story, tenant_sets(story))
}

/// A stretch for each enqueue of a set's jobs. It ends at the next loss, which may destroy the record of the rate.
fn stretches<'s, 'a: 's>(
    story: &Story<'a>,
    sets: impl Iterator<Item = Vec<&'s Case<'a>>>,
) -> Vec<Stretch<'a>> {
    let mut stretches = Vec::new();
    for cases in sets {
        for from in cases.iter().map(|case| case.enqueue.call.from).collect::<BTreeSet<_>>() {
            let later = cases.iter().filter(|case| case.enqueue.call.from >= from);
            let mut runs: Vec<_> = later.flat_map(|case| case.runs).copied().collect();
            runs.sort_by_key(|run| run.start);
            let until = |to| Span { from: from.saturating_sub(TRANSIT), to };
            runs.truncate(runs.partition_point(|run| !story.excuses.has_loss(until(run.start))));
            stretches.push((from, runs));
        }
    }
    stretches
}

pub(super) fn key_too_fast(story: &Story<'_>) -> Vec<Breach> {
    off_pace(key_stretches(story), "key")
}

pub(super) fn tenant_too_fast(story: &Story<'_>) -> Vec<Breach> {
    off_pace(tenant_stretches(story), "tenant")
}

/// Finds a run that began sooner than one start per `KEY_INTERVAL` allows. Time is counted from an enqueue and not from
/// the first start, so that a worker that stalls cannot seem too fast.
fn off_pace(stretches: Vec<Stretch<'_>>, owner: &str) -> Vec<Breach> {
    let breach = |(from, runs): Stretch<'_>| {
        let is_early = |&(before, run): &(u64, &Run)| {
            run.start + PACE_SLACK < from + before * micros(KEY_INTERVAL)
        };
        let (before, run) = (0..).zip(runs).find(is_early)?;
        let (group, time) = (GROUPS[run.group], run.start.saturating_sub(from));
        Some((
            vec![run.job],
            format!("in {group}, its {owner} had {} starts in {time} µs", before + 1),
        ))
    };
    stretches.into_iter().filter_map(breach).collect()
}

/// The choices that Redis made under strict priority: the case of each run that it chose while jobs of another priority
/// were surely waiting, with the cases of those jobs.
///
/// One job runs at a time, so Redis chose each run after the one before it had ended.
pub(super) fn choices<'s, 'a>(story: &'s Story<'a>) -> Vec<(&'s Case<'a>, Vec<&'s Case<'a>>)> {
    let (excuses, mut choices) = (&story.excuses, Vec::new());
    for cases in sets(story, Queue::Ranked) {
        let (mut runs, mut waits) = (Vec::new(), Vec::new());
        for case in cases {
            runs.extend(case.runs.iter().filter_map(|run| Some((case, excuses.leased(run)?))));
            let first = case.runs.first().and_then(|run| excuses.leased(run));
            waits.extend(first.filter(|_| case.is_stored()).map(|run| (case, run.from)));
        }
        runs.sort_by_key(|(_, leased)| leased.from);
        for (&(_, before), &(chosen, run)) in runs.iter().zip(runs.iter().skip(1)) {
            let rivals = waits.iter().filter(|(case, start)| {
                case.enqueue.call.to < before.to
                    && before.to <= run.from
                    && *start > run.from
                    && urgency(case) != urgency(chosen)
            });
            choices.push((chosen, rivals.map(|&(case, _)| case).collect::<Vec<_>>()));
        }
    }
    choices.retain(|(_, rivals)| !rivals.is_empty());
    choices
}

fn urgency(case: &Case<'_>) -> u8 {
    match case.enqueue.part.priority {
        Priority::High => 2,
        Priority::Low => 0,
        _ => 1,
    }
}

pub(super) fn priority_passed_over(story: &Story<'_>) -> Vec<Breach> {
    let breach = |(chosen, rivals): (&Case<'_>, Vec<&Case<'_>>)| {
        let urgent = rivals.into_iter().find(|rival| urgency(rival) > urgency(chosen))?;
        let detail =
            format!("in {}, the first began while the second waited", GROUPS[chosen.group]);
        Some((vec![chosen.job, urgent.job], detail))
    };
    choices(story).into_iter().filter_map(breach).collect()
}

/// No run of a job may begin after that of a later one with its key and priority.
pub(super) fn out_of_order(story: &Story<'_>) -> Vec<Breach> {
    let (excuses, mut breaches) = (&story.excuses, Vec::new());
    for cases in ordered_sets(story) {
        let with_starts = cases.into_iter().filter_map(|case| {
            let sound = || case.runs.iter().filter(|run| !excuses.met_loss(run));
            let last = sound().rfind(|run| !excuses.is_stale(run)).map(|run| run.start);
            // A job that a relay may have sent twice is let off, since its second copy comes behind later jobs.
            let last = last.filter(|_| !excuses.may_be_relayed_again(case));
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

/// Whether `first` was surely ready before `second`, and has the same priority.
fn is_ahead(first: &Case<'_>, second: &Case<'_>) -> bool {
    let (a, b) = (first.enqueue, second.enqueue);
    a.part.priority == b.part.priority
        && matches!(a.answer, Answer::Stored { .. })
        && (a.call.to < b.call.from || (a.call == b.call && first.job < second.job))
}

pub(super) fn wrong_priority(case: &Case<'_>, _: &[Case<'_>], _: &Excuses<'_>) -> Option<String> {
    // A debounced job may have the priority of an earlier job of its series.
    lacks_priority(case, case.enqueue.part.priority).filter(|_| !case.is_debounced())
}

pub(super) fn lacks_priority(case: &Case<'_>, priority: Priority) -> Option<String> {
    let expected = (priority != Priority::Normal).then(|| priority_code(priority));
    // A worker may die before it makes the note.
    let run = case.runs.iter().filter(|run| run.end.is_some()).find(|run| {
        let mut notes = case.noted(Topic::Priority);
        notes.find(|note| note.run.start == run.start).map(|note| note.value) != expected
    })?;
    Some(format!("attempt {} did not have the priority {priority:?}", run.attempt))
}
