//! Builds the ledger of a few jobs that were enqueued in one call, from second 1 to second 2.

use super::{run, span};
use crate::{
    kinds::Queue,
    ledger::{Answer, Effect, Ending, Enqueue, Incident, Ledger, Note, Run, Topic},
    time::Span,
    workload::{Part, Role, Script, fingerprint},
};

pub(super) fn id(job: u32) -> u64 {
    fingerprint(job)
}

pub(super) fn plain(queue: Queue) -> Part {
    Part::new(Script::Plain, queue)
}

pub(super) fn cast(role: Role) -> Part {
    Part { role, ..plain(Queue::Tracked) }
}

/// Each job succeeds in both groups in the time given. Job 0's runs are the first two, and so on.
pub(super) fn ran(jobs: impl IntoIterator<Item = (Part, Span)>) -> Ledger {
    let mut ledger = Ledger::default();
    for (job, (part, time)) in (0..).zip(jobs) {
        let answer = Answer::Stored { id: id(job) };
        ledger.enqueues.push(Enqueue { part, call: span(1, 2), answer });
        ledger.runs.extend([0, 1].map(|group| Run {
            job,
            id: id(job),
            start: time.from,
            end: Some((time.to, Ending::Succeeded)),
            ..run(2 * job + group, 1, 0, Ending::Succeeded)
        }));
    }
    ledger
}

pub(super) fn with(mut ledger: Ledger, span: Span, effect: Effect) -> Ledger {
    ledger.incidents.push(Incident { span, effect });
    ledger
}

pub(super) fn note(ledger: &mut Ledger, run: usize, topic: Topic, value: u64) {
    let run = ledger.runs[run];
    ledger.notes.push(Note { run, at: run.start + 1, topic, value });
}
