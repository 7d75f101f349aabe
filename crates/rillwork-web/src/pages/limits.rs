//! A group's limits, and the form that overrides them.

use maud::{Markup, html};
use rillwork::Limits;

use crate::{
    actions::{group::chosen_group, rates::RateFields},
    problem::Result,
    view::{
        Screen, change_form, count_field, exact_length, group_title, number, rate_fields, rates,
        seconds_field,
    },
    visit::Visit,
};

pub(super) async fn show(visit: Visit) -> Result<Screen> {
    visit.check_may_change()?;
    let target = chosen_group(&visit).await?;
    let limits = visit.data().client.limits(&target.queue, &target.group);
    let (declared, overridden) = (limits.declared().await?, limits.get_override().await?);
    let action =
        |verb| visit.link_in("queue", &target).with("do", verb).maybe("back", visit.text("back"));
    let form = html! {
        (fields(&overridden.unwrap_or(declared)))
        div.actions {
            a.button href=(visit.back_or(visit.link_in("queue", &target))) { "Cancel" } " "
            button.button.solid { "Save" }
        }
    };
    let body = html! {
        section.card {
            header { h2 { "In force" } " " span.faint { "A blank field means no limit." } }
            (change_form("fields pairs", &action("limit"), &form))
        }
        @if overridden.is_some() {
            section.card {
                header {
                    h2 { "What the workers declare" }
                    (change_form("actions", &action("reset"), &html! { button.button { "Reset to these" } }))
                }
                dl.facts.wide { (facts(&declared)) }
            }
        }
    };
    let subtitle = html! { (group_title(&visit, &target)) " · What is saved here holds through any restart of workers." };
    Ok(Screen::new("Limits", body).subtitle(subtitle).still())
}

fn fields(limits: &Limits) -> Markup {
    html! {
        fieldset {
            legend { "The whole group" }
            (rate_fields(RateFields::OWN, limits.get_rate(), &limits.get_also_rates()))
            (count_field("Burst after a lull", "burst", limits.get_burst()))
            (count_field("Jobs at once", "concurrency", limits.get_concurrency()))
            (seconds_field("Strict priority, but for jobs older than this many seconds", "lift_after", limits.get_strict_priority()))
        }
        fieldset {
            legend { "Each key" }
            (rate_fields(RateFields::PER_KEY, limits.get_per_key_rate(), &[]))
            (count_field("Jobs under way", "key_concurrency", limits.get_per_key_concurrency()))
        }
        fieldset {
            legend { "Each tenant" }
            (rate_fields(RateFields::PER_TENANT, limits.get_per_tenant_rate(), &limits.get_also_per_tenant_rates()))
            (count_field("Jobs at once", "tenant_concurrency", limits.get_per_tenant_concurrency()))
        }
    }
}

pub(super) fn facts(limits: &Limits) -> Markup {
    let jobs = |count: u32| number(count.into());
    let strictly = |age| format!("for jobs younger than {}", exact_length(age));
    let facts = [
        ("Concurrency", limits.get_concurrency().map(jobs)),
        ("Rate", rates(limits.get_rate(), &limits.get_also_rates())),
        ("Burst", limits.get_burst().map(jobs)),
        ("Concurrency per key", limits.get_per_key_concurrency().map(jobs)),
        ("Rate per key", rates(limits.get_per_key_rate(), &[])),
        ("Concurrency per tenant", limits.get_per_tenant_concurrency().map(jobs)),
        (
            "Rate per tenant",
            rates(limits.get_per_tenant_rate(), &limits.get_also_per_tenant_rates()),
        ),
        ("Strict priority", limits.get_strict_priority().map(strictly)),
    ];
    html! {
        @for (name, value) in facts {
            div { dt { (name) } dd { (value.as_deref().unwrap_or("none")) } }
        }
    }
}
