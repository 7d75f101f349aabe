//! Searching for jobs in every state.

use std::time::Duration;

use maud::{Markup, html};
use rillwork::{FailedAttempt, FoundJob, JobCursor, JobPage, JobState, Reference};

use super::job::{details, tone_of};
use crate::{
    actions::selection::Change,
    data::Census,
    problem::Result,
    selection::{PARAMS, Selection},
    view::{
        Icon, Screen, ask_button, badge, buttons, counted, empty, job_cell, length, number,
        payload_preview, relative,
    },
    visit::Visit,
};

const ROWS: usize = 50;
/// A longer scan goes on in further requests, so it costs nothing once the visitor has stopped it or left.
const SCAN_FOR: Duration = Duration::from_millis(500);
const STATES: [JobState; 9] = {
    use JobState::{
        Blocked, Cancelled, Dead, Delayed, Done, Retrying, Running, Suspended, Waiting,
    };
    [Waiting, Running, Delayed, Retrying, Suspended, Blocked, Done, Dead, Cancelled]
};

pub(super) async fn show(visit: Visit) -> Result<Screen> {
    let Selection { jobs, reference, cut_off } = Selection::of(&visit).await?;
    if let Some(Reference::Handle(job)) = reference {
        // The page does not update itself, since each update would repeat the search.
        return Ok(details(&visit, job).await?.still());
    }
    let after = visit.parse::<JobCursor>("after")?;
    let page = jobs.clone().limit(ROWS).after(after.clone()).within(SCAN_FOR).await?;
    let is_scanning = page.next().is_some() && page.len() < ROWS;
    let total = if is_scanning { jobs.estimate().await? } else { 0 };
    let (census, unreadable) = (visit.data().census().await?, page.progress().unreadable());
    let first = visit.link_keeping("jobs", &PARAMS);
    let body = html! {
        (form(&visit, &census))
        @if !cut_off.is_empty() {
            p.banner.bad { "Not searched, since their servers do not answer: " (cut_off.join(", ")) }
        }
        @if page.is_empty() && page.next().is_none() && after.is_none() && unreadable == 0 {
            (nothing(reference.is_some()))
        } @else {
            section.card #found {
                table.jobs.found {
                    thead { tr { th { "Job" } th.broad { "Queue" } th { "Payload" } th.number { "When" } } }
                    tbody { @for job in &page { (row(&visit, job)) } }
                }
                @if unreadable > 0 {
                    p.note.alarming { "The payloads of " (counted(unreadable, "job")) " could not be read, and were not searched." }
                }
                footer #onward data-scanning[is_scanning] {
                    @if is_scanning { (scanning(&page, total)) }
                    @if page.next().is_none() { span.faint { "That is all." } }
                    @if after.is_some() { a.button href=(first) { "First page" } }
                    @if let Some(next) = page.next() {
                        a.button rel="next" href=(first.clone().with("after", next)) {
                            @if is_scanning { "Keep searching" } @else { "Next page" }
                        }
                    }
                }
            }
        }
    };
    let changes = html! {
        @for change in Change::ALL {
            @let question = visit.link_keeping("selection", &PARAMS).with("do", change.deed().name);
            (ask_button(&visit, question, &format!("{} all", change.deed().verb), change == Change::Erase)) " "
        }
    };
    let subtitle = html! { "A tag finds its jobs at once, and the other filters scan." };
    Ok(Screen::new("Jobs", body).subtitle(subtitle).tools(buttons(&visit, &changes)).still())
}

fn form(visit: &Visit, census: &Census) -> Markup {
    let field = |label: &str, name: &str, kind: &str| {
        html! { label { (label) input type=(kind) name=(name) value=[visit.text(name)]; } }
    };
    let ((queue, group), state) = (visit.queue_and_group(), visit.parse("state").ok().flatten());
    let mut queues = census.queues();
    queues.extend(queue.filter(|&name| !queues.iter().any(|it| it == name)).map(str::to_owned));
    html! {
        form.card.fields.filters action=(visit.link("jobs")) autocomplete="off" {
            (field("Tag, id or handle", "q", "search"))
            (field("Text in the payload or an error", "containing", "search"))
            label { "Queue" select name="queue" {
                option value="" { "All" }
                @for name in &queues { option selected[Some(&**name) == queue] { (name) } }
            } }
            label { "State" select name="state" {
                option value="" { "Any" }
                @for each in STATES { option selected[Some(each) == state] { (each) } }
            } }
            label { "Group" input type="text" name="group" value=[group]; }
            (field("Kind", "kind", "text"))
            (field("Tenant", "tenant", "text"))
            (field("Key", "key", "text"))
            (field("Enqueued from (UTC)", "since", "datetime-local"))
            (field("Enqueued before (UTC)", "until", "datetime-local"))
            div.actions { a.button href=(visit.link("jobs")) { "Clear" } " " button.button.solid { "Search" } }
        }
    }
}

fn nothing(is_by_name: bool) -> Markup {
    let title = if is_by_name { "No job has this tag or id" } else { "No job matches" };
    empty(
        Icon::Search,
        title,
        &html! {
            "A job that is done or cancelled is found only if its queue keeps finished jobs, or by its tag or id while it is "
            "tracked. To keep them, run " code { "rillwork queues set QUEUE --keep-finished 7d" } "."
        },
    )
}

fn scanning(page: &JobPage, total: u64) -> Markup {
    let scanned = page.progress().scanned();
    html! {
        label.scan role="status" {
            "Searched " (number(scanned)) " of about " (counted(total.max(scanned), "job")) "."
            progress value=(scanned) max=(total.max(scanned).max(1)) {}
        }
        button.button #stop type="button" hidden { "Stop" }
    }
}

fn row(visit: &Visit, job: &FoundJob) -> Markup {
    let (what, time) = match (job.ended_at(), job.due_at()) {
        (Some(ended), _) => ("Ended", ended),
        (_, Some(due)) => ("Due", due),
        _ => ("Enqueued", job.enqueued_at()),
    };
    let failure = job.history().pop().filter(|_| job.state() == JobState::Retrying);
    html! {
        tr {
            (job_cell(visit, job, job.group().unwrap_or_default()))
            td.long {
                (badge(tone_of(job.state()), &job.state().to_string())) " "
                (job.queue()) " " span.group { (job.group().unwrap_or_default()) }
                @if let Some(run) = job.run() { span.preview.faint { (length(run.duration())) " on " (run.worker()) } }
            }
            td.long {
                @if job.has_payload() { (payload_preview(job)) } @else { span.faint { "Not kept" } }
                @if let Some(error) = job.error().or(failure.as_ref().map(FailedAttempt::error)) {
                    span.preview.alarming { (error) }
                }
            }
            td.number { span.faint { (what) } br; (relative(visit, time)) }
        }
    }
}
