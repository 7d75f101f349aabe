//! Each test starts from a ledger of a few jobs, enqueued in one call, and times are in seconds.

use rillwork::{Cancellation, Priority};

use super::{
    NOTHING, broken,
    jobs::{cast, id, note, plain, ran, with},
    letter, run, span,
};
use crate::{
    kinds::{CAP, Queue, RATE, TENANT_CAP},
    ledger::{Answer, Cancel, Effect, Ending, Fate, Ledger, Run, Topic, Word},
    time::{SECOND, Span},
    workload::{Part, Role, Script, TENANTS, priority_code},
};

fn keyed(times: [Span; 2]) -> Ledger {
    ran(times.map(|time| (Part { key: Some(0), ..plain(Queue::Keyed) }, time)))
}

#[test]
fn jobs_of_one_key_must_not_overlap() {
    assert_eq!(broken(&keyed([span(10, 20), span(20, 30)])), NOTHING);
    let mut ledger = keyed([span(10, 20), span(19, 30)]);
    assert_eq!(broken(&ledger), ["key shared"]);
    ledger.enqueues[1].part.key = Some(1);
    assert_eq!(broken(&ledger), NOTHING);
}

#[test]
fn only_a_lost_lease_or_lost_writes_excuse_an_overlap() {
    let after = |time, effect| {
        let mut ledger = keyed([span(10, 20), span(19, 30)]);
        ledger.runs[3].start = 20 * SECOND;
        broken(&with(ledger, time, effect))
    };
    assert_eq!(after(span(11, 20), Effect::Frozen(0)), NOTHING);
    assert_eq!(after(span(15, 16), Effect::Rollback), NOTHING);
    assert_eq!(after(span(11, 12), Effect::Frozen(0)), ["key shared"]);
    assert_eq!(after(span(11, 20), Effect::Frozen(4)), ["key shared"]);
    assert_eq!(after(span(11, 18), Effect::Outage), ["key shared"]);
    assert_eq!(after(span(3, 4), Effect::Rollback), ["key shared"]);
}

#[test]
fn jobs_of_one_key_and_priority_keep_their_order() {
    let swapped = || keyed([span(20, 21), span(10, 11)]);
    assert_eq!(broken(&swapped()), ["out of order"]);
    assert_eq!(broken(&with(swapped(), span(11, 12), Effect::Rollback)), NOTHING);

    let with_second_call = |call| {
        let mut ledger = swapped();
        ledger.enqueues[1].call = call;
        broken(&ledger)
    };
    assert_eq!(with_second_call(span(3, 4)), ["out of order"]);
    assert_eq!(with_second_call(span(1, 3)), NOTHING);
}

#[test]
fn a_job_keeps_its_priority_and_may_overtake_by_it() {
    let mut ledger = keyed([span(20, 21), span(10, 11)]);
    ledger.enqueues[1].part.priority = Priority::High;
    assert_eq!(broken(&ledger), ["wrong priority"]);
    for run in [2, 3] {
        note(&mut ledger, run, Topic::Priority, priority_code(Priority::High));
    }
    assert_eq!(broken(&ledger), NOTHING);
    ledger.runs.pop();
    assert_eq!(broken(&ledger), ["lost"]);
}

fn of_tenants(jobs: impl IntoIterator<Item = (u8, Span)>) -> Ledger {
    ran(jobs.into_iter().map(|(key, time)| (Part { key: Some(key), ..plain(Queue::Shared) }, time)))
}

#[test]
fn a_tenant_runs_no_more_than_its_cap_and_its_keys_are_its_own() {
    let at_once = |keys: &[u8]| broken(&of_tenants(keys.iter().map(|&key| (key, span(10, 11)))));
    let of_one: Vec<_> = (0..).step_by(TENANTS.into()).take(TENANT_CAP as usize + 1).collect();
    assert_eq!(at_once(&of_one[1..]), NOTHING);
    assert_eq!(at_once(&of_one), ["too many of a tenant"]);
    assert_eq!(at_once(&[0, 1, 2]), NOTHING);
    assert_eq!(at_once(&[0, 0]), ["key shared"]);
}

#[test]
fn a_tenant_starts_no_more_than_its_rate() {
    let soon_after_the_enqueue = |keys: [u8; 2]| {
        let mut ledger = of_tenants(keys.map(|key| (key, span(10, 11))));
        ledger.enqueues.iter_mut().for_each(|enqueue| enqueue.call = span(10, 10));
        broken(&ledger)
    };
    assert_eq!(soon_after_the_enqueue([0, 1]), NOTHING);
    assert_eq!(soon_after_the_enqueue([0, TENANTS]), ["tenant too fast"]);
}

