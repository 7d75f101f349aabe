//! The rule of idempotency keys: however often a call is made, each job is stored once, and every answer that names the
//! job gives the same id.
//!
//! Each call gives its jobs new ids. So a second copy runs under an id of its own, which no death of a worker explains.

use super::{Breach, Story};
use crate::{
    ledger::{Answer, Repetition},
    workload::PRIMARY,
};

/// The jobs whose idempotency key no wipe can have deleted between two calls. A failover loses no confirmed key.
fn sound<'a>(story: &'a Story<'_>) -> impl Iterator<Item = &'a Repetition> {
    story.ledger.repetitions.iter().filter(|repetition| {
        !story.excuses.has_wipe(story.jobs[repetition.job as usize][PRIMARY].enqueue.call)
    })
}

/// How many jobs were sent again after a call had named them.
pub(super) fn named_and_repeated(story: &Story<'_>) -> usize {
    sound(story).filter(|repetition| since_named(repetition).len() > 1).count()
}

pub(super) fn not_idempotent(story: &Story<'_>) -> Vec<Breach> {
    let breach = |repetition: &Repetition| {
        let detail = changed_answer(repetition).or_else(|| second_copy(repetition, story))?;
        Some((vec![repetition.job], detail.to_owned()))
    };
    sound(story).filter_map(breach).collect()
}

/// The job's answers, from the first `Stored` on.
fn since_named(repetition: &Repetition) -> Vec<Answer> {
    let answers = repetition.calls.iter().map(|&(_, answer)| answer);
    answers.skip_while(|answer| !matches!(answer, Answer::Stored { .. })).collect()
}

fn changed_answer(repetition: &Repetition) -> Option<&'static str> {
    let answers = since_named(repetition);
    answers.iter().find_map(|answer| match answer {
        Answer::MaybeStored => None,
        _ if *answer == answers[0] => None,
        Answer::Stored { .. } | Answer::Duplicate { .. } => Some("a repeat named another job"),
        _ => Some("a repeat said that it was surely not stored"),
    })
}

/// Finds a run under a second id. Runs near a rollback are ignored, since a deposed primary may have delivered a copy
/// that it never confirmed.
fn second_copy(repetition: &Repetition, story: &Story<'_>) -> Option<&'static str> {
    let cases = &story.jobs[repetition.job as usize];
    let runs = cases.iter().flat_map(|case| case.runs);
    let mut ids = runs.filter(|run| !story.excuses.met_rollback(run)).map(|run| run.id);
    let own = match since_named(repetition).first() {
        Some(&Answer::Stored { id }) => id,
        _ => ids.next()?,
    };
    ids.any(|id| id != own).then_some("a second copy of it ran")
}
