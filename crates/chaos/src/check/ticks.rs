//! The rules of the schedule, which every worker declares.

use super::{Breach, Story};
use crate::{
    kinds::TICK_INTERVAL,
    ledger::{Note, Topic},
    time::{Micros, SECOND, Span, micros},
};

/// Ticks that are missed become one job, and a wipe takes those that are under way.
const LONGEST_CALM_GAP: Micros = 3 * SECOND;

/// One note for each of the schedule's jobs, in the order of their ticks.
fn ticks<'a>(story: &Story<'a>) -> Vec<&'a Note> {
    let mut ticks: Vec<_> =
        story.ledger.notes.iter().filter(|note| note.topic == Topic::Tick).collect();
    ticks.sort_by_key(|note| (note.value, note.run.id, note.at));
    ticks.dedup_by_key(|note| note.run.id);
    ticks
}

fn into_the_run(story: &Story<'_>, time: Micros) -> Micros {
    time.saturating_sub(story.ledger.span.from) / 1000
}

/// Each firing makes a job with an id of its own.
pub(super) fn fired_twice(story: &Story<'_>) -> Vec<Breach> {
    let breach = |pair: &[&Note]| {
        let is_close = pair[1].value - pair[0].value < micros(TICK_INTERVAL);
        let was_undone = |note: &&Note| {
            story.excuses.call_met_loss(Span { from: note.value, to: note.at.max(note.value) })
        };
        let at = into_the_run(story, pair[0].value);
        (is_close && !pair.iter().any(was_undone))
            .then(|| (Vec::new(), format!("the tick at {at} ms has two jobs")))
    };
    ticks(story).windows(2).filter_map(breach).collect()
}

pub(super) fn stalled(story: &Story<'_>) -> Vec<Breach> {
    let Some(&(_, last_fault)) = story.ledger.faults.last() else { return Vec::new() };
    let mut times = vec![story.ledger.span.from, last_fault.to];
    times.extend(ticks(story).iter().map(|note| note.value));
    times.sort_unstable();
    let breach = |pair: &[Micros]| {
        let calm = story.excuses.calm_in(Span { from: pair[0], to: pair[1] });
        let [from, to] = [pair[0], pair[1]].map(|time| into_the_run(story, time));
        (calm > LONGEST_CALM_GAP).then(|| (Vec::new(), format!("no tick from {from} to {to} ms")))
    };
    times.windows(2).filter_map(breach).collect()
}