#[test]
fn a_group_runs_no_more_than_its_cap() {
    let at_once = |count| ran((0..count).map(|_| (plain(Queue::Capped), span(10, 11))));
    assert_eq!(broken(&at_once(CAP)), NOTHING);
    assert_eq!(broken(&at_once(CAP + 1)), ["too many at once"]);
}

#[test]
fn a_group_starts_no_more_than_its_rate() {
    let paced = |rate: u32| {
        let start = |job| 10 * SECOND + job * SECOND / u64::from(rate);
        ran((0..200).map(|job| (plain(Queue::Paced), Span { from: start(job), to: start(job) })))
    };
    assert_eq!(broken(&paced(RATE * 11 / 10)), NOTHING);
    assert_eq!(broken(&paced(RATE * 11 / 10 + 1)), ["too fast"]);
}

fn unique(second_call: Span) -> Ledger {
    let mut ledger = ran([span(10, 11), span(30, 31)].map(|t| (cast(Role::Unique { key: 0 }), t)));
    ledger.enqueues[1].call = second_call;
    ledger
}

#[test]
fn a_unique_key_has_one_job_at_a_time() {
    assert_eq!(broken(&unique(span(9, 12))), NOTHING);
    assert_eq!(broken(&unique(span(8, 9))), ["not unique"]);
    assert_eq!(broken(&with(unique(span(8, 9)), span(5, 6), Effect::Rollback)), ["not unique"]);
    assert_eq!(broken(&with(unique(span(8, 9)), span(5, 6), Effect::Wipe([].into()))), NOTHING);
}

#[test]
fn a_duplicate_names_an_unfinished_job_and_does_not_run() {
    let duplicate = |call, of, runs| {
        let mut ledger = unique(call);
        ledger.enqueues[1].answer = Answer::Duplicate { id: id(of) };
        ledger.runs.truncate(runs);
        broken(&ledger)
    };
    assert_eq!(duplicate(span(8, 9), 0, 2), NOTHING);
    assert_eq!(duplicate(span(8, 9), 7, 2), ["false duplicate"]);
    assert_eq!(duplicate(span(20, 21), 0, 2), ["false duplicate"]);
    assert_eq!(duplicate(span(8, 9), 0, 4), ["ran though refused"]);
}

#[test]
fn a_swamped_machine_may_take_long_to_record_that_a_unique_job_has_ended() {
    let blind = |time| {
        let mut ledger = unique(span(20, 21));
        ledger.enqueues[1].answer = Answer::Duplicate { id: id(0) };
        ledger.runs.truncate(2);
        ledger.testimony.blind.push(time);
        broken(&ledger)
    };
    assert_eq!(blind(span(12, 20)), NOTHING);
    assert_eq!(blind(span(12, 18)), ["false duplicate"]);
    assert_eq!(blind(span(15, 20)), ["false duplicate"]);
}

#[test]
fn a_job_that_a_wipe_took_had_its_unique_key_until_then() {
    let wiped = |time, job| {
        let mut ledger = unique(span(20, 21));
        ledger.enqueues[1].answer = Answer::Duplicate { id: id(0) };
        ledger.runs.truncate(2);
        broken(&with(ledger, time, Effect::Wipe([(job, 0)].into())))
    };
    assert_eq!(wiped(span(30, 30), 0), NOTHING);
    assert_eq!(wiped(span(30, 30), 7), ["false duplicate"]);
    assert_eq!(wiped(span(15, 15), 0), ["false duplicate"]);
}

/// The parent's run in the first group has staged job 1, and in the second job 2.
fn family() -> Ledger {
    let parent = (cast(Role::Parent { target: Queue::Tracked }), span(10, 11));
    let child = |group| (cast(Role::Child { group }), span(20, 21));
    let mut ledger = ran([parent, child(0), child(1)]);
    for job in [1, 2] {
        ledger.enqueues[job as usize].answer = Answer::Staged;
        note(&mut ledger, job as usize - 1, Topic::Staged, id(job));
    }
    ledger
}

