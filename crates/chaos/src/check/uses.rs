//! Counts what the rules of the features had to judge, since a rule with nothing to judge passes.

use super::{Case, Story, flow};
use crate::{kinds::Queue, ledger::Topic, workload::Role};

pub(super) fn count(story: &Story<'_>) -> [(&'static str, usize); 6] {
    let cases = |counts: fn(&Case<'_>) -> bool| story.cases().filter(|case| counts(case)).count();
    let noted = |topic| story.cases().filter(|case| case.noted(topic).next().is_some()).count();
    let is_follow_up = |case: &Case<'_>| {
        matches!(case.enqueue.part.role, Role::Child { .. }) && !case.runs.is_empty()
    };
    let skipped_step =
        |case: &Case<'_>| case.noted(Topic::StepGave).count() > case.noted(Topic::StepMade).count();
    [
        ("waited for a key", waited_for_a_key(story)),
        ("had a priority", noted(Topic::Priority)),
        ("skipped a stored step", cases(skipped_step)),
        ("follow-ups", cases(is_follow_up)),
        ("callbacks", noted(Topic::BatchTotal)),
        ("of them told of dead jobs", noted(Topic::BatchDead)),
    ]
}

/// Those between whose enqueue and start another job of the key ended.
fn waited_for_a_key(story: &Story<'_>) -> usize {
    let waited = |cases: Vec<&Case<'_>>| {
        let ends: Vec<_> = cases.iter().filter_map(|case| case.first_end()).collect();
        let waits =
            cases.iter().filter_map(|case| Some(case.enqueue.call.to..case.runs.first()?.start));
        waits.filter(|wait| ends.iter().any(|end| wait.contains(end))).count()
    };
    flow::sets(story, Queue::Keyed).map(waited).sum()
}
