//! The workflows that wait.

use maud::{Markup, html};
use rillwork::{Page, Stats, SuspendedJob, WaitingFor};

use super::scope::Scope;
use crate::{
    data::QueueGroup,
    problem::Result,
    view::{Icon, Screen, empty, group_title, job_cell, payload_preview, relative},
    visit::Visit,
};

pub(super) async fn show(visit: Visit) -> Result<Screen> {
    let (scope, client) =
        (&Scope::new(&visit, "suspended", Stats::suspended).await?, &visit.data().client);
    let read = scope.read(|target| async move {
        let jobs = client.suspended(&target.queue, target.group_to_ask());
        jobs.limit(scope.rows).after(scope.after).await
    });
    let read = read.await?;
    let pages: Vec<_> = read.found.iter().filter(|(_, page)| !page.is_empty()).collect();
    let lists = html! {
        @for (target, page) in &pages { (list(&visit, scope, target, page)) }
        @if pages.is_empty() {
            (scope.nothing(empty(Icon::Pause, "No suspended jobs", &html! {
                "A job shows here while its handler waits for a time, a signal or its children."
            })))
        }
    };
    let subtitle = html! { "Workflows that wait, and take up no worker meanwhile." };
    Ok(scope.screen("Suspended", &read, &lists).subtitle(subtitle))
}

pub(super) fn in_words(waits: &[WaitingFor]) -> String {
    waits.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn list(
    visit: &Visit,
    scope: &Scope<'_>,
    target: &QueueGroup,
    page: &Page<SuspendedJob>,
) -> Markup {
    html! {
        section.card {
            header { h2 { (group_title(visit, target)) } }
            table.jobs {
                thead { tr { th { "Job" } th { "Payload" } th.broad { "Waits for" } th.number { "Until" } } }
                tbody {
                    @for job in page {
                        tr {
                            (job_cell(visit, job, &target.group))
                            td.long { (payload_preview(job)) }
                            td.long { span.preview { (in_words(&job.waiting_for())) } }
                            td.number data-label="Until" {
                                @if let Some(due) = job.due_at() { (relative(visit, due)) } @else { span.faint { "–" } }
                            }
                        }
                    }
                }
            }
            (scope.footer(visit.link_in("suspended", target), page.next()))
        }
    }
}