#[test]
fn a_completed_parent_has_its_follow_up() {
    assert_eq!(broken(&family()), NOTHING);
    let bereft = || Ledger { runs: family().runs[..4].to_vec(), ..family() };
    assert_eq!(broken(&bereft()), ["wrong follow-up"]);
    assert_eq!(broken(&with(bereft(), span(11, 12), Effect::Rollback)), NOTHING);
    let mut deposed = with(bereft(), span(9, 10), Effect::Rollback);
    assert_eq!(broken(&deposed), ["wrong follow-up"]);
    deposed.enqueues[0].answer = Answer::MaybeStored;
    assert_eq!(broken(&deposed), NOTHING);
    let wiped = |held: &[(u32, usize)]| {
        broken(&with(bereft(), span(11, 12), Effect::Wipe(held.iter().copied().collect())))
    };
    assert_eq!(wiped(&[(2, 0), (2, 1)]), NOTHING);
    assert_eq!(wiped(&[]), ["wrong follow-up"]);
}

#[test]
fn a_follow_up_comes_once_from_the_run_that_completed() {
    let mut of_a_failure = family();
    of_a_failure.notes[0].run.end = Some((11 * SECOND, Ending::Failed));
    assert_eq!(broken(&of_a_failure), ["wrong follow-up"]);

    let mut of_two_runs = family();
    note(&mut of_two_runs, 0, Topic::Staged, id(9));
    of_two_runs.runs[2].id = id(9);
    assert_eq!(broken(&of_two_runs), ["wrong follow-up"]);

    let mut relayed_twice = family();
    relayed_twice.runs.extend_from_within(2..4);
    assert_eq!(broken(&relayed_twice), ["stored twice"]);
}

/// The first of two jobs dies. The callback begins at second `callback_at`, and is told that the jobs in `dead` died.
fn batch(callback_at: u64, dead: &[u32]) -> Ledger {
    let mut ledger = ran([
        (Part::new(Script::FailsPermanently, Queue::Wide), span(10, 11)),
        (plain(Queue::Narrow), span(10, 15)),
        (cast(Role::Callback { members: 2 }), span(callback_at, 30)),
    ]);
    for group in [0, 1] {
        ledger.runs[group].end = Some((11 * SECOND, Ending::Failed));
        ledger.letters.push(letter(group, "permanent"));
        note(&mut ledger, 4 + group, Topic::BatchTotal, 2);
        for &job in dead {
            note(&mut ledger, 4 + group, Topic::BatchDead, id(job));
        }
    }
    ledger
}

#[test]
fn a_callback_comes_after_its_jobs_and_is_told_the_dead() {
    assert_eq!(broken(&batch(16, &[0])), NOTHING);
    for wrong in [batch(14, &[0]), batch(16, &[]), batch(16, &[1]), batch(16, &[0, 0])] {
        assert_eq!(broken(&wrong), ["wrong callback"]);
    }
}

#[test]
fn a_callback_runs_once() {
    let mut twice = batch(16, &[0]);
    twice.runs.extend_from_within(4..);
    assert_eq!(broken(&twice), ["stored twice"]);

    let mut never = batch(16, &[0]);
    never.runs.truncate(4);
    never.residue.push("rill:{tracked}:batch:2:ended".into());
    assert_eq!(broken(&never), ["left behind", "lost"]);
    let mut never = with(never, span(15, 16), Effect::Rollback);
    assert_eq!(broken(&never), NOTHING);
    never.residue.push("rill:{tracked}:batch:3".into());
    assert_eq!(broken(&never), ["left behind"]);
}

#[test]
fn a_stored_step_does_not_run_again() {
    let retried = |topic, value| {
        let part = Part { script: Script::Fails { times: 1 }, ..cast(Role::Stepped) };
        let mut ledger = ran([(part, span(20, 21))]);
        ledger.runs.iter_mut().for_each(|run| run.attempt = 2);
        ledger.runs.extend([0, 1].map(|w| Run { id: id(0), ..run(w, 1, 10, Ending::Failed) }));
        note(&mut ledger, 2, Topic::StepMade, 5);
        note(&mut ledger, 2, Topic::StepGave, 5);
        note(&mut ledger, 0, topic, value);
        ledger
    };
    assert_eq!(broken(&retried(Topic::StepGave, 5)), NOTHING);
    assert_eq!(broken(&retried(Topic::StepGave, 6)), ["step repeated"]);
    let again = || retried(Topic::StepMade, 6);
    assert_eq!(broken(&again()), ["step repeated"]);
    assert_eq!(broken(&with(again(), span(10, 11), Effect::Rollback)), NOTHING);
    assert_eq!(broken(&with(again(), span(15, 16), Effect::Rollback)), ["step repeated"]);
}

