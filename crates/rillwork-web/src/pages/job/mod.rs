//! One job, as one group sees it.

pub(super) mod cancel;
mod log;
mod timeline;
mod workflow;

use std::time::Duration;

use maud::{Markup, html};
use rillwork::{
    ErrorKind, JobHandle, JobId, JobState, JobStatus, Reference, StoredJob, TimelineKind,
    TimelineState,
};

pub(super) use self::timeline::tone_of;
use self::{
    log::log_card,
    timeline::{state_badge, timeline},
    workflow::{signal_card, tree_card},
};
use super::dead::letter_actions;
use crate::{
    actions::notice::ERASURE,
    data::{QueueGroup, Tree},
    problem::{Problem, Result},
    view::{Screen, ask_button, buttons, change_button, pretty_json},
    visit::Visit,
};

const OUTPUT_WAIT: Duration = Duration::from_secs(1);

pub(super) async fn show(visit: Visit) -> Result<Screen> {
    let client = &visit.data().client;
    let text = visit.text("job").ok_or_else(|| Problem::bad_request("`job` is missing"))?;
    // The dashboard's own links need no lookup, which may fail while a part of a cluster is down.
    if let Some(handle) = client.handle(text).ok().filter(|handle| handle.to_string() == text) {
        return details(&visit, handle).await;
    }
    let jobs = visit.queue_and_group().0.map_or_else(|| client.all_jobs(), |it| client.jobs(it));
    match jobs.resolve(text).await? {
        // The page does not update itself, since each update would repeat the search.
        Reference::Handle(handle) => Ok(details(&visit, handle).await?.still()),
        _ if text.parse::<JobId>().is_ok() => Err(Problem::not_found(format!(
            "There is no job {text}. One that is done leaves no trace, unless it is tracked or its queue keeps it."
        ))),
        _ => Err(Problem::bad_request("`job` is neither a job's handle nor its id")),
    }
}

pub(super) async fn details(visit: &Visit, handle: JobHandle) -> Result<Screen> {
    let (client, queue) = (&visit.data().client, handle.queue().to_owned());
    let group = match visit.queue_and_group().1 {
        Some(group) => Some(group.to_owned()),
        None => client.primary_group(&queue).await?,
    };
    let mut by_group = Vec::new();
    for group in client.groups(&queue).await? {
        by_group.push((handle.in_group(&group).status().await?, group));
    }
    let handle = group.as_ref().map_or_else(|| handle.clone(), |group| handle.in_group(group));
    let target = QueueGroup { queue, group: group.unwrap_or_default() };
    let (status, job) = (handle.status().await?, handle.job().await?);
    let (mut letter, mut output) = (None, None);
    match status.state() {
        JobState::Unknown => {
            let detail = format!("Redis has neither job {} nor a record of it.", handle.id());
            return Err(Problem::not_found(detail));
        }
        JobState::Dead => letter = visit.data().dead_letters(&target).get(handle.id()).await?,
        JobState::Done => {
            output = value_card("Output", handle.result().timeout(OUTPUT_WAIT).json().await)?;
        }
        _ => {}
    }
    let progress =
        value_card("Progress", status.progress_json().map(|json| json.unwrap_or("null".into())))?;
    let steps = handle.timeline().await?;
    let log = match handle.log().await {
        // A queue in format 1 stores no logs.
        Err(error) if error.kind() == ErrorKind::Unsupported => Vec::new(),
        log => log?,
    };
    let tree = Tree::read(&steps).await?;
    let has_waits = steps.entries().iter().any(|entry| entry.kind() != TimelineKind::Step);
    let may_change = !visit.app.read_only && !status.state().has_ended();
    let body = html! {
        @if !tree.branches.is_empty() { (tree_card(visit, &tree, steps.ended_at())) }
        div.columns {
            div {
                section.card {
                    header { h2 { "Timeline" } }
                    (timeline(visit, &status, job.as_ref(), letter.as_ref()))
                }
                section.card {
                    header { h2 { "Payload" } }
                    @if let Some(job) = &job {
                        (pretty_json(&job.payload_json()))
                    } @else {
                        p.note { "Redis does not keep the payload of a job that has ended, unless it is a dead letter or its queue keeps finished jobs." }
                    }
                }
                @for card in progress.iter().chain(&output) { (card) }
                (log_card(&log))
            }
            div {
                @if may_change && has_waits { (signal_card(visit, &handle, &target.group, &status)) }
                (facts(visit, &handle, &target, job.as_ref(), &by_group))
            }
        }
    };
    let title = job.as_ref().and_then(StoredJob::kind).unwrap_or("Job");
    let subtitle = html! { code { (handle.id()) } " " (states(&status, &by_group)) };
    let has_failed_child = steps.entries().iter().any(|it| it.state() == TimelineState::Failed);
    let replay = if has_failed_child { "Replay from the failed child" } else { "Replay" };
    let waits_for_a_time = matches!(status.state(), JobState::Delayed | JobState::Retrying);
    let tools = html! {
        @if let Some(letter) = &letter {
            // A job that is purged has no page to return to.
            (letter_actions(visit, &target, letter, replay, visit.link_in("dead", &target)))
        }
        @if may_change { (job_buttons(visit, &handle, &target.group, waits_for_a_time)) }
        (erase_button(visit, &handle))
    };
    let screen = Screen::new(title, body).subtitle(subtitle).tools(tools);
    Ok(if tree.is_heavy() { screen.still() } else { screen })
}

