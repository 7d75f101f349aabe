//! The rules of the two schedules, which every worker declares.

use super::{Breach, Story};
use crate::{
    kinds::TICK_INTERVAL,
    ledger::{Note, Topic},
    time::{Micros, SECOND, Span, micros},
};

/// How much calm time may pass with no tick, on top of the schedule's interval. Gaps do occur: missed ticks become one
/// job, and a wipe destroys the jobs that are under way.
const LONGEST_CALM_GAP: Micros = 3 * SECOND;

/// What each schedule's jobs note, and the time between its ticks.
const SCHEDULES: [(Topic, Micros); 2] =
    [(Topic::Tick, micros(TICK_INTERVAL)), (Topic::CronTick, SECOND)];

/// One note for each of a schedule's jobs, in the order of their ticks.
pub(super) fn ticks<'a>(story: &Story<'a>, topic: Topic) -> Vec<&'a Note> {
    let mut ticks: Vec<_> = story.ledger.notes.iter().filter(|note| note.topic == topic).collect();
    ticks.sort_by_key(|note| (note.value, note.run.id, note.at));
    ticks.dedup_by_key(|note| note.run.id);
    ticks
}

fn into_the_run(story: &Story<'_>, time: Micros) -> Micros {
    time.saturating_sub(story.ledger.span.from) / 1000
}

/// Finds two jobs of a schedule that are less than its interval apart. Each firing makes a job with an id of its own,
/// so a repeated run does not count.
pub(super) fn fired_twice(story: &Story<'_>) -> Vec<Breach> {
    let breach = |pair: &[&Note], interval| {
        let is_close = pair[1].value - pair[0].value < interval;
        let was_undone = |note: &&Note| {
            story.excuses.call_met_loss(Span { from: note.value, to: note.at.max(note.value) })
        };
        let at = into_the_run(story, pair[0].value);
        (is_close && !pair.iter().any(was_undone))
            .then(|| (Vec::new(), format!("the tick at {at} ms has two jobs")))
    };
    let breaches = |(topic, interval)| -> Vec<_> {
        ticks(story, topic).windows(2).filter_map(|pair| breach(pair, interval)).collect()
    };
    SCHEDULES.into_iter().flat_map(breaches).collect()
}

/// A cron tick falls on a whole second, and no job runs before its tick.
pub(super) fn off_its_time(story: &Story<'_>) -> Vec<Breach> {
    let breach = |note: &Note| {
        let is_off = note.topic == Topic::CronTick && !note.value.is_multiple_of(SECOND);
        let [tick, ran] = [note.value, note.at].map(|time| into_the_run(story, time));
        (is_off || note.at < note.value)
            .then(|| (Vec::new(), format!("a {:?} of {tick} ms ran at {ran} ms", note.topic)))
    };
    SCHEDULES.into_iter().flat_map(|(topic, _)| ticks(story, topic)).filter_map(breach).collect()
}

pub(super) fn stalled(story: &Story<'_>) -> Vec<Breach> {
    SCHEDULES.into_iter().flat_map(|(topic, interval)| gaps(story, topic, interval)).collect()
}

fn gaps(story: &Story<'_>, topic: Topic, interval: Micros) -> Vec<Breach> {
    let Some(&(_, last_fault)) = story.ledger.faults.last() else { return Vec::new() };
    let mut times = vec![story.ledger.span.from, last_fault.to];
    times.extend(ticks(story, topic).iter().map(|note| note.value));
    times.sort_unstable();
    let breach = |pair: &[Micros]| {
        let calm = story.excuses.calm_in(Span { from: pair[0], to: pair[1] });
        let [from, to] = [pair[0], pair[1]].map(|time| into_the_run(story, time));
        (calm > interval + LONGEST_CALM_GAP)
            .then(|| (Vec::new(), format!("no {topic:?} from {from} to {to} ms")))
    };
    times.windows(2).filter_map(breach).collect()
}
