//! The workers, each with the queues that it serves.

use std::collections::BTreeMap;

use maud::{Markup, html};
use rillwork::WorkerInfo;

use crate::{
    data::QueueGroup,
    problem::Result,
    view::{Icon, Screen, Tone, badge, empty, left_out, length, quantity, relative, unreadable},
    visit::Visit,
};

const MOST_WORKERS: usize = 500;
const MOST_QUEUES: usize = 6;

pub(super) async fn show(visit: Visit) -> Result<Screen> {
    let census = visit.data().census().await?;
    let survey = visit.data().workers(&census).await?;
    let body = html! {
        (unreadable(census.unreadable.iter().chain(&survey.unreadable)))
        @if survey.found.iter().all(|(_, workers)| workers.is_empty()) {
            (empty(Icon::Servers, "No workers", &html! {
                "Jobs wait until a program calls " code { "Worker::run" } " with a handler for them."
            }))
        } @else {
            section.card { (table(&visit, &survey.found)) }
        }
    };
    let subtitle = html! { "A silent worker stays here until others have taken over its jobs." };
    Ok(Screen::new("Workers", body).subtitle(subtitle))
}

pub(super) fn table(visit: &Visit, found: &[(QueueGroup, Vec<WorkerInfo>)]) -> Markup {
    let mut workers = BTreeMap::<_, Vec<_>>::new();
    for (target, infos) in found {
        for info in infos {
            workers.entry((&target.group, info.name())).or_default().push((target, info));
        }
    }
    html! {
        table {
            thead { tr {
                th { "Worker" } th { "Status" } th { "Queues" } th.number { "Jobs held" }
                th.number { "Heartbeat" } th.number { "In contact since" } th.number { "Lease" }
            } }
            tbody { @for on_queues in workers.values().take(MOST_WORKERS) { (row(visit, on_queues)) } }
        }
        @if found.iter().flat_map(|(_, infos)| infos).any(|info| overdue_attempts(info) > 0) {
            p.note {
                "An overdue attempt is far past its timeout, since its handler never yields. It keeps "
                "its job until it ends or its worker is restarted."
            }
        }
        (left_out(workers.len(), MOST_WORKERS, "worker", "Each queue's page has its own."))
    }
}

/// A silent worker's last report is out of date.
fn overdue_attempts(info: &WorkerInfo) -> u64 {
    if info.is_alive() { info.overdue_attempts() } else { 0 }
}

/// One worker, as each of its queues knows it.
fn row(visit: &Visit, on_queues: &[(&QueueGroup, &WorkerInfo)]) -> Markup {
    let Some((target, info)) = on_queues.iter().max_by_key(|(_, info)| info.last_seen()) else {
        return html! {};
    };
    let overdue: u64 = on_queues.iter().map(|(_, info)| overdue_attempts(info)).sum();
    html! {
        tr {
            td.lead { span.name { (info.name()) } " " span.group { (target.group) } }
            td.state {
                @if !info.is_alive() {
                    (badge(Tone::Bad, "Silent"))
                } @else if overdue > 0 {
                    (badge(Tone::Warn, &format!("{overdue} overdue")))
                } @else {
                    (badge(Tone::Good, "Alive"))
                }
            }
            td.long data-label="Queues" {
                @for (target, _) in on_queues.iter().take(MOST_QUEUES) {
                    a.chip href=(visit.link_in("queue", target)) { (target.queue) } " "
                }
                @if on_queues.len() > MOST_QUEUES {
                    span.faint { "and " (on_queues.len() - MOST_QUEUES) " more" }
                }
            }
            td.number data-label="Jobs held" { (quantity(on_queues.iter().map(|(_, info)| info.running()).sum())) }
            td.number data-label="Heartbeat" { (relative(info.last_seen())) }
            td.number data-label="Since" { (relative(info.in_contact_since())) }
            td.number data-label="Lease" { (length(info.lease())) }
        }
    }
}
