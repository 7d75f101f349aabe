//! Decides where a job goes next, and records that in its ledger.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;

use super::{meter::Event, shared::Shared, source::Held};
use crate::{
    handler::{Interrupt, Outcome, Retry},
    job::{
        DeadReason, Envelope, FailedAttempt, JobOptions, Tag, Unreadable, shorten_error,
        time::MAX_DELAY,
    },
    store::{Destination, LocalAddress, Move},
};

/// An unhandled job is put back for a tenth of the time that it has waited, within these bounds.
const UNHANDLED_DELAYS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

/// Gives the job back, unless it must not start and has been dealt with.
#[inline]
pub(super) fn startable(shared: &Shared, held: Held) -> Option<Held> {
    if held.attempt.has_reached(Interrupt::WindDown) {
        hand_back(held);
        return None;
    }
    let deadline = held.attempt.job.extensions.number(Tag::EXPIRES);
    if deadline.is_some_and(|deadline| deadline < shared.store.unix_millis()) {
        bury(
            &held,
            unchanged(&held),
            DeadReason::Expired,
            "the job did not start by its deadline".into(),
        );
        return None;
    }
    #[cfg(feature = "metrics")]
    let held = {
        let waited = shared.store.unix_millis().saturating_sub(held.attempt.delivery.entry.millis);
        held.source.meter.metrics.wait.record(Duration::from_millis(waited));
        Held { since: tokio::time::Instant::now(), ..held }
    };
    Some(held)
}

pub(super) fn conclude(shared: &Shared, held: &Held, options: &JobOptions, outcome: Outcome) {
    // Any holder besides the caller and the ledger is a task that the handler has left behind, which
    // would otherwise wait on its context for ever, or stage follow-ups in vain.
    if Arc::strong_count(&held.attempt) > 2 {
        held.attempt.interrupt(Interrupt::Stop);
    }
    #[cfg(feature = "metrics")]
    if !matches!(outcome, Outcome::Interrupted) {
        held.source.meter.metrics.run.record(held.since.elapsed());
    }
    match outcome {
        Outcome::Done => succeeded(held),
        Outcome::Interrupted => retry(held, started(held), Duration::ZERO, Event::HandedBack),
        Outcome::Postponed(delay) => retry(held, survived(held), delay, Event::Snoozed),
        Outcome::Failed(chain, when) => failed(shared, held, options, chain, when),
        Outcome::Undecodable(why) => {
            let error = format!("the payload does not fit the job's type: {why}");
            bury(held, survived(held), DeadReason::Undecodable, error);
        }
    }
}

/// Gives a job to the group's other workers, at no cost in attempts or crashes.
#[expect(clippy::needless_pass_by_value, reason = "the worker is done with it")]
pub(super) fn hand_back(held: Held) {
    retry(&held, unchanged(&held), Duration::ZERO, Event::HandedBack);
}

pub(super) fn crashed(held: &Held, was_alone: bool) {
    let proof = if was_alone { ", the last time running nothing else" } else { "" };
    let error = format!("the job's worker died {} times{proof}", held.attempt.crashes());
    bury(held, unchanged(held), DeadReason::Crashed, error);
}

/// For a job that this worker has no handler for.
#[expect(clippy::needless_pass_by_value, reason = "the worker is done with it")]
pub(super) fn unhandled(shared: &Shared, held: Held) {
    let mut job = unchanged(&held);
    let what = match held.attempt.kind() {
        Some(kind) if shared.registry.ignores(kind) => {
            return succeeded(&held);
        }
        Some(kind) => format!("the kind {kind:?}"),
        None => match job.unwrapped() {
            Err(Unreadable::Malformed(why)) => {
                return bury(&held, job, DeadReason::Malformed, why.into());
            }
            _ => "the entry's format, which is newer".to_owned(),
        },
    };
    let now = shared.store.unix_millis();
    let since = job.extensions.number(Tag::UNHANDLED_SINCE).unwrap_or_else(|| {
        job.extensions.set_number(Tag::UNHANDLED_SINCE, now);
        now
    });
    let (waited, limit) =
        (Duration::from_millis(now.saturating_sub(since)), shared.settings.unhandled_timeout);
    if waited >= limit {
        return bury(
            &held,
            job,
            DeadReason::Unhandled,
            format!("for {limit:?} no worker has handled {what}"),
        );
    }
    if shared.unhandled_warning.is_due() {
        let queue = held.source.queue();
        tracing::warn!(
            queue,
            "this worker cannot handle {what}, so such jobs wait for one that can"
        );
    }
    retry(
        &held,
        job,
        (waited / 10).clamp(UNHANDLED_DELAYS.0, UNHANDLED_DELAYS.1),
        Event::HandedBack,
    );
}

