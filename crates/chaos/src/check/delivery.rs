//! The rules of batch handlers and of pulled jobs. The rules for every job check that each gets its own outcome.

use super::{Breach, Case, Cause, Story, excuse::Excuses};
use crate::{
    kinds::MAX_BATCH,
    ledger::{Note, Topic},
    workload::{GROUPS, Role},
};

pub(super) fn batch_too_large(case: &Case<'_>, _: &[Case<'_>], _: &Excuses<'_>) -> Option<String> {
    let note = case.noted(Topic::HandledAmong).find(|note| note.value > MAX_BATCH as u64)?;
    Some(format!("its handler was given {} jobs, where {MAX_BATCH} may", note.value))
}

/// The acknowledgements that returned `Ok`, and that no server can have lost.
pub(super) fn acks<'s, 'a>(story: &'s Story<'a>) -> impl Iterator<Item = (&'s Case<'a>, &'a Note)> {
    let all = story.cases().flat_map(|case| case.noted(Topic::Acked).map(move |ack| (case, ack)));
    all.filter(|(_, ack)| !story.excuses.met_loss(&ack.run))
}

/// An `ack` that returned `Ok` means that Redis has the outcome, so not even the consumer's death may undo it.
pub(super) fn ack_not_kept(story: &Story<'_>) -> Vec<Breach> {
    let breach = |(case, ack): (&Case<'_>, &Note)| {
        let detail = if lost_follow_up(case, ack, story) {
            "the follow-up of that run never ran"
        } else {
            ran_again(case, ack, &story.excuses).then_some("it ran again")?
        };
        Some((
            vec![case.job],
            format!("in {}, `ack` returned Ok, and {detail}", GROUPS[case.group]),
        ))
    };
    acks(story).filter_map(breach).collect()
}

fn ran_again(case: &Case<'_>, ack: &Note, excuses: &Excuses<'_>) -> bool {
    // Redis acknowledges a plain job without checking who holds it, so a frozen consumer gets `Ok` even if another has
    // taken the job over.
    let may_have_moved = matches!(
        excuses.cause(case, &ack.run),
        Some(Cause::Freeze | Cause::UnseenSilence | Cause::LostWrites)
    );
    !may_have_moved
        && case.runs.iter().any(|run| run.start > ack.at && excuses.leased(run).is_some())
}

fn lost_follow_up(parent: &Case<'_>, ack: &Note, story: &Story<'_>) -> bool {
    if !matches!(parent.enqueue.part.role, Role::Parent { .. }) {
        return false;
    }
    let child = &story.jobs[parent.job as usize + 1 + parent.group];
    let is_excused = |case| story.excuses.is_shaken(case) || story.excuses.was_wiped(case);
    let has_run = |id| child.iter().flat_map(|case| case.runs).any(|run| run.id == id);
    let mut staged = parent.noted(Topic::Staged).filter(|note| note.run.start == ack.run.start);
    !child.iter().any(is_excused) && !staged.any(|note| has_run(note.value))
}
