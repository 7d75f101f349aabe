//! The rules of tags: a search finds every job, and an erasure leaves nothing.

use super::{Breach, Story, TRANSIT};
use crate::{ledger::Erasure, time::Span};

/// The eraser's rounds that met no loss, which are the only ones judged.
pub(super) fn sound<'a>(story: &'a Story<'_>) -> impl Iterator<Item = &'a Erasure> {
    story.ledger.operations.erasures.iter().filter(|erasure| {
        let from = erasure.span.from.saturating_sub(TRANSIT);
        !story.excuses.call_met_loss(Span { from, ..erasure.span })
    })
}

pub(super) fn not_found(story: &Story<'_>) -> Vec<Breach> {
    let short = sound(story).filter(|erasure| erasure.found.jobs != erasure.found.of);
    let breach = |Erasure { round, found, .. }: &Erasure| {
        (Vec::new(), format!("the tag of round {round} gave {} of {} jobs", found.jobs, found.of))
    };
    short.map(breach).collect()
}

pub(super) fn not_erased(story: &Story<'_>) -> Vec<Breach> {
    let breach = |Erasure { round, copies, .. }: &Erasure| {
        Some((Vec::new(), format!("round {round} is still in {}", copies.first()?)))
    };
    sound(story).filter_map(breach).collect()
}
