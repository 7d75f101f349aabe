//! The rules of pauses, deadlines, caps, rewinds and erasures. The operator acts on the first group.

use rillwork::Cancellation;

use super::{
    NOTHING, assert_explained, broken,
    jobs::{id, plain, ran, with},
    letter, run, span,
};
use crate::{
    check::Cause,
    clients::eraser::Found,
    kinds::{MAX_BACKLOG, MAX_DEAD, Queue},
    ledger::{
        Answer, Cancel, Capping, DeadCount, Effect, Ending, Enqueue, Erasure, Ledger, Letter,
        Pause, Rewind, Run,
    },
    time::SECOND,
    workload::{Part, Role, Script},
};

fn wipe() -> Effect {
    Effect::Wipe([].into())
}

/// The job runs at second 10, and the group is paused from before its enqueue to second `until`.
fn paused(part: Part, until: u64) -> Ledger {
    let mut ledger = Ledger { span: span(0, 60), ..ran([(part, span(10, 11))]) };
    ledger.operations.pauses.push(Pause { group: 0, jobs: 0..1, span: span(0, until) });
    ledger
}

#[test]
fn a_job_that_comes_in_a_pause_waits_for_its_end() {
    let until = |second| paused(plain(Queue::Paused), second);
    assert_eq!(broken(&until(10)), NOTHING);
    assert_eq!(broken(&until(11)), ["ran though paused"]);
    assert_eq!(broken(&with(until(11), span(5, 5), wipe())), NOTHING);
    assert_eq!(broken(&with(until(11), span(5, 6), Effect::Rollback)), NOTHING);
    assert_eq!(broken(&with(until(11), span(12, 13), Effect::Rollback)), ["ran though paused"]);
    assert_eq!(broken(&with(until(11), span(5, 6), Effect::Outage)), ["ran though paused"]);
}

/// The pause ends at second 5.
fn expiring(after_seconds: u64) -> Ledger {
    let role = Role::Expiring { after_millis: after_seconds * 1000 };
    paused(Part { role, ..plain(Queue::Ranked) }, 5)
}

fn expired(mut ledger: Ledger) -> Ledger {
    ledger.runs.remove(0);
    Ledger { letters: vec![letter(0, "expired")], ..ledger }
}

#[test]
fn a_job_whose_deadline_passes_in_a_pause_becomes_a_dead_letter() {
    assert_eq!(broken(&expired(expiring(1))), NOTHING);
    assert_eq!(broken(&expiring(1)), ["ran though expired"]);
    assert_eq!(broken(&expiring(4)), NOTHING);
    assert_eq!(broken(&with(expiring(1), span(1, 1), Effect::Rollback)), NOTHING);
    assert_eq!(broken(&Ledger { letters: Vec::new(), ..expired(expiring(1)) }), ["lost"]);
}

#[test]
fn a_job_expires_only_with_a_deadline_and_before_an_attempt_has_ended() {
    assert_eq!(broken(&expired(expiring(3600))), ["wrongly expired"]);
    assert_eq!(broken(&expired(paused(plain(Queue::Paused), 5))), ["wrongly expired"]);
    let after_a_run = || Ledger { letters: vec![letter(0, "expired")], ..expiring(4) };
    assert_eq!(broken(&after_a_run()), ["wrongly expired"]);
    assert_eq!(broken(&with(after_a_run(), span(10, 10), Effect::Killed(0))), NOTHING);
}

/// The caps are set before the jobs, which run at second 10.
fn bounded(script: Script, jobs: usize) -> Ledger {
    let mut ledger = ran((0..jobs).map(|_| (Part::new(script, Queue::Bounded), span(10, 11))));
    ledger.operations.cappings.push(Capping { jobs: 0..jobs, call: span(1, 1) });
    ledger
}

#[test]
fn a_backlog_stays_within_its_cap() {
    assert_eq!(broken(&bounded(Script::Plain, MAX_BACKLOG)), NOTHING);
    let over = || bounded(Script::Plain, MAX_BACKLOG + 1);
    assert_eq!(broken(&over()), ["backlog over its cap"]);
    assert_eq!(broken(&with(over(), span(1, 1), Effect::Rollback)), NOTHING);
    assert_eq!(broken(&with(over(), span(1, 2), Effect::Outage)), ["backlog over its cap"]);
}

#[test]
fn a_cap_refuses_jobs_only_while_the_backlog_may_be_full() {
    let refused_at = |second| {
        let mut ledger = bounded(Script::Plain, MAX_BACKLOG);
        let call = span(second, second + 1);
        ledger.enqueues.push(Enqueue { part: plain(Queue::Bounded), call, answer: Answer::Full });
        ledger.operations.cappings.push(Capping { jobs: MAX_BACKLOG..MAX_BACKLOG + 1, call });
        ledger
    };
    assert_eq!(broken(&refused_at(5)), NOTHING);
    assert_eq!(broken(&refused_at(20)), ["refused with room"]);
    assert_eq!(broken(&with(refused_at(20), span(18, 19), Effect::Outage)), NOTHING);
    assert_eq!(broken(&with(refused_at(20), span(14, 15), Effect::Outage)), ["refused with room"]);
}

