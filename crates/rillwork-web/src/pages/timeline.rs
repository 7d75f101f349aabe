//! What has happened to a job, from its enqueue to its present state.

use std::time::SystemTime;

use maud::{Markup, html};
use rillwork::{DeadLetter, FailedAttempt, JobState, JobStatus, StoredJob};

use super::{dead::error_text, suspended::in_words};
use crate::view::{Tone, badge, counted, moment, relative};

pub(super) fn tone(status: &JobStatus) -> Tone {
    match status.state() {
        _ if status.is_inferred() => Tone::Plain,
        JobState::Running | JobState::Suspended => Tone::Busy,
        JobState::Retrying => Tone::Warn,
        JobState::Done => Tone::Good,
        JobState::Dead => Tone::Bad,
        _ => Tone::Plain,
    }
}

pub(super) fn state_badge(status: &JobStatus) -> Markup {
    let name =
        if status.is_inferred() { "no record".to_owned() } else { status.state().to_string() };
    badge(tone(status), &name)
}

pub(super) fn timeline(
    status: &JobStatus,
    job: Option<&StoredJob>,
    letter: Option<&DeadLetter>,
    has_waits: bool,
) -> Markup {
    let (mut events, mut previous) = (Vec::new(), 0);
    events.push(event(Tone::Plain, "Enqueued", job.map(StoredJob::enqueued_at), &html! {}));
    for failure in status.history() {
        // Attempts count from 1 again after a replay, and after a wait.
        if failure.attempt() <= previous {
            let title = if has_waits { "Resumed or replayed" } else { "Replayed" };
            events.push(event(Tone::Plain, title, None, &html! {}));
        } else if let missing @ 1.. = failure.attempt() - previous - 1 {
            let title = format!("{} not kept", counted(missing.into(), "failed attempt"));
            events.push(event(Tone::Plain, &title, None, &html! {}));
        }
        events.push(failed(&failure));
        previous = failure.attempt();
    }
    if let Some(crashes @ 1..) = job.map(StoredJob::crashes) {
        let title = format!("{} died while holding it", counted(crashes.into(), "worker"));
        events.push(event(Tone::Warn, &title, None, &html! {}));
    }
    if let Some(since) = job.and_then(StoredJob::unhandled_since) {
        let title = "Put back, since no worker handles its kind";
        events.push(event(Tone::Warn, title, Some(since), &html! {}));
    }
    if let Some(since) = job.and_then(StoredJob::undecodable_since) {
        let title = "Put back, since its payload does not fit the workers' type";
        events.push(event(Tone::Warn, title, Some(since), &html! {}));
    }
    events.push(present(status, letter));
    html! { ol.timeline { @for event in events { (event) } } }
}

fn failed(failure: &FailedAttempt) -> Markup {
    let detail = html! {
        p.faint { "on " (failure.worker()) }
        p.message {
            (error_text(failure.error()))
            @for cause in failure.causes() { "\ncaused by: " (cause) }
        }
    };
    let title = format!("Attempt {} failed", failure.attempt());
    event(Tone::Warn, &title, Some(failure.failed_at()), &detail)
}

fn present(status: &JobStatus, letter: Option<&DeadLetter>) -> Markup {
    let title = match (status.state(), status.dead_reason(), status.batch_progress()) {
        (_, Some(reason), _) => format!("Dead: {reason}"),
        (_, _, Some((ended, total))) => format!("Waits for its batch: {ended} of {total} ended"),
        (JobState::Waiting, ..) => "Waits for a worker or a limit".to_owned(),
        (JobState::Delayed, ..) => "Due".to_owned(),
        (JobState::Retrying, ..) => "Next attempt".to_owned(),
        (JobState::Suspended, ..) => format!("Waits for {}", in_words(&status.waiting_for())),
        (JobState::Running, ..) => "Running".to_owned(),
        (JobState::Done, ..) if status.is_inferred() => "No record".to_owned(),
        (JobState::Done, ..) => "Done".to_owned(),
        (JobState::Cancelled, ..) => "Cancelled".to_owned(),
        (state, ..) => state.to_string(),
    };
    let history = status.history();
    let is_news = |error: &&str| history.last().is_none_or(|last| last.error() != *error);
    let detail = html! {
        @if status.is_inferred() {
            p.faint {
                "A job that is not tracked leaves no record when it succeeds. It looks the same if its "
                "dead letter was purged or dropped, if it was cancelled over a day ago, or if Redis "
                "has lost it."
            }
        }
        @if let Some(worker) = status.worker() { p.faint { "on " (worker) } }
        @if let Some(error) = status.error().filter(is_news) { p.message { (error_text(error)) } }
    };
    let time = status.due_at().or(letter.map(DeadLetter::died_at));
    event(tone(status), &title, time, &detail)
}

fn event(tone: Tone, title: &str, time: Option<SystemTime>, detail: &Markup) -> Markup {
    html! {
        li class=(tone.class()) {
            div {
                b { (title) } " "
                @if let Some(time) = time { span.faint { (relative(time)) " · " (moment(time)) } }
            }
            (detail)
        }
    }
}
