//! The rules of rewinds: each job goes through its script once more, and only once.
//!
//! The rules for every job check that a cancelled job stays cancelled, and that a dead one ends with one letter.

use super::{Breach, Case, Cause, Story, TRANSIT, excuse::Excuses, rules};
use crate::{
    kinds::{Queue, RETENTION},
    ledger::{Answer, Rewind, Run},
    time::{Span, micros},
    workload::GROUPS,
};

/// Lets each rewind of the job explain one run in `undone` that has no cause yet. Those are the runs of one attempt
/// that `last` has repeated.
pub(super) fn explain(
    undone: &mut [(&Run, Option<Cause>)],
    last: &Run,
    case: &Case<'_>,
    excuses: &Excuses<'_>,
) {
    let covers = |rewind: &&Rewind| {
        // An enqueue that got no answer may arrive in a later scene.
        let may_be_late =
            case.enqueue.answer == Answer::MaybeStored && case.enqueue.part.queue == Queue::Rewound;
        (rewind.jobs.contains(&(case.job as usize)) || may_be_late)
            && rewind.group == case.group
            && rewind.call.from > case.enqueue.call.from
            && rewind.call.from <= last.start
    };
    for rewind in excuses.ledger.operations.rewinds.iter().filter(covers) {
        let came_before = |run: &Run| run.start <= rewind.call.to || !rewind.is_sure;
        let mut runs = undone.iter_mut();
        if let Some((_, cause)) = runs.find(|(run, cause)| cause.is_none() && came_before(run)) {
            *cause = Some(Cause::Rewind);
        }
    }
}

/// The jobs that a rewind surely found, and that nothing has kept from running again.
pub(super) fn owed_again<'s, 'a>(
    story: &'s Story<'a>,
) -> impl Iterator<Item = (&'a Rewind, &'s Case<'a>)> {
    let excuses = &story.excuses;
    let held = move |rewind: &&Rewind| {
        let Some(from) = rewind.kept_since.filter(|_| rewind.is_sure) else { return false };
        let scene = Span { from, to: rewind.call.to };
        scene.length() < micros(RETENTION) && !excuses.has_loss(scene.extended(TRANSIT))
    };
    story.ledger.operations.rewinds.iter().filter(held).flat_map(move |rewind| {
        // An outcome that is held up until after the rewind can end the job's new delivery.
        let may_end_late = move |run: &&Run| {
            run.start < rewind.call.to
                && excuses.was_hindered(run, Span { from: run.start, to: rewind.call.to })
        };
        let is_owed = move |case: &&Case<'_>| {
            case.is_stored()
                && !case.may_be_cancelled()
                && !excuses.was_wiped(case)
                && !case.runs.iter().any(may_end_late)
        };
        story.among(&rewind.jobs, rewind.group).filter(is_owed).map(move |case| (rewind, case))
    })
}

pub(super) fn had_run((rewind, case): &(&Rewind, &Case<'_>)) -> bool {
    case.runs.first().is_some_and(|run| run.start < rewind.call.from)
}

pub(super) fn not_rewound(story: &Story<'_>) -> Vec<Breach> {
    let breach = |(rewind, case): (&Rewind, &Case<'_>)| {
        let before = case.runs.partition_point(|run| run.start < rewind.call.from);
        let shortfall = rules::shortfall(&Case { runs: &case.runs[before..], ..*case })?;
        Some((vec![case.job], format!("in {}, after the rewind {shortfall}", GROUPS[case.group])))
    };
    owed_again(story).filter_map(breach).collect()
}