fn cancelled(at: u64, answer: Cancellation) -> Ledger {
    let cancels = vec![Cancel { job: 0, call: span(at, at), answer: Some(answer) }];
    Ledger { cancels, ..ran([(cast(Role::Cancelled { after_millis: 0 }), span(20, 21))]) }
}

#[test]
fn a_job_that_was_stopped_does_not_start() {
    let stopped = || cancelled(5, Cancellation::Cancelled);
    assert_eq!(broken(&stopped()), ["ran though cancelled"]);
    assert_eq!(broken(&with(stopped(), span(6, 7), Effect::Rollback)), NOTHING);
    assert_eq!(broken(&with(stopped(), span(9, 10), Effect::Rollback)), ["ran though cancelled"]);
    assert_eq!(broken(&cancelled(5, Cancellation::Asked)), NOTHING);
    assert_eq!(broken(&Ledger { runs: Vec::new(), ..stopped() }), NOTHING);
    let too_late = cancelled(5, Cancellation::TooLate);
    assert_eq!(broken(&Ledger { runs: Vec::new(), ..too_late }), ["lost"]);
}

#[test]
fn a_handle_says_what_happened() {
    let done = || ran([(plain(Queue::Tracked), span(10, 11))]);
    let said = |ledger: Ledger, at: u64, fate| {
        let words = vec![Word { job: 0, group: 0, source: "result", at: at * SECOND, fate }];
        broken(&Ledger { words, ..ledger })
    };
    let output = |start: u64| Fate::Done { output: Some(start * SECOND) };
    assert_eq!(said(done(), 12, output(10)), NOTHING);
    assert_eq!(said(done(), 10, output(10)), ["wrong outcome"]);
    for untrue in [output(9), Fate::Dead, Fate::Cancelled, Fate::Unknown, Fate::Unfinished] {
        assert_eq!(said(done(), 12, untrue), ["wrong outcome"], "{untrue:?}");
    }
    assert_eq!(said(batch(16, &[0]), 12, Fate::Dead), NOTHING);
    assert_eq!(said(cancelled(5, Cancellation::Asked), 22, Fate::Cancelled), NOTHING);
    let wiped = with(done(), span(20, 20), Effect::Wipe([].into()));
    assert_eq!(said(wiped, 30, Fate::Unknown), NOTHING);
}

#[test]
fn a_callback_that_ran_stays_blocked_only_if_its_run_was_lost_too() {
    let blocked_after = |lost_writes| {
        let (at, fate) = (40 * SECOND, Fate::Unfinished);
        let words = vec![Word { job: 2, group: 0, source: "status", at, fate }];
        broken(&Ledger { words, ..with(batch(25, &[0]), lost_writes, Effect::Rollback) })
    };
    assert_eq!(blocked_after(span(15, 26)), NOTHING);
    assert_eq!(blocked_after(span(15, 16)), ["wrong outcome"]);
}

#[test]
fn no_key_may_be_left() {
    let residue = vec!["rill:{keyed}:group:red:holders".into()];
    assert_eq!(broken(&Ledger { residue, ..Ledger::default() }), ["left behind"]);
}

#[test]
fn a_key_that_is_held_until_the_start_makes_no_duplicate_after_it() {
    let duplicate = |call| {
        let job = || cast(Role::UniqueUntilStarted { key: 0 });
        let mut ledger = ran([(job(), span(10, 20)), (job(), span(30, 31))]);
        (ledger.enqueues[1].call, ledger.enqueues[1].answer) =
            (call, Answer::Duplicate { id: id(0) });
        ledger.runs.truncate(2);
        broken(&ledger)
    };
    assert_eq!(duplicate(span(8, 9)), NOTHING);
    assert_eq!(duplicate(span(12, 13)), ["false duplicate"]);
}

#[test]
fn a_key_that_was_freed_makes_no_duplicate() {
    let pair = || ran([(cast(Role::Freed { first: 0 }), span(10, 20)); 2]);
    let refused = || {
        let mut ledger = pair();
        ledger.enqueues[1].answer = Answer::Duplicate { id: id(0) };
        ledger.runs.truncate(2);
        ledger
    };
    assert_eq!(broken(&pair()), NOTHING);
    assert_eq!(broken(&refused()), ["key not freed"]);
    assert_eq!(broken(&with(refused(), span(1, 2), Effect::Rollback)), NOTHING);
}
