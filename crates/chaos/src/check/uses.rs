//! Counts what the rules of the features had to judge, since a rule with nothing to judge passes.

use std::collections::HashSet;

use super::{
    Case, Story, caps, debounce, delivery, erasures, flow, handles, idempotency, orders, outbox,
    pauses, rewinds, ticks,
};
use crate::{
    ledger::{Answer, Topic},
    workload::Role,
};

pub(super) fn count(story: &Story<'_>) -> Vec<(&'static str, usize)> {
    let cases = |counts: fn(&Case<'_>) -> bool| story.cases().filter(|case| counts(case)).count();
    let noted = |topic| story.cases().filter(|case| case.noted(topic).next().is_some()).count();
    let is_follow_up = |case: &Case<'_>| {
        matches!(case.enqueue.part.role, Role::Child { .. }) && !case.runs.is_empty()
    };
    let skipped_step =
        |case: &Case<'_>| case.noted(Topic::StepGave).count() > case.noted(Topic::StepMade).count();
    let mut counts = vec![
        ("waited for a key", waited_for_a_key(story)),
        ("had a priority", noted(Topic::Priority)),
        ("skipped a stored step", cases(skipped_step)),
        ("follow-ups", cases(is_follow_up)),
        ("callbacks", noted(Topic::BatchTotal)),
        ("of them told of dead jobs", noted(Topic::BatchDead)),
        ("paced for their key", paced(&flow::key_stretches(story))),
        ("paced for their tenant", paced(&flow::tenant_stretches(story))),
        ("chosen by strict priority", flow::choices(story).len()),
        ("debounced", debounce::replacements(story)),
        ("enqueued in a pause", pauses::enqueued_in_a_pause(story).count()),
        (
            "of them in their tenant's",
            pauses::enqueued_in_a_pause(story)
                .filter(|(_, case)| case.enqueue.part.tenant().is_some())
                .count(),
        ),
        ("outwaited a deadline", pauses::outwaited_deadline(story).count()),
        ("refused by a cap", cases(|case| case.enqueue.answer == Answer::Full)),
        ("letters dropped by a cap", story.cases().filter(|case| caps::lacks_letter(case)).count()),
        (
            "handled in company",
            cases(|case| case.noted(Topic::HandledAmong).any(|note| note.value > 1)),
        ),
        ("pulled and acknowledged", delivery::acks(story).count()),
        ("rewound", rewinds::owed_again(story).filter(rewinds::had_run).count()),
        ("found by tag and erased", erasures::sound(story).map(|it| it.found.jobs).sum()),
        ("ticks of the interval", ticks::ticks(story, Topic::Tick).len()),
        ("cron ticks", ticks::ticks(story, Topic::CronTick).len()),
        ("stored beside a twin that had started", handles::twins_of_started_jobs(story)),
        ("sent after their key was freed", handles::freed_pairs(story).len()),
        ("repeated with an idempotency key", idempotency::named_and_repeated(story)),
        ("relayed from SQL", cases(|case| case.is_transacted() && !case.runs.is_empty())),
        ("rolled back", cases(|case| case.enqueue.answer == Answer::RolledBack)),
        ("known to the inbox", cases(|case| outbox::runs_past_the_inbox(case) > 1)),
        ("relays stopped after a send", story.ledger.sql.relays_caught),
    ];
    let lives = orders::lives(story);
    let sound =
        |topic| lives.iter().filter(|it| !it.is_shaken && it.noted(topic).next().is_some()).count();
    counts.extend([
        ("workflows", lives.len()),
        ("replayed", lives.iter().filter(|it| it.purchase.was_replayed).count()),
        ("done with no write lost", sound(Topic::Thanked)),
        ("compensated with none lost", sound(Topic::Refunded)),
    ]);
    let moved = story.ledger.operations.moved;
    counts.extend(moved.map(|jobs| {
        ("moved to another queue and back", usize::try_from(jobs).unwrap_or(usize::MAX))
    }));
    counts
}

/// Counts the cases that a rate had to hold back for an interval or more.
fn paced(stretches: &[flow::Stretch<'_>]) -> usize {
    let paced = stretches.iter().flat_map(|(_, runs)| runs.iter().skip(1));
    paced.map(|run| (run.job, run.group)).collect::<HashSet<_>>().len()
}

/// Counts the cases in which another job with the same key ended between the job's enqueue and its start.
fn waited_for_a_key(story: &Story<'_>) -> usize {
    let waited = |cases: Vec<&Case<'_>>| {
        let ends: Vec<_> = cases.iter().filter_map(|case| case.first_end()).collect();
        let waits =
            cases.iter().filter_map(|case| Some(case.enqueue.call.to..case.runs.first()?.start));
        waits.filter(|wait| ends.iter().any(|end| wait.contains(end))).count()
    };
    flow::ordered_sets(story).map(waited).sum()
}
