//! Each group's tenants, by backlog.

use maud::{Markup, html};
use rillwork::{TenantStats, Tenants};

use crate::{
    actions,
    data::QueueGroup,
    problem::Result,
    view::{
        Icon, Screen, Tone, badge, counted, empty, group_title, left_out, length, number, picker,
        quantity, rates, unreadable,
    },
    visit::Visit,
};

const MOST_LISTS: usize = 10;
const ROWS_OF_ONE: usize = 100;
const ROWS_OF_EACH: usize = 10;

pub(super) async fn show(visit: Visit) -> Result<Screen> {
    let (chosen, census) = (visit.target().await?, visit.data().census().await?);
    let all = visit.data().tenants(&census).await?;
    let is_shown = |(target, tenants): &&(QueueGroup, Tenants)| match &chosen {
        Some(chosen) => chosen == target,
        None => !tenants.by_backlog().is_empty(),
    };
    let lists: Vec<_> = all.found.iter().filter(is_shown).collect();
    let rows = if chosen.is_some() { ROWS_OF_ONE } else { ROWS_OF_EACH };
    let body = html! {
        (unreadable(&census, &all.unreadable))
        @for (target, tenants) in lists.iter().take(MOST_LISTS) { (list(&visit, target, tenants, rows)) }
        (left_out(lists.len(), MOST_LISTS, "group", "Choose a queue above."))
        @if lists.is_empty() {
            (empty(Icon::People, "No tenants", &html! {
                "A tenant shows here while it has jobs, a pause or limits of its own."
            }))
        }
    };
    let tools = picker(&visit, "tenants", &census, chosen.as_ref());
    let subtitle =
        html! { "Whom the jobs are for. They take turns, so one's backlog holds up no other." };
    Ok(Screen::new("Tenants", body).subtitle(subtitle).tools(tools))
}

fn list(visit: &Visit, target: &QueueGroup, tenants: &Tenants, rows: usize) -> Markup {
    let all = tenants.by_backlog();
    html! {
        section.card {
            header {
                h2 { (group_title(visit, target)) } " "
                form.search action=(visit.link("tenant")) {
                    (Icon::Search)
                    input type="hidden" name="queue" value=(target);
                    input type="search" name="tenant" placeholder="Go to a tenant" required
                        aria-label="A tenant's name" autocomplete="off";
                }
            }
            table {
                thead { tr {
                    th { "Tenant" } th { "State" } th.number { "Waiting" } th.number { "Oldest" }
                    th.number { "Running" } th.number { "Weight" } th { "Own limits" }
                } }
                tbody { @for tenant in all.iter().take(rows) { (row(visit, target, tenant)) } }
            }
            @if all.len() > rows && rows < ROWS_OF_ONE {
                footer { a.button href=(visit.link_in("tenants", target)) { "Show more" } }
            } @else if all.len() > rows {
                footer { span.faint { "These are the first " (rows) " of " (counted(all.len() as u64, "tenant")) "." } }
            }
        }
    }
}

fn row(visit: &Visit, target: &QueueGroup, tenant: &TenantStats) -> Markup {
    let limits = tenant.limits();
    let at_once = limits.get_concurrency().map(|jobs| format!("{} at once", number(jobs.into())));
    let own: Vec<_> =
        rates(limits.get_rate(), &limits.get_also_rates()).into_iter().chain(at_once).collect();
    html! {
        tr {
            td.lead { a.name.preview href=(actions::tenant::link(visit, target, tenant.name())) { (tenant.name()) } }
            td.state { (state(tenant)) }
            td.number data-label="Waiting" { (waiting(tenant)) }
            td.number data-label="Oldest" { (tenant.oldest_waiting().map_or("–".to_owned(), length)) }
            td.number data-label="Running" { (quantity(tenant.running())) }
            td.number data-label="Weight" { (limits.get_weight().unwrap_or(1)) }
            td.long { (own.join(", ")) }
        }
    }
}

pub(super) fn waiting(tenant: &TenantStats) -> Markup {
    html! { @if !tenant.waiting_is_exact() { "≥ " } (quantity(tenant.waiting())) }
}

pub(super) fn state(tenant: &TenantStats) -> Markup {
    match tenant.resumes_in() {
        Some(time) => badge(Tone::Warn, &format!("Paused for {}", length(time))),
        None if tenant.is_paused() => badge(Tone::Warn, "Paused"),
        None if tenant.waiting() + tenant.running() == 0 => badge(Tone::Plain, "Idle"),
        None => badge(Tone::Good, "Active"),
    }
}
