//! One tenant, with the forms that steer it.

use maud::{Markup, html};
use rillwork::{Limits, TenantLimits};

use super::tenants::{state, waiting};
use crate::{
    problem::Result,
    steering::{self, RATE_FIELDS},
    view::{Screen, group_title, length, number, rates},
    visit::{Link, Visit},
};

pub(super) async fn show(visit: Visit) -> Result<Screen> {
    let (target, name, tenant) = steering::chosen_tenant(&visit).await?;
    let stats = tenant.stats().await?;
    let usual = visit.data().client.limits(&target.queue, target.group_to_ask()).get().await?;
    let (action, may_change) = (steering::link(&visit, &target, name), !visit.app.read_only);
    let body = html! {
        section.card {
            header { h2 { "Now" } }
            dl.facts.wide {
                div { dt { "Waiting" } dd { (waiting(&stats)) } }
                div { dt { "Oldest" } dd { (stats.oldest_waiting().map_or("–".to_owned(), length)) } }
                div { dt { "Running" } dd { (number(stats.running())) } }
                (in_force(stats.limits(), &usual))
            }
        }
        @if may_change { (limits_form(stats.limits(), &action)) }
    };
    let (verb, label) = if stats.is_paused() { ("resume", "Resume") } else { ("pause", "Pause") };
    let tools = html! {
        @if may_change {
            form.actions method="post" action=(action.clone().with("do", verb)) { button.button { (label) } }
        }
    };
    let subtitle = html! { "A tenant of " (group_title(&visit, &target)) " " (state(&stats)) };
    Ok(Screen::new(name, body).subtitle(subtitle).tools(tools))
}

fn in_force(own: TenantLimits, usual: &Limits) -> Markup {
    let jobs = |count: u32| number(count.into());
    let facts = [
        (
            "Rate",
            rates(own.get_rate(), &own.get_also_rates()),
            rates(usual.get_per_tenant_rate(), &usual.get_also_per_tenant_rates()),
        ),
        (
            "Concurrency",
            own.get_concurrency().map(jobs),
            usual.get_per_tenant_concurrency().map(jobs),
        ),
        ("Weight", own.get_weight().map(jobs), Some(jobs(1))),
    ];
    html! {
        @for (name, own, usual) in facts {
            div { dt { (name) } dd {
                @if let Some(own) = own { (own) " " span.faint { "(its own)" } }
                @else { (usual.as_deref().unwrap_or("none")) }
            } }
        }
    }
}

fn limits_form(own: TenantLimits, action: &Link) -> Markup {
    let set: Vec<_> = own.get_rate().into_iter().chain(own.get_also_rates()).collect();
    html! {
        section.card {
            header { h2 { "Its own limits" } " " span.faint { "A blank field leaves that to the group." } }
            form.fields.pairs method="post" action=(action.clone().with("do", "limit")) {
                @for (index, (count, seconds)) in RATE_FIELDS.into_iter().enumerate().take(set.len() + 1) {
                    @let rate = set.get(index);
                    label {
                        @if index == 0 { "Starts, evenly spaced" } @else { "Also at most" }
                        input type="number" min="1" name=(count) value=[rate.map(|rate| rate.0)];
                    }
                    label {
                        "In this many seconds"
                        input type="number" min="0.001" step="any" name=(seconds)
                            value=(rate.map_or(if index == 0 { 1.0 } else { 60.0 }, |rate| rate.1.as_secs_f64()));
                    }
                }
                label { "Jobs at once" input type="number" min="1" name="concurrency" value=[own.get_concurrency()]; }
                label { "Weight" input type="number" min="1" max="1000" name="weight" value=[own.get_weight()]; }
                div.actions { button.button.solid { "Save" } }
            }
        }
    }
}
