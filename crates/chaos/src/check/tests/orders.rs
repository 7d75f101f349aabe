//! Each test starts from a ledger of order 0 alone, which lives from second 10 to 14.

use super::{NOTHING, broken, jobs::with, span, success};
use crate::{
    ledger::{Effect, Fate, Ledger, Note, Run, Topic},
    orders::{Course, ORDER_JOB, Purchase, checksum, labels_of},
};

fn note(topic: Topic, worker: u32, second: u64) -> Note {
    let run = Run { job: ORDER_JOB, ..success(worker, second) };
    Note { run, at: run.start, topic, value: 0 }
}

fn ordered(course: Course, fate: Fate, last: &[Topic]) -> Ledger {
    let purchase = Purchase {
        number: 0,
        course,
        life: span(10, 14),
        cancelled_at: None,
        was_replayed: course == Course::Replayed,
        fate,
    };
    let mut notes = vec![note(Topic::Armed, 0, 11), note(Topic::Packed, 0, 12)];
    notes.extend(last.iter().map(|&topic| note(topic, 2, 13)));
    Ledger { purchases: vec![purchase], notes, ..Ledger::default() }
}

fn done() -> Fate {
    Fate::Done { output: Some(checksum(labels_of(0))) }
}

fn shaken(ledger: Ledger) -> Vec<&'static str> {
    broken(&with(ledger, span(12, 12), Effect::Rollback))
}

#[test]
fn an_order_ends_whatever_is_lost() {
    assert_eq!(broken(&ordered(Course::Succeeds, done(), &[Topic::Thanked])), NOTHING);
    assert_eq!(shaken(ordered(Course::Succeeds, Fate::Unfinished, &[])), ["workflow never woke"]);
}

#[test]
fn an_order_may_be_slow_but_does_not_wait_for_a_check() {
    let resumed_at = |second| {
        let mut ledger = ordered(Course::Succeeds, done(), &[Topic::Thanked]);
        ledger.purchases[0].life = span(10, 23);
        ledger.notes.push(note(Topic::Armed, 0, second));
        ledger
    };
    assert_eq!(broken(&resumed_at(17)), NOTHING);
    assert_eq!(broken(&resumed_at(22)), ["workflow never woke"]);
    assert_eq!(broken(&resumed_at(12)), ["workflow never woke"], "the result came late");
    assert_eq!(broken(&with(resumed_at(22), span(12, 13), Effect::Outage)), NOTHING);
}

#[test]
fn lost_writes_excuse_a_death_but_not_a_wrong_output() {
    let dead = || ordered(Course::Succeeds, Fate::Dead, &[Topic::Refunded]);
    assert_eq!(broken(&dead()), ["wrong end of a workflow"]);
    assert_eq!(shaken(dead()), NOTHING);
    let wrong = ordered(Course::Succeeds, Fate::Done { output: Some(1) }, &[Topic::Thanked]);
    assert_eq!(shaken(wrong), ["wrong end of a workflow"]);
}

#[test]
fn a_child_runs_again_only_after_its_worker_or_a_write_was_lost() {
    let twice = || ordered(Course::Succeeds, done(), &[Topic::Packed, Topic::Thanked]);
    assert_eq!(broken(&twice()), ["done twice in a workflow"]);
    assert_eq!(broken(&with(twice(), span(12, 13), Effect::Outage)), ["done twice in a workflow"]);
    assert_eq!(broken(&with(twice(), span(12, 12), Effect::Killed(0))), NOTHING);
    assert_eq!(shaken(twice()), NOTHING);
}

#[test]
fn just_the_orders_that_fail_are_refunded_and_only_after_their_parcels() {
    let mut refunded = ordered(Course::LosesAParcel, Fate::Dead, &[Topic::Refunded]);
    assert_eq!(broken(&refunded), NOTHING);
    refunded.notes[1] = note(Topic::Packed, 0, 14);
    for ledger in [
        refunded,
        ordered(Course::LosesAParcel, Fate::Dead, &[]),
        ordered(Course::Succeeds, done(), &[Topic::Thanked, Topic::Refunded]),
        ordered(Course::Succeeds, done(), &[]),
    ] {
        assert_eq!(broken(&ledger), ["wrong compensation"]);
    }
}

#[test]
fn a_late_loss_excuses_a_missing_refund_only_if_a_worker_died_as_the_order_ended() {
    let unrefunded =
        || with(ordered(Course::LosesAParcel, Fate::Dead, &[]), span(25, 25), Effect::Rollback);
    assert_eq!(broken(&unrefunded()), ["wrong compensation"]);
    assert_eq!(broken(&with(unrefunded(), span(14, 14), Effect::Killed(0))), NOTHING);
}

#[test]
fn a_replay_gives_each_parcel_one_new_job_and_keeps_its_refund() {
    let mut ledger =
        ordered(Course::Replayed, done(), &[Topic::Refunded, Topic::Thanked, Topic::Packed]);
    assert_eq!(broken(&ledger), ["done twice in a workflow"]);
    ledger.notes[4].run.id += 1;
    assert_eq!(broken(&ledger), NOTHING);
    ledger.notes.remove(2);
    assert_eq!(broken(&ledger), ["wrong compensation"]);
}
