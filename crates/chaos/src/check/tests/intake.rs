//! The rules of a key's rate, strict priority, debouncing, batch handlers and pulled jobs.

use rillwork::Priority;

use super::{
    NOTHING, broken,
    jobs::{id, note, plain, ran, with},
    run, span,
};
use crate::{
    kinds::{KEY_INTERVAL, MAX_BATCH, Queue},
    ledger::{Answer, Effect, Ending, Ledger, Run, Topic},
    time::{SECOND, Span, micros},
    workload::{Part, Role, Script, priority_code},
};

#[test]
fn a_key_starts_no_more_than_its_rate() {
    let paced = |keys: u8, interval: u64| {
        ran((0..40).map(|job: u8| {
            let start = SECOND + u64::from(job) * interval;
            (
                Part { key: Some(job % keys), ..plain(Queue::Metered) },
                Span { from: start, to: start },
            )
        }))
    };
    let (right, short) = (micros(KEY_INTERVAL), micros(KEY_INTERVAL) * 9 / 10);
    assert_eq!(broken(&paced(1, right)), NOTHING);
    assert_eq!(broken(&paced(1, short)), ["key too fast"]);
    assert_eq!(broken(&paced(2, short)), NOTHING);
    assert_eq!(broken(&with(paced(1, short), span(1, 1), Effect::Rollback)), NOTHING);
    assert_eq!(broken(&with(paced(1, short), span(1, 2), Effect::Outage)), ["key too fast"]);
}

/// Gives a job, and both its runs, a priority.
fn prioritise(ledger: &mut Ledger, job: usize, priority: Priority) {
    ledger.enqueues[job].part.priority = priority;
    for run in [2 * job, 2 * job + 1] {
        note(ledger, run, Topic::Priority, priority_code(priority));
    }
}

#[test]
fn strict_priority_chooses_the_most_urgent_job_that_waits() {
    let last_has = |priority| {
        let mut ledger = ran([10, 20, 30].map(|at| (plain(Queue::Ranked), span(at, at + 1))));
        prioritise(&mut ledger, 2, priority);
        ledger
    };
    assert_eq!(broken(&last_has(Priority::Low)), NOTHING);
    assert_eq!(broken(&last_has(Priority::High)), ["priority passed over"]);
    assert_eq!(broken(&with(last_has(Priority::High), span(20, 20), Effect::Rollback)), NOTHING);

    // Redis may have chosen the second job as soon as the first had ended.
    let mut came_later = last_has(Priority::High);
    came_later.enqueues[2].call = span(11, 12);
    assert_eq!(broken(&came_later), NOTHING);
}

/// Job 1 is enqueued at second 3, as a duplicate of job 0. Only job `survivor` runs, under job 0's id.
fn debounced(survivor: u32) -> Ledger {
    let script = Script::Delayed { millis: 5000 };
    let part = Part { role: Role::Debounced { first: 0 }, ..Part::new(script, Queue::Metered) };
    let mut ledger = ran([(part, span(10, 11)); 2]);
    ledger.enqueues[1].call = span(3, 4);
    ledger.enqueues[1].answer = Answer::Duplicate { id: id(0) };
    ledger.runs.retain(|run| run.job == survivor);
    ledger.runs.iter_mut().for_each(|run| run.id = id(0));
    ledger
}

#[test]
fn only_the_last_payload_of_a_debounced_job_runs() {
    assert_eq!(broken(&debounced(1)), NOTHING);
    assert_eq!(broken(&debounced(0)), ["wrong debounce"]);
    assert_eq!(broken(&with(debounced(0), span(3, 3), Effect::Rollback)), NOTHING);
    let never_ran = || Ledger { runs: Vec::new(), ..debounced(1) };
    assert_eq!(broken(&never_ran()), ["wrong debounce"]);
    let wipe = Effect::Wipe([(1, 0), (1, 1)].into());
    assert_eq!(broken(&with(never_ran(), span(7, 7), wipe)), NOTHING);
}