#[inline]
fn succeeded(held: &Held) {
    let (attempt, (output, follow_ups)) = (&held.attempt, held.attempt.take_results());
    if follow_ups.is_empty() && !attempt.job.has_ties() && !attempt.is_noted() {
        let is_first = held.source.ledger.record_success(held.receipt);
        return held.source.meter.count(Event::Done, is_first.into());
    }
    let job =
        Envelope { is_noted: attempt.is_noted(), payload: Bytes::new(), ..attempt.job.clone() };
    send(held, job, Destination::Done { output, follow_ups }, Event::Done);
}

fn failed(shared: &Shared, held: &Held, options: &JobOptions, chain: Vec<String>, when: Retry) {
    let (mut job, attempt) = (survived(held), held.attempt.number());
    let options = options.overridden_by(&job.extensions);
    let failure = FailedAttempt::new(attempt, shared.store.unix_millis(), &shared.consumer, chain);
    failure.append_to(&mut job.extensions);
    job.failures = attempt;
    let error = failure.error();
    let delay = match when.decide(&options, attempt) {
        Ok(delay) => delay,
        Err(reason) => return bury(held, job, reason, error.into()),
    };
    let (id, kind, handle) = (job.id, held.attempt.kind(), held.attempt.address());
    tracing::warn!(%id, kind, attempt, ?error, retry_in = ?delay, %handle, "an attempt failed");
    retry(held, job, delay, Event::Retried);
}

fn retry(held: &Held, job: Envelope, delay: Duration, event: Event) {
    send(held, job, Destination::Later(delay.min(MAX_DELAY)), event);
}

fn bury(held: &Held, job: Envelope, reason: DeadReason, error: String) {
    let (id, kind, error) = (job.id, held.attempt.kind(), shorten_error(error));
    let (queue, handle) = (held.source.queue(), held.attempt.address());
    tracing::error!(%id, kind, queue, %reason, ?error, %handle, "giving up on a job");
    let after_failure =
        matches!(reason, DeadReason::Exhausted | DeadReason::Permanent | DeadReason::Undecodable);
    send(held, job, Destination::Dead { reason, error }, Event::Dead { after_failure });
}

fn send(held: &Held, job: Envelope, to: Destination, event: Event) {
    let is_first = held
        .source
        .ledger
        .record_move(held.receipt, Move { delivery: held.receipt.delivery, job, to });
    held.source.meter.count(event, is_first.into());
}

/// The header takes over what only the present entry tells: the count of crashes, and its id.
fn unchanged(held: &Held) -> Envelope {
    let attempt = &held.attempt;
    let mut job = Envelope {
        crashes: attempt.crashes(),
        is_noted: attempt.is_noted(),
        ..attempt.job.clone()
    };
    if let (Some(entry), None) =
        (LocalAddress::of(&job, Some(attempt.delivery)).entry, job.origin())
    {
        job.set_origin(entry);
    }
    job
}

fn started(held: &Held) -> Envelope {
    let mut job = unchanged(held);
    job.extensions.remove(Tag::EXPIRES);
    job
}

/// A job that has run to an outcome is neither a suspect nor unhandled.
fn survived(held: &Held) -> Envelope {
    let mut job = Envelope { crashes: 0, ..started(held) };
    job.extensions.remove(Tag::UNHANDLED_SINCE);
    job
}
