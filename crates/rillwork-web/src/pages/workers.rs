//! The workers, each with the queues that it serves.

use std::collections::BTreeMap;

use maud::{Markup, html};
use rillwork::WorkerInfo;

use crate::{
    data::{Crew, QueueGroup},
    problem::Result,
    view::{
        Icon, Screen, Tone, badge, empty, left_out, length, number, quantity, relative, unreadable,
    },
    visit::Visit,
};

const MOST_WORKERS: usize = 500;
const MOST_QUEUES: usize = 6;

pub(super) async fn show(visit: Visit) -> Result<Screen> {
    let census = visit.data().census().await?;
    let survey = visit.data().workers(&census).await?;
    let body = html! {
        (unreadable(&census, &survey.unreadable))
        @if survey.found.iter().all(|(_, crew)| crew.is_empty()) {
            (empty(Icon::Servers, "No workers", &html! {
                "Jobs wait until a program calls " code { "Worker::run" } " with a handler for them."
            }))
        } @else {
            section.card { (table(&visit, &survey.found)) }
        }
    };
    let subtitle = html! { "One that dies is silent until others have taken over its jobs, and then shows as lost for a day." };
    Ok(Screen::new("Workers", body).subtitle(subtitle))
}

pub(super) fn table(visit: &Visit, found: &[(QueueGroup, Crew)]) -> Markup {
    // The lost ones come last. One that is still present on any queue is not among them.
    let mut workers = BTreeMap::<_, Vec<_>>::new();
    for is_lost in [false, true] {
        for (target, crew) in found {
            for info in if is_lost { &crew.lost } else { &crew.present } {
                if !is_lost || !workers.contains_key(&(false, &target.group, info.name())) {
                    workers
                        .entry((is_lost, &target.group, info.name()))
                        .or_default()
                        .push((target, info));
                }
            }
        }
    }
    html! {
        table {
            thead { tr {
                th { "Worker" } th { "Status" } th { "Queues" } th.number { "Jobs held" }
                th.number { "Heartbeat" } th.number { "In contact since" } th.number { "Lease" }
            } }
            tbody { @for ((is_lost, ..), on_queues) in workers.iter().take(MOST_WORKERS) { (row(visit, on_queues, *is_lost)) } }
        }
        @if found.iter().flat_map(|(_, crew)| &crew.present).any(|info| overdue_attempts(info) > 0) {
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
fn row(visit: &Visit, on_queues: &[(&QueueGroup, &WorkerInfo)], is_lost: bool) -> Markup {
    let Some((target, info)) = on_queues.iter().max_by_key(|(_, info)| info.last_seen()) else {
        return html! {};
    };
    let overdue: u64 = on_queues.iter().map(|(_, info)| overdue_attempts(info)).sum();
    let held = on_queues.iter().map(|(_, info)| info.running()).sum();
    let only_queue = Some(target).filter(|_| on_queues.len() == 1);
    let jobs = visit.link("pending").with("worker", info.name()).maybe("queue", only_queue);
    html! {
        tr data-key={ (info.name()) "@" (target.group) } {
            td.lead { span.name { (info.name()) } " " span.group { (target.group) } }
            td.state {
                @if is_lost {
                    (badge(Tone::Warn, "Lost"))
                } @else if !info.is_alive() {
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
            td.number data-label="Jobs held" {
                @if held == 0 { (quantity(held)) } @else { a.link href=(jobs) { (number(held)) } }
            }
            td.number data-label="Heartbeat" { (relative(visit, info.last_seen())) }
            td.number data-label="Since" { (relative(visit, info.in_contact_since())) }
            td.number data-label="Lease" { (length(info.lease())) }
        }
    }
}