#[test]
fn a_debounced_job_keeps_its_id_and_options_and_starts_its_delay_again() {
    let changed = |change: fn(&mut Ledger)| {
        let mut ledger = debounced(1);
        change(&mut ledger);
        broken(&ledger)
    };
    assert_eq!(changed(|ledger| ledger.runs[0].id = id(1)), ["wrong debounce"]);
    assert_eq!(changed(|ledger| ledger.runs[0].start = 7 * SECOND), ["early"]);
    let ignored = |ledger: &mut Ledger| ledger.enqueues[1].part.priority = Priority::Low;
    assert_eq!(changed(ignored), ["wrong debounce"]);
    assert_eq!(changed(|ledger| prioritise(ledger, 0, Priority::Low)), NOTHING);
    let lost_priority = |ledger: &mut Ledger| ledger.enqueues[0].part.priority = Priority::Low;
    assert_eq!(changed(lost_priority), ["wrong debounce"]);
}

#[test]
fn a_second_debounced_job_is_stored_only_once_the_first_is_due() {
    let stored_at = |call| {
        let mut ledger = ran([(debounced(1).enqueues[0].part, span(20, 21)); 2]);
        ledger.enqueues[1].call = call;
        broken(&ledger)
    };
    assert_eq!(stored_at(span(5, 7)), NOTHING);
    assert_eq!(stored_at(span(3, 4)), ["wrong debounce"]);
}

#[test]
fn a_batch_handler_is_given_no_more_than_its_number() {
    let among = |jobs: usize| {
        let mut ledger = ran([(plain(Queue::Batched), span(10, 11))]);
        note(&mut ledger, 0, Topic::HandledAmong, jobs as u64);
        broken(&ledger)
    };
    assert_eq!(among(MAX_BATCH), NOTHING);
    assert_eq!(among(MAX_BATCH + 1), ["batch too large"]);
}

#[test]
fn a_job_whose_ack_returned_does_not_run_again_when_its_consumer_dies() {
    let repeated = |is_acked: bool, effect| {
        let mut ledger = with(ran([(plain(Queue::Pulled), span(10, 11))]), span(12, 18), effect);
        ledger.testimony.holdings.insert((0, 0, 1), span(13, 15));
        ledger.runs.push(Run { id: id(0), ..run(2, 1, 30, Ending::Succeeded) });
        if is_acked {
            note(&mut ledger, 0, Topic::Acked, 0);
        }
        broken(&ledger)
    };
    assert_eq!(repeated(false, Effect::Killed(0)), NOTHING);
    assert_eq!(repeated(true, Effect::Killed(0)), ["ack not kept"]);
    assert_eq!(repeated(true, Effect::Frozen(0)), NOTHING);
    assert_eq!(repeated(true, Effect::Rollback), NOTHING);
}

#[test]
fn an_ack_returns_ok_only_for_the_run_whose_follow_up_is_enqueued() {
    let acked = |run| {
        let parent = Part { role: Role::Parent { target: Queue::Wide }, ..plain(Queue::Pulled) };
        let child =
            |group| (Part { role: Role::Child { group }, ..plain(Queue::Wide) }, span(40, 41));
        let mut ledger = ran([(parent, span(30, 31)), child(0), child(1)]);
        for job in [1, 2] {
            ledger.enqueues[job as usize].answer = Answer::Staged;
            note(&mut ledger, job as usize - 1, Topic::Staged, id(job));
        }
        // Run 6 is that of a consumer which was frozen, and lost the job.
        ledger.runs.push(Run { id: id(0), ..super::run(8, 1, 10, Ending::Succeeded) });
        note(&mut ledger, 6, Topic::Staged, id(9));
        note(&mut ledger, run, Topic::Acked, 0);
        broken(&with(ledger, span(10, 20), Effect::Frozen(8)))
    };
    assert_eq!(acked(0), NOTHING);
    assert_eq!(acked(6), ["ack not kept"]);
}
