//! Decides where a job goes next, and records that in its ledger.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use super::{shared::Shared, source::Held};
use crate::{
    handler::{Outcome, Retry},
    job::{
        DeadReason, Envelope, FailedAttempt, JobOptions, Tag, Unreadable, shorten_error,
        time::MAX_DELAY,
    },
    store::{Destination, Move},
};

/// An unhandled job is put back for a tenth of the time that it has waited, within these bounds.
const UNHANDLED_DELAYS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

pub(super) fn conclude(shared: &Shared, held: &Held, options: &JobOptions, outcome: Outcome) {
    match outcome {
        Outcome::Done => held.source.ledger.record_success(held.receipt),
        Outcome::Interrupted => send(held, unchanged(held), Destination::Later(Duration::ZERO)),
        Outcome::Postponed(delay) => retry(held, survived(held), delay),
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
    send(&held, unchanged(&held), Destination::Later(Duration::ZERO));
}

pub(super) fn crashed(held: &Held) {
    let crashes = held.crashes();
    let error =
        format!("the job's worker died {crashes} times, the last time running nothing else");
    bury(held, unchanged(held), DeadReason::Crashed, error);
}

/// For a job that this worker has no handler for.
#[expect(clippy::needless_pass_by_value, reason = "the worker is done with it")]
pub(super) fn unhandled(shared: &Shared, held: Held) {
    let mut job = unchanged(&held);
    let what = match held.attempt.kind() {
        Some(kind) if shared.registry.ignores(kind) => {
            return held.source.ledger.record_success(held.receipt);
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
    send(
        &held,
        job,
        Destination::Later((waited / 10).clamp(UNHANDLED_DELAYS.0, UNHANDLED_DELAYS.1)),
    );
}

fn failed(shared: &Shared, held: &Held, options: &JobOptions, chain: Vec<String>, when: Retry) {
    let (mut job, attempt) = (survived(held), held.attempt.number());
    let options = options.overridden_by(&job.extensions);
    let failure = FailedAttempt::new(attempt, shared.store.unix_millis(), &shared.consumer, chain);
    failure.append_to(&mut job.extensions);
    job.failures = attempt;
    let error = failure.error();
    let delay = match when {
        Retry::Never => return bury(held, job, DeadReason::Permanent, error.into()),
        _ if attempt > options.max_retries => {
            return bury(held, job, DeadReason::Exhausted, error.into());
        }
        Retry::After(delay) => delay,
        // A custom backoff is the user's code.
        Retry::Backoff => catch_unwind(AssertUnwindSafe(|| options.backoff.delay(attempt)))
            .unwrap_or_else(|_| JobOptions::new().backoff.delay(attempt)),
    };
    let (id, kind) = (job.id, held.attempt.kind());
    tracing::warn!(%id, kind, attempt, ?error, retry_in = ?delay, "an attempt failed");
    retry(held, job, delay);
}

fn retry(held: &Held, job: Envelope, delay: Duration) {
    send(held, job, Destination::Later(delay.min(MAX_DELAY)));
}

fn bury(held: &Held, job: Envelope, reason: DeadReason, error: String) {
    let (id, kind, error) = (job.id, held.attempt.kind(), shorten_error(error));
    tracing::error!(%id, kind, queue = held.source.queue(), %reason, ?error, "giving up on a job");
    send(held, job, Destination::Dead { reason, error });
}

fn send(held: &Held, job: Envelope, to: Destination) {
    held.source.ledger.record_move(held.receipt, Move { delivery: held.receipt.delivery, job, to });
}

/// A new entry starts at one delivery, so the header takes over the count of crashes.
fn unchanged(held: &Held) -> Envelope {
    Envelope { crashes: held.crashes(), ..held.attempt.job.clone() }
}

/// A job that has run to an outcome is neither a suspect nor unhandled.
fn survived(held: &Held) -> Envelope {
    let mut job = Envelope { crashes: 0, ..held.attempt.job.clone() };
    job.extensions.remove(Tag::UNHANDLED_SINCE);
    job
}
