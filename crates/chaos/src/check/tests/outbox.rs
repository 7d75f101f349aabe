//! Jobs from SQL transactions, whose rows were in the outbox from second 1 to second 20.

use super::{
    Cause, NOTHING, assert_explained, broken,
    jobs::{plain, ran, with},
    span,
};
use crate::{
    kinds::Queue,
    ledger::{Answer, Effect, Ending, Ledger, Run},
    time::SECOND,
    workload::{Part, Role},
};

/// Jobs with one key, which run in both groups in these seconds.
fn relayed(seconds: &[u64]) -> Ledger {
    let role = Role::Transacted { transaction: 0, commits: true };
    let part = Part { role, key: Some(0), ..plain(Queue::Keyed) };
    let mut ledger = ran(seconds.iter().map(|&at| (part, span(at, at))));
    ledger.enqueues.iter_mut().for_each(|enqueue| enqueue.call = span(1, 20));
    ledger.sql.effects = ledger.runs.iter().map(|run| (run.job, run.group)).collect();
    ledger
}

/// Job 0 runs once more at second 25, in the first `groups` groups.
fn again(mut ledger: Ledger, groups: usize) -> Ledger {
    let start = 25 * SECOND;
    for group in 0..groups {
        let end = Some((start, Ending::Succeeded));
        ledger.runs.push(Run { start, end, ..ledger.runs[group] });
    }
    ledger
}

fn wiped_at(ledger: Ledger, second: u64) -> Ledger {
    with(ledger, span(second, second), Effect::Wipe([].into()))
}

#[test]
fn a_committed_job_must_run_whatever_befell_redis_while_it_was_a_row() {
    let mut ledger = relayed(&[5]);
    assert_eq!(broken(&ledger), NOTHING);
    (ledger.runs, ledger.sql.effects) = Default::default();
    assert_eq!(broken(&with(wiped_at(ledger, 10), span(1, 20), Effect::Rollback)), ["lost"]);
}

#[test]
fn a_wipe_explains_a_second_copy_only_of_a_row_that_was_sent_and_not_deleted() {
    assert_eq!(broken(&again(relayed(&[5]), 2)), ["stored twice"]);
    assert_explained(&wiped_at(again(relayed(&[5]), 1), 10), Cause::LostWrites);
    assert_eq!(broken(&wiped_at(again(relayed(&[15]), 2), 10)), ["stored twice"]);
    assert_eq!(broken(&wiped_at(again(relayed(&[5]), 2), 21)), ["stored twice"]);
}

#[test]
fn rows_keep_their_order_unless_a_wipe_has_them_sent_again() {
    assert_eq!(broken(&relayed(&[5, 6])), NOTHING);
    assert_eq!(broken(&relayed(&[6, 5])), ["out of order"]);
    assert_eq!(broken(&wiped_at(relayed(&[16, 15]), 10)), ["out of order"]);
    assert_eq!(broken(&wiped_at(again(relayed(&[5, 6]), 2), 10)), NOTHING);
}

#[test]
fn a_job_that_was_rolled_back_must_not_run() {
    let mut ledger = wiped_at(relayed(&[5]), 5);
    ledger.enqueues[0].answer = Answer::RolledBack;
    assert_eq!(broken(&ledger), ["ran though rolled back"]);
    (ledger.runs, ledger.sql.effects) = Default::default();
    assert_eq!(broken(&ledger), NOTHING);
}

#[test]
fn no_row_may_be_left() {
    let mut ledger = relayed(&[5]);
    ledger.sql.rows_left.push("a row for keyed is not sent".into());
    assert_eq!(broken(&ledger), ["left in the outbox"]);
}

#[test]
fn an_effect_is_applied_once_in_each_group_however_often_the_job_runs() {
    let with_effects = |groups: &[usize]| {
        let mut ledger = wiped_at(again(relayed(&[5]), 2), 10);
        ledger.sql.effects = groups.iter().map(|&group| (0, group)).collect();
        broken(&ledger)
    };
    assert_eq!(with_effects(&[0, 1]), NOTHING);
    assert_eq!(with_effects(&[0]), ["effect not once"]);
    assert_eq!(with_effects(&[0, 1, 1]), ["effect not once"]);
}

#[test]
fn a_run_that_was_cut_short_may_or_may_not_have_its_effect() {
    let mut ledger = with(relayed(&[5]), span(30, 30), Effect::Wipe([(0, 1)].into()));
    ledger.runs[1].end = None;
    assert_eq!(broken(&ledger), NOTHING);
    ledger.sql.effects.pop();
    assert_eq!(broken(&ledger), NOTHING);
}
