//! The rules of workflows. A loss of writes in an order's life lets it fail or repeat work, but never wait for good.

use std::collections::HashMap;

use super::{Breach, Story, TRANSIT};
use crate::{
    ledger::{Fate, Note, Topic},
    orders::{AFTERMATH, Course, ORDER_JOB, PARCELS, Purchase, checksum, labels_of, payment_for},
    time::{Micros, SECOND, Span},
};

/// When the library first checks on a waiting workflow's children. That check makes up for a lost wake-up, so a longer
/// wait suggests that one was lost.
const FIRST_CHECK: Micros = 10 * SECOND;

/// An order, with the notes that its jobs wrote, earliest first.
pub(super) struct Life<'a> {
    pub(super) purchase: &'a Purchase,
    notes: Vec<&'a Note>,
    pub(super) is_shaken: bool,
}

impl<'a> Life<'a> {
    pub(super) fn noted(&self, topic: Topic) -> impl Iterator<Item = &'a Note> {
        self.notes.iter().copied().filter(move |note| note.topic == topic)
    }

    /// The longest time in which the order's own handler did not start. Each of its runs notes `Armed`.
    fn longest_wait(&self) -> Micros {
        let Span { from, to } = self.purchase.life;
        let starts = || self.noted(Topic::Armed).map(|note| note.at);
        let waits = [from].into_iter().chain(starts()).zip(starts().chain([to]));
        waits.map(|(from, to)| to.saturating_sub(from)).max().unwrap_or_default()
    }

    fn is_aborted(&self) -> bool {
        matches!(self.purchase.fate, Fate::Dead | Fate::Cancelled)
    }
}

pub(super) fn lives<'a>(story: &Story<'a>) -> Vec<Life<'a>> {
    let mut by_order = HashMap::<_, Vec<_>>::new();
    for note in story.ledger.notes.iter().filter(|note| note.run.job == ORDER_JOB) {
        let order = if note.topic == Topic::Packed { note.value / PARCELS } else { note.value };
        by_order.entry(order).or_default().push(note);
    }
    let life = |purchase: &'a Purchase| {
        let mut notes = by_order.remove(&purchase.number).unwrap_or_default();
        notes.sort_by_key(|note| note.at);
        let from = purchase.life.from.saturating_sub(TRANSIT);
        let end = notes.last().map_or(0, |note| note.at).max(purchase.life.to);
        // If a worker dies near the order's end, the order's children, and so its refund, may have to wait for the
        // library's next check.
        let around_end = Span { from: end.saturating_sub(TRANSIT), to: end + TRANSIT };
        let to =
            end + AFTERMATH + if story.excuses.has_death(around_end) { FIRST_CHECK } else { 0 };
        let is_shaken = story.excuses.has_loss(Span { from, to })
            || notes.iter().any(|note| note.run.end.is_some() && story.excuses.met_loss(&note.run));
        Life { purchase, notes, is_shaken }
    };
    story.ledger.purchases.iter().map(life).collect()
}

fn each(story: &Story<'_>, rule: impl Fn(&Life<'_>) -> Option<String>) -> Vec<Breach> {
    let breach = |life: &Life<'_>| {
        let (Life { purchase, notes, .. }, start) = (life, story.ledger.span.from);
        let millis = |time: Micros| time.saturating_sub(start) / 1000;
        let Purchase { number, course, life: Span { from, to }, .. } = **purchase;
        let describe = |it: &&Note| {
            format!("{:?} {} on w{} at {}", it.topic, it.value, it.run.worker, millis(it.at))
        };
        let notes: Vec<_> = notes.iter().map(describe).collect();
        let (what, from, to) = (rule(life)?, millis(from), millis(to));
        Some((
            Vec::new(),
            format!("order {number} ({course:?}, from {from} to {to} ms) {what}: {notes:?}"),
        ))
    };
    lives(story).iter().filter_map(breach).collect()
}

pub(super) fn never_woke(story: &Story<'_>) -> Vec<Breach> {
    each(story, |life| {
        let Purchase { fate, life: time, .. } = *life.purchase;
        let around = Span { from: time.from.saturating_sub(AFTERMATH), ..time };
        let was_calm = story.ledger.incidents.iter().all(|it| !it.span.overlaps(around));
        match fate {
            Fate::Unfinished => Some("never ended".into()),
            _ => (was_calm && life.longest_wait() > FIRST_CHECK)
                .then(|| "was woken only by a check".into()),
        }
    })
}

pub(super) fn wrong_end(story: &Story<'_>) -> Vec<Breach> {
    each(story, |life| {
        let Purchase { number, course, fate, cancelled_at, .. } = *life.purchase;
        let output = Some(payment_for(number) + checksum(labels_of(number)));
        let is_right = match (fate, course) {
            (
                Fate::Done { output: given },
                Course::Succeeds | Course::Replayed | Course::Cancelled { .. },
            ) => given == output && (cancelled_at.is_none() || life.is_shaken),
            (Fate::Unfinished, _)
            | (Fate::Dead, Course::Unpaid | Course::LosesAParcel)
            | (Fate::Cancelled, Course::Cancelled { .. }) => true,
            (Fate::Dead | Fate::Unknown, _) => life.is_shaken,
            _ => false,
        };
        (!is_right).then(|| format!("ended as {fate:?}"))
    })
}

pub(super) fn done_twice(story: &Story<'_>) -> Vec<Breach> {
    each(story, |life| {
        let once = life.notes.iter().filter(|note| note.topic != Topic::Armed && !life.is_shaken);
        let once: Vec<_> =
            once.filter(|note| !story.excuses.may_have_been_undone(&note.run)).collect();
        let (_, twice) = once.iter().enumerate().find(|(position, note)| {
            let earlier = once[..*position]
                .iter()
                .filter(|it| (it.topic, it.value) == (note.topic, note.value));
            // A replay starts the shipment anew, so each parcel has a second job.
            let spare = usize::from(life.purchase.was_replayed && note.topic == Topic::Packed);
            earlier.clone().count() > spare || earlier.clone().any(|it| it.run.id == note.run.id)
        })?;
        Some(format!("had {:?} {} twice", twice.topic, twice.value))
    })
}

pub(super) fn wrong_compensation(story: &Story<'_>) -> Vec<Breach> {
    each(story, |life| {
        let has = |topic| life.noted(topic).next().is_some();
        let was_replayed = life.purchase.was_replayed;
        let is_sound = |note: &&Note| !story.excuses.may_have_been_undone(&note.run);
        let mut ends = life.noted(Topic::Packed).filter(is_sound).filter_map(|it| it.run.end);
        let what = match life.noted(Topic::Refunded).next() {
            _ if life.is_shaken || life.purchase.fate == Fate::Unfinished => return None,
            None if (life.is_aborted() || was_replayed) && has(Topic::Armed) => {
                "was never refunded"
            }
            _ if !life.is_aborted() && !has(Topic::Thanked) => "never got its receipt",
            Some(_) if was_replayed => return None,
            Some(_) if !life.is_aborted() => "was refunded, though it succeeded",
            Some(refund) if ends.any(|(end, _)| end > refund.at) => {
                "was refunded while a parcel ran"
            }
            _ => return None,
        };
        Some(what.into())
    })
}