/// The Erase button. It leads on to the queue's jobs, since an erased job has no page to return to.
fn erase_button(visit: &Visit, job: &JobHandle) -> Markup {
    let question = visit.link("selection").with("q", job).with("do", ERASURE.name);
    let question = question.returning_to(visit.link("jobs").with("queue", job.queue()));
    buttons(visit, &html! { a.button.danger href=(question) { "Erase" } })
}

/// The job's state, or each group's where they differ, so that one group's state is not taken for the job's.
fn states(status: &JobStatus, by_group: &[(JobStatus, String)]) -> Markup {
    html! {
        @if by_group.iter().all(|(other, _)| other.state() == status.state()) {
            (state_badge(status))
        } @else {
            @for (status, group) in by_group { (state_badge(status)) " in " (group) " " }
        }
    }
}

/// The buttons for a job that has not ended.
pub(super) fn job_buttons(
    visit: &Visit,
    job: &JobHandle,
    group: &str,
    waits_for_a_time: bool,
) -> Markup {
    let link = |page| visit.link(page).with("job", job).with("group", group);
    let both = html! {
        @if waits_for_a_time { (change_button(visit, link("run-now"), "Run now")) " " }
        (ask_button(visit, link("cancel"), "Cancel", true))
    };
    buttons(visit, &both)
}

fn value_card(title: &str, json: rillwork::Result<String>) -> Result<Option<Markup>> {
    let content = match json {
        Ok(json) if json == "null" => return Ok(None),
        Ok(json) => pretty_json(&json),
        Err(error) => match error.kind() {
            // The job is not tracked, so it has kept no output.
            ErrorKind::InvalidInput => return Ok(None),
            ErrorKind::Decode => html! { p.note { "It cannot be shown as JSON: " (error) } },
            ErrorKind::MissingCodec | ErrorKind::Damaged => {
                html! { p.note { "Cannot show " (error) } }
            }
            _ => return Err(error.into()),
        },
    };
    Ok(Some(html! { section.card { header { h2 { (title) } } (content) } }))
}

fn facts(
    visit: &Visit,
    handle: &JobHandle,
    target: &QueueGroup,
    job: Option<&StoredJob>,
    by_group: &[(JobStatus, String)],
) -> Markup {
    html! {
        section.card {
            header { h2 { "Details" } }
            dl.facts {
                div { dt { "Queue" } dd { a.link href=(visit.link_in("queue", target)) { (target.queue) } } }
                @for (status, group) in by_group {
                    div {
                        dt { @if *group == target.group { "Group" } @else { "Other group" } }
                        dd { a.link href=(visit.job_link(handle, group)) { (group) } " " (state_badge(status)) }
                    }
                }
                @if let Some(job) = job {
                    @if let Some(parent) = job.parent() {
                        div { dt { "Started by" } dd { a.link href=(visit.job_link(&parent, "")) { (parent.queue()) " " code { (parent.id()) } } } }
                    }
                    div { dt { "Priority" } dd { (job.priority()) } }
                    @if let Some(tenant) = job.tenant() { div { dt { "Tenant" } dd { code { (tenant) } } } }
                    @if let Some(key) = job.key() { div { dt { "Key" } dd { code { (key) } } } }
                    @if job.tags().next().is_some() {
                        div { dt { "Tags" } dd { @for tag in job.tags() { a.chip href=(visit.link("jobs").with("q", tag)) { (tag) } " " } } }
                    }
                    @for (name, value) in job.headers() {
                        div { dt { "Header " code { (name) } } dd { code { (value) } } }
                    }
                }
                div { dt { "Shard" } dd { (handle.shard()) } }
                div { dt { "Handle" } dd { code.whole { (handle) } } }
            }
        }
    }
}
