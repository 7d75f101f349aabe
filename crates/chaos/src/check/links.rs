//! The rules of steps, follow-ups and batches.

use std::collections::BTreeSet;

use super::{Breach, Case, Cases, Story, excuse::Excuses};
use crate::{
    ledger::{Answer, Ending, Topic},
    workload::{GROUPS, PRIMARY, Role},
};

/// The cases whose ends set off this job: a follow-up's parent, or the members of a callback's batch.
pub(super) fn origins<'s, 'a>(
    case: &Case<'_>,
    jobs: &'s [Cases<'a>],
) -> impl Iterator<Item = &'s Case<'a>> + use<'s, 'a> {
    let job = case.job as usize;
    let (numbers, group) = match case.enqueue.part.role {
        Role::Child { group } => (job - group - 1..job - group, group),
        Role::Callback { members } => (job - members..job, PRIMARY),
        _ => (0..0, PRIMARY),
    };
    jobs[numbers].iter().map(move |cases| &cases[group])
}

/// Whether a callback was stored, or a follow-up's parent has succeeded.
pub(super) fn is_due(case: &Case<'_>, jobs: &[Cases<'_>]) -> bool {
    match case.enqueue.answer {
        Answer::Staged => origins(case, jobs)
            .any(|parent| parent.runs.iter().any(|run| run.ending() == Some(Ending::Succeeded))),
        answer => matches!(answer, Answer::Stored { .. }),
    }
}

pub(super) fn step_repeated(
    case: &Case<'_>,
    _: &[Case<'_>],
    excuses: &Excuses<'_>,
) -> Option<String> {
    let sound = |topic| case.noted(topic).filter(|note| !excuses.met_loss(&note.run));
    let stored = sound(Topic::StepGave).next().filter(|_| !excuses.may_be_stored_twice(case))?;
    // A thawed worker may do the work of a job that it has lost, but cannot store the value.
    if sound(Topic::StepMade).any(|note| note.at > stored.at && !excuses.is_stale(&note.run)) {
        return Some("its step ran again after it was stored".into());
    }
    sound(Topic::StepGave)
        .any(|note| note.value != stored.value)
        .then(|| "its step gave two different values".into())
}

/// Exactly one follow-up must run for a parent that succeeded, and a run that succeeded must have staged it. Each run
/// of a parent stages one with an id of its own, which tells them apart.
pub(super) fn wrong_follow_up(story: &Story<'_>) -> Vec<Breach> {
    let breach = |cases: &Cases<'_>| {
        let child =
            Some(&cases[0]).filter(|c| matches!(c.enqueue.part.role, Role::Child { .. }))?;
        let parent = origins(child, &story.jobs).next()?;
        let ran: BTreeSet<_> = cases.iter().flat_map(|case| case.runs).map(|run| run.id).collect();
        let completed =
            parent.noted(Topic::Staged).filter(|note| note.run.ending() == Some(Ending::Succeeded));
        let staged: BTreeSet<_> = completed.map(|note| note.value).collect();
        let was_wiped = cases.iter().all(|case| story.excuses.was_wiped(case));
        let detail = match ran.len() {
            _ if !ran.is_subset(&staged) => "ran, though no run that succeeded had staged it",
            _ if story.excuses.is_shaken(child) => return None,
            0 if !staged.is_empty() && !was_wiped => "never ran",
            2.. => "was enqueued by two runs",
            _ => return None,
        };
        let detail = format!("the follow-up from {} {detail}", GROUPS[parent.group]);
        Some((vec![parent.job, child.job], detail))
    };
    story.jobs.iter().filter_map(breach).collect()
}

/// A callback must begin after its batch's jobs have ended, and be told their number and the dead ones. The rules for
/// every job check that it runs, and runs once.
pub(super) fn wrong_callback(story: &Story<'_>) -> Vec<Breach> {
    let breach = |case: &Case<'_>| {
        let Role::Callback { members: count } = case.enqueue.part.role else { return None };
        let members = || origins(case, &story.jobs);
        let start = case.runs.first()?.start;
        if let Some(late) = members().find(|job| job.first_end().is_none_or(|end| end > start)) {
            return Some((vec![case.job, late.job], "it began before a job had ended".into()));
        }
        let dead = members().filter(|member| member.enqueue.part.script.death().is_some());
        let mut dead: Vec<_> = dead.filter_map(Case::id).collect();
        dead.sort_unstable();
        let was_misinformed = case.runs.iter().filter(|run| run.end.is_some()).any(|run| {
            let told = |topic| {
                let notes = case.noted(topic).filter(|note| note.run.start == run.start);
                let mut values: Vec<_> = notes.map(|note| note.value).collect();
                values.sort_unstable();
                values
            };
            told(Topic::BatchTotal) != [count as u64] || told(Topic::BatchDead) != dead
        });
        let detail = || format!("it was not told of {count} jobs, with the dead ones {dead:?}");
        was_misinformed.then(|| (vec![case.job], detail()))
    };
    story.cases().filter_map(breach).collect()
}
