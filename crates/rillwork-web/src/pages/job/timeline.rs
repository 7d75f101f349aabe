//! What has happened to a job, from its enqueue to its present state.

use std::time::SystemTime;

use maud::{Markup, html};
use rillwork::{DeadLetter, FailedAttempt, JobState, JobStatus, PastRun, Run, StoredJob};

use crate::{
    pages::{dead::error_text, suspended::in_words},
    view::{Tone, badge, counted, length, moment, relative},
    visit::Visit,
};

pub(super) fn tone(status: &JobStatus) -> Tone {
    if status.is_inferred() { Tone::Plain } else { tone_of(status.state()) }
}

pub(in crate::pages) fn tone_of(state: JobState) -> Tone {
    match state {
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

/// A line of the timeline.
struct Event {
    tone: Tone,
    title: String,
    time: Option<SystemTime>,
    detail: Markup,
}

impl Event {
    fn new(tone: Tone, title: impl Into<String>, time: Option<SystemTime>) -> Self {
        Self { tone, title: title.into(), time, detail: html! {} }
    }

    fn not_kept(count: u32, noun: &str) -> Option<Self> {
        let title = format!("{} not kept", counted(count.into(), noun));
        (count > 0).then(|| Self::new(Tone::Plain, title, None))
    }
}

pub(super) fn timeline(
    visit: &Visit,
    status: &JobStatus,
    job: Option<&StoredJob>,
    letter: Option<&DeadLetter>,
) -> Markup {
    let mut events = vec![Event::new(Tone::Plain, "Enqueued", job.map(StoredJob::enqueued_at))];
    events.extend(past_runs(&job.map(StoredJob::past_runs).unwrap_or_default()));
    events.extend(failures(&status.history()));
    events.extend(job.into_iter().flat_map(setbacks));
    events.extend(status.run().map(last_run));
    events.push(present(status, letter));
    html! {
        ol.timeline {
            @for Event { tone, title, time, detail } in events {
                li class=(tone.class()) {
                    div {
                        b { (title) } " "
                        @if let Some(time) = time { span.faint.dated { (relative(visit, time)) " · " (moment(time)) } }
                    }
                    (detail)
                }
            }
        }
    }
}

fn past_runs(runs: &[PastRun]) -> Vec<Event> {
    let (mut events, mut previous) = (Vec::new(), 0);
    for run in runs {
        let history = run.history();
        events.extend(Event::not_kept(
            run.number().saturating_sub(previous).saturating_sub(1),
            "replay",
        ));
        events.extend(failures(&history));
        let death = Event::new(Tone::Bad, format!("Dead: {}", run.reason()), Some(run.died_at()));
        events.push(Event { detail: error_unless_told(run.error(), &history), ..death });
        events.push(Event::new(Tone::Busy, "Replayed", Some(run.replayed_at())));
        previous = run.number();
    }
    events
}

fn failures(history: &[FailedAttempt]) -> Vec<Event> {
    let (mut events, mut previous) = (Vec::new(), 0);
    for failure in history {
        // Attempts count from 1 again after a wait.
        if failure.attempt() <= previous {
            events.push(Event::new(Tone::Plain, "Resumed", None));
        } else {
            events.extend(Event::not_kept(failure.attempt() - previous - 1, "failed attempt"));
        }
        let detail = html! {
            p.faint { "on " (failure.worker()) }
            p.message {
                (error_text(failure.error()))
                @for cause in failure.causes() { "\ncaused by: " (cause) }
            }
            @if let Some(traceback) = failure.traceback() {
                details { summary { "Traceback" } p.message { (traceback) } }
            }
        };
        let title = format!("Attempt {} failed", failure.attempt());
        events.push(Event { detail, ..Event::new(Tone::Warn, title, Some(failure.failed_at())) });
        previous = failure.attempt();
    }
    events
}

fn last_run(run: &Run) -> Event {
    let title = format!("Ran for {}", length(run.duration()));
    let detail = html! { p.faint { "on " (run.worker()) } };
    Event { detail, ..Event::new(Tone::Busy, title, Some(run.started_at())) }
}

/// What has kept it from running, without counting as an attempt.
fn setbacks(job: &StoredJob) -> Vec<Event> {
    let crashes = format!("{} died while holding it", counted(job.crashes().into(), "worker"));
    let crashes = (job.crashes() > 0).then(|| Event::new(Tone::Warn, crashes, None));
    let put_back = [
        (job.unhandled_since(), "no worker handles its kind"),
        (job.undecodable_since(), "its payload does not fit the workers' type"),
        (job.codec_missing_since(), "the workers lack a key or a codec for it"),
    ];
    let put_back = put_back.into_iter().filter(|(since, _)| since.is_some());
    let put_back = put_back
        .map(|(since, why)| Event::new(Tone::Warn, format!("Put back, since {why}"), since));
    crashes.into_iter().chain(put_back).collect()
}

fn error_unless_told(error: &str, history: &[FailedAttempt]) -> Markup {
    html! {
        @if history.last().is_none_or(|last| last.error() != error) { p.message { (error_text(error)) } }
    }
}

fn present(status: &JobStatus, letter: Option<&DeadLetter>) -> Event {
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
    let detail = html! {
        @if status.is_inferred() {
            p.faint {
                "A job that is not tracked leaves no record when it succeeds. It looks the same if its "
                "dead letter was purged or dropped, if it was cancelled over a day ago, or if Redis "
                "has lost it."
            }
        }
        @if let Some(worker) = status.worker() { p.faint { "on " (worker) } }
        @if let Some(error) = status.error() { (error_unless_told(error, &status.history())) }
    };
    let time = status.due_at().or(letter.map(DeadLetter::died_at)).or(status.ended_at());
    Event { tone: tone(status), title, time, detail }
}
