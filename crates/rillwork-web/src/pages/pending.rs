//! The jobs that workers hold.

use maud::{Markup, html};
use rillwork::{Page, PendingEntries, PendingEntry, Stats};

use super::scope::Scope;
use crate::{
    data::QueueGroup,
    problem::Result,
    view::{Icon, Screen, counted, empty, group_title, job_cell, length, payload_preview},
    visit::Visit,
};

pub(super) async fn show(visit: Visit) -> Result<Screen> {
    let (mut scope, worker) =
        (Scope::new(&visit, "pending", Stats::running).await?, visit.text("worker"));
    if let Some(worker) = worker {
        let crews = visit.data().workers(&scope.census).await?;
        let held = crews.found.iter().filter_map(|(target, crew)| {
            let jobs = crew.present.iter().find(|it| it.name() == worker)?.running();
            (jobs > 0).then(|| (target.clone(), jobs))
        });
        scope.ranked = held.collect();
    }
    let read = scope.read(|target| {
        let entries = visit.data().client.xpending(&target.queue, target.group_to_ask()).entries();
        let entries = worker.into_iter().fold(entries, PendingEntries::consumer);
        entries.limit(scope.rows).after(scope.after).into_future()
    });
    let read = read.await?;
    let lists = html! {
        @for (target, page) in read.found.iter().filter(|(_, page)| !page.is_empty()) {
            (list(&visit, &scope, target, page))
        }
        @if read.found.iter().all(|(_, page)| page.is_empty()) {
            (scope.nothing(empty(Icon::Play, "No pending jobs", &html! {
                @if worker.is_some() { "This worker holds no job just now." } @else { "No worker holds a job just now." }
            })))
        }
    };
    let subtitle = html! {
        "Jobs that " @if let Some(worker) = worker { b { (worker) } " has" } @else { "workers have" }
        " taken and not finished, oldest first."
    };
    Ok(scope.screen("Pending", &read, &lists).subtitle(subtitle))
}

fn list(
    visit: &Visit,
    scope: &Scope<'_>,
    target: &QueueGroup,
    page: &Page<PendingEntry>,
) -> Markup {
    html! {
        section.card {
            header {
                h2 { (group_title(visit, target)) } " "
                span.faint { (counted(scope.count_in(target).max(page.len() as u64), "job")) }
            }
            table.jobs {
                thead { tr {
                    th { "Job" } th { "Payload" } th.broad { "Worker" }
                    th.number { "Attempt" }
                    th.number title="Above 1, it was taken over from a silent worker" { "Deliveries" }
                    th.number title="Since it was delivered or its lease was renewed" { "Idle" }
                } }
                tbody {
                    @for entry in page {
                        tr {
                            (job_cell(visit, entry, &target.group))
                            td.long { (payload_preview(entry)) }
                            td.long data-label="Worker" { (entry.consumer()) }
                            td.number data-label="Attempt" { (entry.failures().saturating_add(1)) }
                            td.number data-label="Deliveries" { (entry.deliveries()) }
                            td.number data-label="Idle" { (length(entry.idle())) }
                        }
                    }
                }
            }
            (scope.footer(visit.link_in("pending", target).maybe("worker", visit.text("worker")), page.next()))
        }
    }
}
