//! A workflow's tree on a time axis, and the form that signals it.

use std::time::{Duration, SystemTime};

use maud::{Markup, html};
use rillwork::{ChildJob, ErrorKind, JobHandle, JobStatus, TimelineKind, TimelineState, WaitKind};

use super::timeline::{state_badge, tone};
use crate::{
    data::{Branch, Node, Span, Tree},
    view::{Tone, badge, change_form, counted, length, moment, relative},
    visit::Visit,
};

/// So that what took no time can still be seen.
const LEAST_WIDTH_PERCENT: f64 = 0.8;

struct Axis {
    start: SystemTime,
    end: SystemTime,
}

impl Axis {
    /// An axis that spans the whole tree, and reaches at least to `last`.
    fn new(tree: &Tree, last: SystemTime) -> Self {
        let spans = tree.branches.iter().filter_map(|branch| match &branch.what {
            Node::Entry { span, .. } => Some(*span),
            Node::Child { child, .. } => Some((child.started_at(), child.ended_at())),
            Node::LeftOut(..) => None,
        });
        let times = spans.flat_map(|(start, end)| [start, end.unwrap_or(start)]);
        Self { start: times.clone().fold(last, Ord::min), end: times.fold(last, Ord::max) }
    }

    fn since_start(&self, time: SystemTime) -> Duration {
        time.duration_since(self.start).unwrap_or_default()
    }

    /// The content security policy allows no inline style, so the bar is placed by SVG attributes.
    fn bar(&self, (start, end): Span) -> Markup {
        let whole = self.since_start(self.end).max(Duration::from_millis(1));
        let percent = |time| 100.0 * self.since_start(time).div_duration_f64(whole);
        let width = (percent(end.unwrap_or(self.end)) - percent(start)).max(LEAST_WIDTH_PERCENT);
        let left = percent(start).min(100.0 - width);
        let took = end.unwrap_or(self.end).duration_since(start).unwrap_or_default();
        html! {
            svg.span aria-hidden="true" {
                rect.open[end.is_none()] x=(format!("{left:.1}%")) width=(format!("{width:.1}%")) height="100%" rx="2" {
                    title { "From " (moment(start)) }
                }
            }
            span.took { @if !took.is_zero() { (length(took)) } }
        }
    }
}

pub(super) fn tree_card(visit: &Visit, tree: &Tree, ended_at: Option<SystemTime>) -> Markup {
    let axis = Axis::new(tree, ended_at.unwrap_or_else(|| visit.now()));
    html! {
        section.card {
            header {
                h2 { "Steps and waits" } " "
                span.faint { (length(axis.since_start(axis.end))) " from " (moment(axis.start)) }
            }
            ol.tree { @for branch in &tree.branches { (row(visit, &axis, branch)) } }
        }
    }
}

fn row(visit: &Visit, axis: &Axis, Branch { depth, what }: &Branch) -> Markup {
    let (tone, label, span) = match what {
        Node::Entry { kind, name, state, span, until } => {
            let (tone, word) = entry_state(*kind, *state);
            let until = until.filter(|_| *state == TimelineState::Open);
            let label = html! {
                span.faint { (kind) } " " b { (name) } " " (badge(tone, &word))
                @if let Some(until) = until { " " span.faint { "ends " (relative(visit, until)) } }
            };
            // A compensation is drawn as a point, since it does no work during the time for which it is ready.
            let at = span.1.unwrap_or(span.0);
            (
                tone,
                label,
                Some(if *kind == TimelineKind::Compensation { (at, Some(at)) } else { *span }),
            )
        }
        Node::Child { child, status } => child_row(visit, child, status.as_deref()),
        Node::LeftOut(count, noun) => (
            Tone::Plain,
            html! { span.faint { "Not shown: " (counted(*count as u64, noun)) } },
            None,
        ),
    };
    html! {
        li class=(tone.class()) {
            div.label { @for _ in 0..*depth { i {} } div { (label) } }
            @if let Some(span) = span { (axis.bar(span)) }
        }
    }
}

fn entry_state(kind: TimelineKind, state: TimelineState) -> (Tone, String) {
    let (tone, word) = match (kind, state) {
        (TimelineKind::Compensation, TimelineState::Open) => (Tone::Plain, Some("ready")),
        (TimelineKind::Compensation, TimelineState::Done) => (Tone::Warn, Some("set off")),
        (TimelineKind::Compensation, _) => (Tone::Plain, Some("not needed")),
        (TimelineKind::UnreadSignal, TimelineState::Open) => (Tone::Warn, Some("kept")),
        (TimelineKind::UnreadSignal, _) => (Tone::Warn, Some("never taken")),
        (_, TimelineState::Open) => (Tone::Busy, Some("waits")),
        (_, TimelineState::Done) => (Tone::Good, None),
        (_, TimelineState::Failed) => (Tone::Bad, None),
        (_, TimelineState::TimedOut) => (Tone::Warn, None),
        _ => (Tone::Plain, None),
    };
    (tone, word.map_or_else(|| state.to_string(), str::to_owned))
}

fn child_row(
    visit: &Visit,
    child: &ChildJob,
    status: Option<&JobStatus>,
) -> (Tone, Markup, Option<Span>) {
    let plain = |tone, word| (tone, badge(tone, word));
    let (tone, state) = match (child.error().map(rillwork::Error::kind), status) {
        (Some(ErrorKind::JobCancelled), _) => plain(Tone::Plain, "cancelled"),
        (Some(_), _) => plain(Tone::Bad, "failed"),
        (None, Some(status)) => (tone(status), state_badge(status)),
        (None, None) if child.ended_at().is_some() => plain(Tone::Good, "done"),
        (None, None) => (Tone::Plain, html! {}),
    };
    let job = child.handle();
    let label = html! {
        a.link href=(visit.job_link(job, "")) title=(job.id()) { (job.queue()) } " " (state)
        @if let Some(error) = child.error().filter(|error| error.kind() != ErrorKind::JobCancelled) {
            span.preview title=(error) { (error) }
        }
    };
    // Only the child of a call reports when it has ended, so any other ended child is drawn as a point.
    let ended_unseen =
        status.filter(|status| status.state().has_ended()).map(|_| child.started_at());
    (tone, label, Some((child.started_at(), child.ended_at().or(ended_unseen))))
}

pub(super) fn signal_card(
    visit: &Visit,
    job: &JobHandle,
    group: &str,
    status: &JobStatus,
) -> Markup {
    let waits = status.waiting_for();
    let awaited = waits.iter().find(|wait| wait.kind() == WaitKind::Signal);
    let action = visit.link("signal").with("job", job).with("group", group);
    html! {
        section.card {
            header { h2 { "Send a signal" } }
            (change_form("fields", &action, &html! {
                label { "Name" input name="name" required autocomplete="off" value=[awaited.map(rillwork::WaitingFor::name)]; }
                label { "Value, as JSON" input name="value" required autocomplete="off"; }
                div.actions { button.button.solid { "Send" } }
            }))
        }
    }
}
