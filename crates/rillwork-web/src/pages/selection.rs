//! The question before a change to all the jobs that match a search.

use std::{collections::HashSet, time::Duration};

use maud::html;
use rillwork::Reference;

use crate::{
    actions::{
        dead::unix_millis,
        selection::{Change, whole_selection},
    },
    problem::Result,
    selection::PARAMS,
    view::{Screen, change_form, counted},
    visit::Visit,
};

const COUNT_FOR: Duration = Duration::from_secs(2);

pub(super) async fn ask(visit: Visit) -> Result<Screen> {
    visit.check_may_change()?;
    let (change, selection) = (Change::of(&visit)?, whole_selection(&visit).await?);
    let asked_at = unix_millis(visit.data().client.server_time().await?) + 1;
    let page = selection.jobs.limit(1000).within(COUNT_FOR).await?;
    let changed = page.iter().filter(|job| change.applies_to(job));
    let count = changed.map(|job| job.id()).collect::<HashSet<_>>().len() as u64;
    let (deed, is_all) = (change.deed(), page.next().is_none());
    let jobs = match (is_all, count) {
        (true, 0) if change == Change::Erase => "whatever is left".to_owned(),
        (true, _) => counted(count, deed.noun),
        (false, 0) => "all that match".to_owned(),
        (false, _) => format!("at least {}", counted(count, deed.noun)),
    };
    let answer = visit.link_keeping("selection", &PARAMS).with("do", deed.name);
    let answer = match &selection.reference {
        Some(Reference::Handle(job)) => answer.without(&["q"]).with("handle", job),
        Some(Reference::Tag(tag)) => answer.without(&["q"]).with("tag", tag),
        _ => answer,
    };
    let answer = answer.returning_to(visit.back_or(visit.link_keeping("jobs", &PARAMS)));
    let answer = answer.with("asked_at", asked_at).maybe("expected", is_all.then_some(count));
    let body = change_form(
        "card question",
        &answer,
        &html! {
            dl.facts.wide {
                @if visit.text("queue").is_none() { div { dt { "queue" } dd { "all" } } }
                @for name in PARAMS {
                    @if let Some(value) = visit.text(name) {
                        div { dt { @if name == "q" { "job or tag" } @else { (name) } } dd { code { (value) } } }
                    }
                }
            }
            p {
                @match change {
                    Change::RunNow => "Delayed jobs and retries become ready now.",
                    Change::Replay => "A dead job runs again for its group, with fresh attempts. Compensated workflows are skipped.",
                    Change::Cancel => "A job is cancelled for every group that has not finished it. A running one is told to stop, and may finish.",
                    Change::Erase => {
                        "All that Redis has of a job is removed, for every group: payload, steps, signals, output, errors, logs "
                        "and tags. That includes what is left of ended jobs that are not listed. An unfinished job never "
                        "runs, and nor do its compensations. This cannot be undone."
                    }
                }
            }
            div.actions {
                a.button href=(visit.back_or(visit.link_keeping("jobs", &PARAMS))) { "Go back" } " "
                button.button.solid.danger[matches!(change, Change::Cancel | Change::Erase)] { (deed.verb) " " (jobs) }
            }
        },
    );
    Ok(Screen::new(format!("{} {jobs}?", deed.verb), body).still())
}
