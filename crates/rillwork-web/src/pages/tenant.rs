//! One tenant, with the forms that steer it.

use maud::{Markup, html};
use rillwork::{Limits, TenantLimits};

use super::tenants::{state, waiting};
use crate::{
    actions::{
        rates::RateFields,
        tenant::{chosen_tenant, link},
    },
    problem::Result,
    view::{Screen, change_form, count_field, group_title, length, number, rate_fields, rates},
    visit::{Link, Visit},
};

pub(super) async fn show(visit: Visit) -> Result<Screen> {
    let (target, name, tenant) = chosen_tenant(&visit).await?;
    let stats = tenant.stats().await?;
    let usual = visit.data().client.limits(&target.queue, target.group_to_ask()).get().await?;
    let (action, may_change) = (link(&visit, &target, name), !visit.app.read_only);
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
            (change_form("actions", &action.clone().with("do", verb), &html! { button.button { (label) } }))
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
    let fields = html! {
        (rate_fields(RateFields::OWN, own.get_rate(), &own.get_also_rates()))
        (count_field("Jobs at once", "concurrency", own.get_concurrency()))
        label { "Weight" input type="number" min="1" max="1000" name="weight" value=[own.get_weight()]; }
        div.actions { button.button.solid { "Save" } }
    };
    html! {
        section.card {
            header { h2 { "Its own limits" } " " span.faint { "A blank field leaves that to the group." } }
            (change_form("fields pairs", &action.clone().with("do", "limit"), &fields))
        }
    }
}