#[test]
fn a_cap_keeps_all_the_letters_that_it_may_and_counts_the_rest() {
    const DEATHS: usize = 6;
    let counted = |kept, dropped| {
        let mut ledger = bounded(Script::FailsPermanently, DEATHS);
        ledger.runs.iter_mut().for_each(|run| run.end = Some((11 * SECOND, Ending::Failed)));
        for job in 0..u32::try_from(kept).unwrap() {
            ledger.letters.extend([0, 1].map(|group| Letter { job, ..letter(group, "permanent") }));
        }
        Ledger { dead_counts: [DeadCount { kept, dropped }; 2], ..ledger }
    };
    let rest = DEATHS as u64 - MAX_DEAD;
    assert_eq!(broken(&counted(MAX_DEAD, rest)), NOTHING);
    for (kept, dropped) in [
        (MAX_DEAD + 1, rest - 1),
        (MAX_DEAD - 1, rest + 1),
        (MAX_DEAD, rest - 1),
        (MAX_DEAD, rest + 1),
    ] {
        assert_eq!(broken(&counted(kept, dropped)), ["wrong dead count"], "{kept}, {dropped}");
    }
    assert_eq!(broken(&with(counted(0, 0), span(20, 20), wipe())), NOTHING);
}

/// The job runs at second 5, and the group is rewound at second 10. The job runs again at each second in `again`.
fn rewound(again: &[u64]) -> Ledger {
    let mut ledger = ran([(plain(Queue::Rewound), span(5, 6))]);
    let rerun = |&second| Run { id: id(0), ..run(2, 1, second, Ending::Succeeded) };
    ledger.runs.extend(again.iter().map(rerun));
    let (kept_since, call) = (Some(SECOND), span(10, 10));
    ledger.operations.rewinds.push(Rewind {
        group: 0,
        jobs: 0..1,
        kept_since,
        call,
        is_sure: true,
    });
    ledger
}

#[test]
fn a_rewind_explains_one_more_run_after_it_in_its_own_group() {
    assert_explained(&rewound(&[11]), Cause::Rewind);
    assert_eq!(broken(&rewound(&[11, 12])), ["unexplained repeat"]);
    assert_eq!(broken(&rewound(&[8, 11])), ["unexplained repeat"]);
    let mut in_both = rewound(&[11]);
    in_both.runs.push(Run { id: id(0), ..run(3, 1, 11, Ending::Succeeded) });
    assert_eq!(broken(&in_both), ["unexplained repeat"]);
}

#[test]
fn a_rewound_job_runs_again() {
    assert_eq!(broken(&rewound(&[])), ["not rewound"]);
    assert_eq!(broken(&with(rewound(&[]), span(11, 12), Effect::Rollback)), NOTHING);
    assert_eq!(broken(&with(rewound(&[]), span(6, 9), Effect::Frozen(0))), NOTHING);
    assert_eq!(broken(&with(rewound(&[]), span(11, 14), Effect::Outage)), ["not rewound"]);
    let mut in_doubt = rewound(&[]);
    in_doubt.operations.rewinds[0].is_sure = false;
    assert_eq!(broken(&in_doubt), NOTHING);
}

#[test]
fn a_rewind_does_not_bring_back_a_cancelled_job() {
    let cancelled = |again: &[u64]| {
        let cancel = Cancel { job: 0, call: span(7, 7), answer: Some(Cancellation::Cancelled) };
        broken(&Ledger { cancels: vec![cancel], ..rewound(again) })
    };
    assert_eq!(cancelled(&[]), NOTHING);
    assert_eq!(cancelled(&[11]), ["ran though cancelled"]);
}

#[test]
fn a_tag_finds_every_job_and_an_erasure_leaves_no_copy_unless_writes_were_lost() {
    let round = |jobs, copies: &[&str]| {
        let mut ledger = ran([(plain(Queue::Wide), span(1, 2))]);
        let (found, copies) =
            (Found { jobs, of: 8 }, copies.iter().map(|&key| key.into()).collect());
        ledger.operations.erasures.push(Erasure { round: 0, span: span(20, 21), found, copies });
        ledger
    };
    assert_eq!(broken(&round(8, &[])), NOTHING);
    assert_eq!(broken(&round(7, &[])), ["not found by its tag"]);
    assert_eq!(broken(&with(round(8, &["key"]), span(20, 21), Effect::Outage)), ["not erased"]);
    assert_eq!(broken(&with(round(7, &["key"]), span(20, 21), Effect::Rollback)), NOTHING);
}
