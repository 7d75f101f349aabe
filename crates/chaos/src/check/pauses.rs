//! The rules of pauses, and of the deadlines that pass during them.
//!
//! They judge only the jobs that were enqueued once a pause had begun. No worker can have read those before the pause,
//! so even a worker that hears of it late has no excuse to start one.

use rillwork::DeadReason;

use super::{Breach, Case, Story, excuse::Excuses};
use crate::{
    ledger::{Ending, Pause, Run},
    time::{Micros, Span},
    workload::{GROUPS, Role},
};

/// The error that is allowed in times, since the server counts pauses and deadlines in whole milliseconds.
const ROUNDING: Micros = 2000;

pub(super) fn enqueued_in_a_pause<'s, 'a>(
    story: &'s Story<'a>,
) -> impl Iterator<Item = (&'a Pause, &'s Case<'a>)> {
    story.ledger.operations.pauses.iter().flat_map(|pause| {
        let cases = story.among(&pause.jobs, pause.group);
        let was_in_time =
            |case: &&Case<'_>| case.is_stored() && case.enqueue.call.to < pause.span.to;
        cases.filter(was_in_time).map(move |case| (pause, case))
    })
}

/// The job's first run, unless a wipe or a failover may have ended the pause before it.
fn first_run<'a>(pause: &Pause, case: &Case<'a>, excuses: &Excuses<'_>) -> Option<&'a Run> {
    let run = *case.runs.first()?;
    (!excuses.has_loss(Span { to: run.start, ..pause.span })).then_some(run)
}

pub(super) fn ran_though_paused(story: &Story<'_>) -> Vec<Breach> {
    let breach = |(pause, case): (&Pause, &Case<'_>)| {
        let run = first_run(pause, case, &story.excuses)?;
        (run.start + ROUNDING < pause.span.to)
            .then(|| (vec![case.job], format!("in {}, it began in the pause", GROUPS[case.group])))
    };
    enqueued_in_a_pause(story).filter_map(breach).collect()
}

/// The latest that the job's deadline can be, if it has one.
fn deadline(case: &Case<'_>) -> Option<Micros> {
    let Role::Expiring { after_millis } = case.enqueue.part.role else { return None };
    Some(case.enqueue.call.to + after_millis * 1000)
}

pub(super) fn outwaited_deadline<'s, 'a>(
    story: &'s Story<'a>,
) -> impl Iterator<Item = (&'a Pause, &'s Case<'a>)> {
    enqueued_in_a_pause(story).filter(|(pause, case)| {
        deadline(case).is_some_and(|deadline| deadline + ROUNDING < pause.span.to)
    })
}

/// A job whose deadline passed in a pause must not start. The rules for every job check that it becomes a dead letter.
pub(super) fn ran_though_expired(story: &Story<'_>) -> Vec<Breach> {
    let breach = |(pause, case): (&Pause, &Case<'_>)| {
        first_run(pause, case, &story.excuses)?;
        Some((vec![case.job], format!("in {}, it began after its deadline", GROUPS[case.group])))
    };
    outwaited_deadline(story).filter_map(breach).collect()
}

pub(super) fn wrongly_expired(
    case: &Case<'_>,
    _: &[Case<'_>],
    excuses: &Excuses<'_>,
) -> Option<String> {
    if !case.died_of(DeadReason::Expired) {
        return None;
    }
    if deadline(case).is_none_or(|deadline| deadline > excuses.ledger.span.to) {
        return Some("it expired, though it had no deadline within the run".into());
    }
    let ended = |run: &&&Run| matches!(run.ending(), Some(Ending::Succeeded | Ending::Failed));
    let run = case.runs.iter().filter(ended).find(|run| excuses.cause(case, run).is_none())?;
    Some(format!("it expired, though attempt {} had ended", run.attempt))
}
