//! Decides which breaches a fault excuses. An outage, a lost reply or a short freeze excuses nothing by itself.
//!
//! A worker's *silence* is a time in which it could lose its jobs to other workers: a long freeze, or all the time
//! after its death.

use std::collections::HashSet;

use super::{Case, Cases, links};
use crate::{
    ledger::{Answer, Effect, Ending, Ledger, Run},
    time::{Micros, SECOND, Span, micros},
    workload::{LEASE, Role},
};

/// The longest that a delivery or an outcome is taken to be under way while nothing hinders it.
pub(crate) const TRANSIT: Micros = 2 * SECOND;
/// The shortest freeze that can cost a worker its lease: its last heartbeat may already be a quarter of a lease old.
const SILENCE: Micros = micros(LEASE) * 3 / 4;

/// Why Redis never had, or no longer has, the outcome of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    /// The worker died while it held the job.
    Death,
    /// The worker was frozen for long enough to lose its lease while it held the job.
    Freeze,
    /// `Death` or `Freeze`, where the pending lists could not be read and only timing suggests who held the job.
    UnseenSilence,
    /// A shutdown cut the run short.
    Shutdown,
    /// A server lost writes: the run's outcome, or the record of an enqueue that was then resent.
    LostWrites,
    /// The group was rewound.
    Rewind,
}

pub(super) struct Excuses<'a> {
    pub(super) ledger: &'a Ledger,
    shaken: HashSet<u32>,
}

