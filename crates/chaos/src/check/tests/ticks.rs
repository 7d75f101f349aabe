//! Each test starts from a ledger of ticks alone, whose faults go on until second 6.

use super::{NOTHING, broken, jobs::with, run, span};
use crate::{
    ledger::{Effect, Ending, Ledger, Note, Run, Topic},
    workload::TICK_JOB,
};

const SCHEDULES: [Topic; 2] = [Topic::Tick, Topic::CronTick];

/// `schedule` has a job at each of `seconds`, and the other schedule has one every second.
fn ticked(schedule: Topic, seconds: &[u64]) -> Ledger {
    let ticks = SCHEDULES.into_iter().flat_map(|topic| {
        let seconds = if topic == schedule { seconds } else { &[1, 2, 3, 4, 5] };
        seconds.iter().map(move |&second| (topic, second))
    });
    let tick = |(id, (topic, second))| {
        let run = Run { job: TICK_JOB, id, ..run(0, 1, second, Ending::Succeeded) };
        Note { run, at: run.start, topic, value: run.start }
    };
    let notes = (0..).zip(ticks).map(tick).collect();
    Ledger { notes, faults: vec![("worker killed", span(6, 6))], ..Ledger::default() }
}

#[test]
fn a_tick_fires_once() {
    for schedule in SCHEDULES {
        assert_eq!(broken(&ticked(schedule, &[1, 3, 5])), NOTHING);
        let twice = || ticked(schedule, &[1, 3, 3, 5]);
        assert_eq!(broken(&twice()), ["tick fired twice"]);
        assert_eq!(broken(&with(twice(), span(3, 4), Effect::Rollback)), NOTHING);
        assert_eq!(broken(&with(twice(), span(3, 4), Effect::Outage)), ["tick fired twice"]);
    }
}

#[test]
fn ticks_stop_only_while_a_server_is_out() {
    for schedule in SCHEDULES {
        let once = || ticked(schedule, &[1]);
        assert_eq!(broken(&once()), ["schedule stalled"]);
        assert_eq!(broken(&with(once(), span(2, 4), Effect::Outage)), NOTHING);
        let blind = |time| {
            let mut ledger = once();
            ledger.testimony.blind.push(time);
            broken(&ledger)
        };
        assert_eq!(blind(span(2, 4)), NOTHING);
        assert_eq!(blind(span(6, 8)), ["schedule stalled"]);
    }
}

#[test]
fn a_cron_tick_is_on_a_whole_second_and_no_job_runs_before_its_tick() {
    let with_last = |change: fn(&mut Note)| {
        let mut ledger = ticked(Topic::CronTick, &[1, 3, 5]);
        change(ledger.notes.last_mut().unwrap());
        broken(&ledger)
    };
    assert_eq!(with_last(|note| note.at += 1000), NOTHING);
    assert_eq!(with_last(|note| note.at -= 1000), ["tick off its time"]);
    assert_eq!(with_last(|note| note.value -= 1000), ["tick off its time"]);
}
