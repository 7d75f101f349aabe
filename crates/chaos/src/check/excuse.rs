//! What a fault may be blamed for. An outage, a lost reply or a short freeze excuses nothing.

use super::Case;
use crate::{
    ledger::{Effect, Ending, Ledger, Run},
    time::{Micros, SECOND, Span, micros},
    workload::LEASE,
};

/// The longest that a delivery or an outcome is taken to be under way while nothing hinders it.
const TRANSIT: Micros = 2 * SECOND;
/// A worker's last heartbeat may be a quarter of a lease old when it is frozen.
const SILENCE: Micros = micros(LEASE) * 3 / 4;

/// Why Redis never had, or no longer has, the outcome of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    /// The worker died while it held the job.
    Death,
    /// The worker was frozen for a lease while it held the job.
    Freeze,
    /// One of those two, where the pending lists could not be read and only times show the holding.
    UnseenSilence,
    /// A shutdown cut the run short.
    Shutdown,
    /// A server lost writes: the run's outcome, or the record of an enqueue that was then resent.
    LostWrites,
}

pub(super) struct Excuses<'a>(&'a Ledger);

impl<'a> Excuses<'a> {
    pub(super) fn new(ledger: &'a Ledger) -> Self {
        Self(ledger)
    }

    pub(super) fn cause(&self, case: &Case<'_>, run: &Run) -> Option<Cause> {
        let held = self.held_at_most(run);
        let seen = self.silences(run).find(|&(_, span)| self.is_known_to_hold(run, span));
        if let Some((cause, _)) = seen {
            Some(cause)
        } else if self.was_cut_short(run, held) {
            Some(Cause::Shutdown)
        } else if self.met_rollback(run) || self.enqueue_met_wipe(case) {
            Some(Cause::LostWrites)
        } else {
            self.silences(run)
                .any(|(_, span)| self.may_hold_unseen(held, span))
                .then_some(Cause::UnseenSilence)
        }
    }

    /// Whether the run began after a freeze through which its worker had held the job.
    pub(super) fn is_stale(&self, run: &Run) -> bool {
        self.silences(run).any(|(cause, span)| {
            cause == Cause::Freeze
                && run.start > span.from
                && (self.is_known_to_hold(run, span)
                    || self.may_hold_unseen(self.held_at_most(run), span))
        })
    }

    /// Whether a server had the job for this group at the moment when it lost everything.
    pub(super) fn was_wiped(&self, case: &Case<'_>) -> bool {
        self.0.incidents.iter().any(|incident| {
            matches!(&incident.effect, Effect::Wipe(held) if held.contains(&(case.job, case.group)))
        })
    }

    pub(super) fn enqueue_met_wipe(&self, case: &Case<'_>) -> bool {
        self.spans(|effect| matches!(effect, Effect::Wipe(_)))
            .any(|span| span.overlaps(case.enqueue.call))
    }

    pub(super) fn met_rollback(&self, run: &Run) -> bool {
        let held = self.held_at_most(run);
        self.spans(|effect| matches!(effect, Effect::Rollback)).any(|span| span.overlaps(held))
    }

    /// The times for which the run's worker was silent long enough to lose its jobs.
    fn silences(&self, run: &Run) -> impl Iterator<Item = (Cause, Span)> {
        let own = run.worker;
        self.0.incidents.iter().filter_map(move |incident| {
            let span = incident.span;
            match incident.effect {
                Effect::Killed(worker) | Effect::Aborted(worker) if worker == own => {
                    Some((Cause::Death, span.extended(Micros::MAX)))
                }
                Effect::Frozen(worker) if worker == own && span.length() >= SILENCE => {
                    Some((Cause::Freeze, span))
                }
                // A shutdown ends by its deadline, even if Redis has not had the outcomes.
                Effect::ShutDown(worker) if worker == own && self.meets_outage(span) => {
                    Some((Cause::Death, Span { from: span.to, to: Micros::MAX }))
                }
                _ => None,
            }
        })
    }

    fn is_known_to_hold(&self, run: &Run, silence: Span) -> bool {
        let was_running =
            run.start <= silence.from && run.end.is_none_or(|(end, _)| end >= silence.from);
        let seen = self.0.testimony.holdings.get(&(run.worker, run.job, run.attempt));
        // A signal takes effect a moment after its time is noted, so a run may still begin.
        let never_ended = run.end.is_none() && silence.to == Micros::MAX;
        was_running || never_ended || seen.is_some_and(|seen| seen.overlaps(silence))
    }

    fn may_hold_unseen(&self, held: Span, silence: Span) -> bool {
        let first_lease = Span { from: silence.from, to: silence.from + micros(LEASE) };
        held.overlaps(silence)
            && self.0.testimony.blind.iter().any(|blind| blind.overlaps(first_lease))
    }

    /// In a shutdown an error costs no attempt. A success is never undone by one.
    fn was_cut_short(&self, run: &Run, held: Span) -> bool {
        let mut shutdowns =
            self.spans(|effect| matches!(effect, Effect::ShutDown(w) if *w == run.worker));
        run.ending() != Some(Ending::Succeeded) && shutdowns.any(|span| span.overlaps(held))
    }

    /// From the earliest that the job can have been delivered to the latest that Redis can have had
    /// the outcome.
    fn held_at_most(&self, run: &Run) -> Span {
        let end = run.end.map_or(Micros::MAX, |(end, _)| end);
        let mut held = Span { from: run.start.saturating_sub(TRANSIT), to: end }.extended(TRANSIT);
        let hinders = |effect: &Effect| match *effect {
            Effect::Frozen(worker) => worker == run.worker,
            _ => matches!(effect, Effect::Outage),
        };
        // Incidents are in the order of their start, so one hindrance can lead into the next.
        for span in self.spans(hinders) {
            if span.overlaps(held) {
                held.to = held.to.max(span.to + TRANSIT);
            }
        }
        let mut freezes =
            self.spans(|effect| matches!(effect, Effect::Frozen(w) if *w == run.worker));
        if let Some(freeze) = freezes.find(|span| span.from < held.from && span.overlaps(held)) {
            held.from = freeze.from;
        }
        held
    }

    fn meets_outage(&self, span: Span) -> bool {
        self.spans(|effect| matches!(effect, Effect::Outage)).any(|outage| outage.overlaps(span))
    }

    fn spans(&self, wanted: impl Fn(&Effect) -> bool) -> impl Iterator<Item = Span> {
        let incidents = self.0.incidents.iter();
        incidents.filter(move |incident| wanted(&incident.effect)).map(|incident| incident.span)
    }
}