impl<'a> Excuses<'a> {
    pub(super) fn new(ledger: &'a Ledger, jobs: &[Cases<'_>]) -> Self {
        let excuses = Self { ledger, shaken: HashSet::new() };
        let is_shaken = |case: &&Case<'_>| {
            let mut origins = links::origins(case, jobs);
            match case.enqueue.part.role {
                // A wipe lists the follow-ups that it destroys, wherever they are, but not the jobs' reports to their
                // batches. So a wipe near the end of a batch's job is enough to shake the callback.
                Role::Child { .. } => origins.any(|parent| {
                    excuses.was_wiped(parent)
                        || excuses.has_wipe(parent.enqueue.call)
                        || excuses.relays(parent).any(|time| excuses.has_rollback(time))
                        || excuses.may_have_come_from_a_deposed_primary(parent)
                        || (excuses.was_wiped(case) && !case.runs.is_empty())
                }),
                Role::Callback { .. } => {
                    excuses.call_met_loss(case.enqueue.call)
                        || origins.any(|job| {
                            excuses.was_wiped(job)
                                || excuses.relays(job).any(|time| excuses.has_loss(time))
                        })
                }
                _ => false,
            }
        };
        let shaken = jobs.iter().map(|cases| &cases[0]).filter(is_shaken).map(|case| case.job);
        Self { ledger, shaken: shaken.collect() }
    }

    /// Whether the job is a follow-up or a callback, and a server lost writes that were to enqueue or release it.
    pub(super) fn is_shaken(&self, case: &Case<'_>) -> bool {
        self.shaken.contains(&case.job)
    }

    /// The time in which the run surely had its lease, and so counted against limits. `None` if the run is stale or met
    /// a loss.
    pub(super) fn leased(&self, run: &Run) -> Option<Span> {
        let lapses = self.silences(run).filter(|(_, span)| span.to >= run.start).map(|silence| {
            let (cause, span) = silence;
            if cause == Cause::Freeze { span.from + SILENCE } else { span.from }
        });
        let to = lapses.chain(run.end.map(|(end, _)| end)).min().unwrap_or(Micros::MAX);
        (!self.is_stale(run) && !self.met_loss(run)).then_some(Span { from: run.start, to })
    }

    /// Whether a failover or a wipe may have undone the run's delivery, its writes or its outcome.
    pub(super) fn met_loss(&self, run: &Run) -> bool {
        self.has_loss(self.held_at_most(run))
    }

    /// Whether a failover or a wipe may have undone a call that waited for no replica.
    pub(super) fn call_met_loss(&self, call: Span) -> bool {
        self.has_loss(call.extended(TRANSIT))
    }

    /// Whether a loss came during a series of enqueues, or within `TRANSIT` before or after it.
    pub(super) fn series_met_loss(&self, first: &Case<'_>, last: &Case<'_>) -> bool {
        let from = first.enqueue.call.from.saturating_sub(TRANSIT);
        self.call_met_loss(Span { from, to: last.enqueue.call.to })
    }

    /// How much of this time was *calm*: not in an outage, a wipe or a blind time of the witness, nor within `TRANSIT`
    /// after one. Blind times count since they may mean that the machine was too busy to answer.
    pub(super) fn calm_in(&self, time: Span) -> Micros {
        let (mut calm, mut from) = (0, time.from);
        let faults = self.spans(|effect| matches!(effect, Effect::Outage | Effect::Wipe(_)));
        let mut troubles: Vec<_> = faults.collect();
        troubles.extend(&self.ledger.testimony.blind);
        troubles.sort_by_key(|span| span.from);
        for span in troubles {
            calm += Span { from, to: span.from.min(time.to) }.length();
            from = from.max(span.to + TRANSIT);
        }
        calm + Span { from, ..time }.length()
    }

    /// Whether the witness was blind for all of this time, so that a worker's writes may have been held up as long.
    pub(super) fn was_swamped(&self, time: Span) -> bool {
        self.ledger.testimony.blind.iter().any(|it| it.from <= time.from && time.to <= it.to)
    }

    /// The times in which the job's follow-up, or its report to its batch, may have been on its way to another queue.
    fn relays(&self, case: &Case<'_>) -> impl Iterator<Item = Span> {
        case.last_runs().map(|(run, end)| Span { from: end, ..self.held_at_most(run) })
    }

    /// Whether the job was only maybe stored, and ran near a rollback. A job that only a deposed primary stored can
    /// run, and then no server takes its outcome.
    fn may_have_come_from_a_deposed_primary(&self, case: &Case<'_>) -> bool {
        case.enqueue.answer == Answer::MaybeStored
            && case.runs.iter().any(|run| self.met_rollback(run))
    }

    pub(super) fn has_loss(&self, time: Span) -> bool {
        self.ledger.incidents.iter().any(|incident| incident.is_loss_in(time))
    }

    fn has_rollback(&self, time: Span) -> bool {
        self.spans(|effect| matches!(effect, Effect::Rollback)).any(|span| span.overlaps(time))
    }

    pub(super) fn has_death(&self, time: Span) -> bool {
        self.spans(|effect| matches!(effect, Effect::Killed(_) | Effect::Aborted(_)))
            .any(|span| span.overlaps(time))
    }

    pub(super) fn has_wipe(&self, time: Span) -> bool {
        self.spans(|effect| matches!(effect, Effect::Wipe(_))).any(|span| span.overlaps(time))
    }

    /// The fault, if any, that explains why this run had to be repeated.
    pub(super) fn cause(&self, case: &Case<'_>, run: &Run) -> Option<Cause> {
        let held = self.held_at_most(run);
        let seen = self.silences(run).find(|&(_, span)| self.is_known_to_hold(run, span));
        if let Some((cause, _)) = seen {
            Some(cause)
        } else if self.was_cut_short(run, held) {
            Some(Cause::Shutdown)
        } else if self.met_rollback(run) || self.may_be_stored_twice(case) {
            Some(Cause::LostWrites)
        } else {
            self.silences(run)
                .any(|(_, span)| self.may_hold_unseen(held, span))
                .then_some(Cause::UnseenSilence)
        }
    }

    /// Whether the run's worker went silent or shut down at about that time. This stands in for `cause` for the jobs of
    /// orders, whose pending lists the witness does not watch.
    pub(super) fn may_have_been_undone(&self, run: &Run) -> bool {
        let held = self.held_at_most(run);
        self.silences(run).any(|(_, span)| span.overlaps(held)) || self.was_cut_short(run, held)
    }

    /// Whether the run is *stale*: its worker took the job, was frozen for long enough to lose it, and began the run
    /// all the same once it was thawed.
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
        self.wiped_at(case).is_some()
    }

    pub(super) fn wiped_at(&self, case: &Case<'_>) -> Option<Micros> {
        let took_it = |effect: &Effect| matches!(effect, Effect::Wipe(held) if held.contains(&(case.job, case.group)));
        self.spans(took_it).map(|span| span.to).max()
    }

    /// Whether an outage or a freeze of the run's worker may have held up its requests in this time.
    pub(super) fn was_hindered(&self, run: &Run, time: Span) -> bool {
        self.hindrances(run).any(|span| span.overlaps(time))
    }

    /// The times in which the run's worker may not have reached Redis: outages, and its own freezes.
    fn hindrances(&self, run: &Run) -> impl Iterator<Item = Span> {
        self.spans(|effect| match *effect {
            Effect::Frozen(worker) => worker == run.worker,
            _ => matches!(effect, Effect::Outage),
        })
    }

    pub(super) fn may_be_stored_twice(&self, case: &Case<'_>) -> bool {
        if case.is_transacted() {
            return self.may_be_relayed_again(case);
        }
        self.has_wipe(case.enqueue.call) || self.is_shaken(case)
    }

    /// Whether a relay may have sent the job twice. That takes a wipe between the send and the row's delete, which
    /// destroys the shard's note of what it has had from the relay. A row can wait for long, so the send is dated by a
    /// run of the job, not by its staging.
    pub(super) fn may_be_relayed_again(&self, case: &Case<'_>) -> bool {
        let Span { from, to } = case.enqueue.call;
        let since_sent = |run: &&Run| Span { from: self.held_at_most(run).from.max(from), to };
        case.is_transacted()
            && case.runs.iter().map(since_sent).any(|time| time.from <= to && self.has_wipe(time))
    }

    pub(super) fn met_rollback(&self, run: &Run) -> bool {
        self.has_rollback(self.held_at_most(run))
    }

    /// The times for which the run's worker was silent long enough to lose its jobs.
    fn silences(&self, run: &Run) -> impl Iterator<Item = (Cause, Span)> {
        let own = run.worker;
        self.ledger.incidents.iter().filter_map(move |incident| {
            let span = incident.span;
            match incident.effect {
                Effect::Killed(worker) | Effect::Aborted(worker) if worker == own => {
                    Some((Cause::Death, span.extended(Micros::MAX)))
                }
                Effect::Frozen(worker) if worker == own && span.length() >= SILENCE => {
                    Some((Cause::Freeze, span))
                }
                // A shutdown in an outage counts as a death: it ends on time even if Redis lacks the outcomes.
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
        let seen = self.ledger.testimony.holdings.get(&(run.worker, run.job, run.attempt));
        // A signal takes effect a moment after its time is noted, so a run may still begin.
        let never_ended = run.end.is_none() && silence.to == Micros::MAX;
        was_running || never_ended || seen.is_some_and(|seen| seen.overlaps(silence))
    }

    fn may_hold_unseen(&self, held: Span, silence: Span) -> bool {
        let first_lease = Span { from: silence.from, to: silence.from + micros(LEASE) };
        held.overlaps(silence)
            && self.ledger.testimony.blind.iter().any(|blind| blind.overlaps(first_lease))
    }

    /// Whether a shutdown of its worker may have made the attempt run again. That goes for a run that failed too, since
    /// in a shutdown an error costs no attempt, but never for one that succeeded.
    fn was_cut_short(&self, run: &Run, held: Span) -> bool {
        let mut shutdowns =
            self.spans(|effect| matches!(effect, Effect::ShutDown(w) if *w == run.worker));
        run.ending() != Some(Ending::Succeeded) && shutdowns.any(|span| span.overlaps(held))
    }

    /// The longest that the worker can have held the job for this run: from the earliest that it can have been
    /// delivered to the latest that Redis can have had the outcome.
    pub(super) fn held_at_most(&self, run: &Run) -> Span {
        let end = run.end.map_or(Micros::MAX, |(end, _)| end);
        let mut held = Span { from: run.start.saturating_sub(TRANSIT), to: end }.extended(TRANSIT);
        // Incidents are in the order of their start, so one hindrance can lead into the next.
        for span in self.hindrances(run) {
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
        let incidents = self.ledger.incidents.iter();
        incidents.filter(move |incident| wanted(&incident.effect)).map(|incident| incident.span)
    }
}
