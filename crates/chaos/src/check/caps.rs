//! The rules of the caps on a backlog and on dead letters.

use super::{Breach, Case, Story, flow};
use crate::{
    kinds::{MAX_BACKLOG, MAX_DEAD, Queue},
    ledger::{Answer, Capping, DeadCount},
    time::{Micros, Span},
    workload::{GROUPS, PRIMARY},
};

/// The backlog is that of the slowest group.
fn backlog(groups: &[Vec<&Case<'_>>], counts: impl Fn(&Case<'_>) -> bool) -> usize {
    let count = |cases: &Vec<&Case<'_>>| cases.iter().filter(|case| counts(case)).count();
    groups.iter().map(count).max().unwrap_or_default()
}

/// Finds a backlog above the cap, counting only jobs that were surely stored and unfinished when an enqueue returned.
pub(super) fn backlog_over_cap(story: &Story<'_>) -> Vec<Breach> {
    let (excuses, groups) = (&story.excuses, flow::sets(story, Queue::Bounded).collect::<Vec<_>>());
    let breach = |capping: &Capping| {
        let newest = story.among(&capping.jobs, PRIMARY).filter(|case| case.is_stored()).last()?;
        let at = newest.enqueue.call.to;
        let least = backlog(&groups, |case| {
            case.is_stored()
                && case.enqueue.call.to <= at
                && case.first_end() > Some(at)
                && !excuses.was_wiped(case)
        });
        (least > MAX_BACKLOG && !excuses.has_loss(Span { to: at, ..capping.call })).then(|| {
            (vec![newest.job], format!("it made a backlog of {least}, where {MAX_BACKLOG} may"))
        })
    };
    story.ledger.operations.cappings.iter().filter_map(breach).collect()
}

/// Finds an enqueue that was refused though the backlog had room. It counts every job that may have been unfinished.
/// Around a fault outcomes can be long under way, so it judges only calm times, which is enough to catch a count that
/// has gone wrong for good.
pub(super) fn refused_with_room(story: &Story<'_>) -> Vec<Breach> {
    let (excuses, groups) = (&story.excuses, flow::sets(story, Queue::Bounded).collect::<Vec<_>>());
    let gone_by = |case: &Case<'_>| {
        let ended = case.runs.iter().filter(|run| run.end.is_some());
        ended.map(|run| excuses.held_at_most(run).to).chain(excuses.wiped_at(case)).max()
    };
    let breach = |capping: &Capping| {
        let mut cases = story.among(&capping.jobs, PRIMARY);
        let refused = cases.find(|case| case.enqueue.answer == Answer::Full)?;
        let call = refused.enqueue.call;
        let most = backlog(&groups, |case| {
            case.enqueue.call.from <= call.to && gone_by(case) >= Some(call.from)
        });
        (most < MAX_BACKLOG && excuses.calm_in(call) == call.length()).then(|| {
            (vec![refused.job], format!("the backlog was at most {most} of {MAX_BACKLOG}"))
        })
    };
    story.ledger.operations.cappings.iter().filter_map(breach).collect()
}

fn has_died(case: &Case<'_>) -> bool {
    let part = case.enqueue.part;
    part.queue == Queue::Bounded && part.script.death().is_some() && case.first_end().is_some()
}

pub(super) fn lacks_letter(case: &Case<'_>) -> bool {
    has_died(case) && case.letters.is_empty()
}

/// The cap keeps as many letters as it may, and counts each that it drops.
pub(super) fn wrong_dead_count(story: &Story<'_>) -> Vec<Breach> {
    let from_then_on = |from| Span { from, to: Micros::MAX };
    let mut cappings = story.ledger.operations.cappings.iter();
    let is_capped =
        cappings.any(|capping| !story.excuses.has_loss(from_then_on(capping.call.from)));
    let breach = |(group, DeadCount { kept, dropped })| {
        let deaths = story.in_group(group).filter(|case| has_died(case));
        let most = deaths.map(|case| case.last_runs().count() as u64).sum::<u64>();
        // A wipe resets the count of dropped letters, so only jobs from after the last wipe must be in it.
        let since_wipe = |case: &&Case<'_>| {
            case.is_stored() && !story.excuses.has_wipe(from_then_on(case.enqueue.call.from))
        };
        let missing = story.in_group(group).filter(|case| lacks_letter(case)).filter(since_wipe);
        let missing = missing.count() as u64;
        let is_wrong = (is_capped && kept > MAX_DEAD)
            || (dropped > 0 && kept < MAX_DEAD)
            || dropped < missing
            || kept + dropped > most;
        let (name, counts) = (GROUPS[group], format!("{kept} kept and {dropped} dropped"));
        let detail = format!("in {name}, {counts} of at most {most}, with {missing} missing");
        is_wrong.then_some((Vec::new(), detail))
    };
    story.ledger.dead_counts.into_iter().enumerate().filter_map(breach).collect()
}
