//! One group on one queue.

use maud::{Markup, html};
use rillwork::{Client, Limits};

use super::{queues::ranges, workers};
use crate::{
    data::{QueueGroup, Range, Row},
    problem::Result,
    view::{Screen, charts, counted, health, number, rates, tiles},
    visit::Visit,
};

pub(super) async fn show(visit: Visit) -> Result<Screen> {
    let range = visit.parse::<Range>("range")?.unwrap_or_default();
    let (target, client) = (visit.required_target().await?, &visit.data().client);
    let (queue, group) = (&target.queue, target.group_to_ask());
    let (row, limits) = read_group(client, &target).await?;
    let trend = visit.data().trend(&target, range).await?;
    let (shards, cap) = (client.shards(queue).await?, client.max_backlog(queue).await?);
    let format = client.queue_format(queue).await?;
    let workers_here = [(target.clone(), client.workers(queue, group).await?)];

    let body = html! {
        (advice(&row))
        (tiles(&visit, &[&row], Some(&target)))
        (charts(&trend, range))
        section.card {
            header { h2 { "Limits" } }
            dl.facts.wide {
                (limit_facts(&limits))
                div { dt { "Backlog cap" } dd { (cap.map_or("none".to_owned(), number)) } }
                div { dt { "Shards" } dd { (shards) } }
                div { dt { "Format" } dd { (format) } }
            }
        }
        @if !workers_here[0].1.is_empty() {
            section.card { header { h2 { "Workers" } } (workers::table(&visit, &workers_here)) }
        }
    };
    let subtitle = html! {
        @if !target.group.is_empty() { "Group " b { (target.group) } " " } (health(&row.stats))
    };
    let tools = ranges(&visit.link_in("queue", &target), range);
    Ok(Screen::new(queue, body).subtitle(subtitle).tools(tools))
}

async fn read_group(client: &Client, target: &QueueGroup) -> Result<(Row, Limits)> {
    let (queue, group) = (&target.queue, target.group_to_ask());
    if target.group.is_empty()
        && let Some(row) = Row::read_all(client.queue_info(queue).await?).await?.pop()
    {
        return Ok((row, Limits::new()));
    }
    let row = Row { stats: client.stats(queue, group).await?, target: target.clone() };
    Ok((row, client.limits(queue, group).get().await?))
}

/// Why jobs are not running, where the counts show it.
fn advice(Row { target, stats }: &Row) -> Markup {
    html! {
        @if stats.is_paused() {
            p.banner.warn {
                "This group is paused, so it starts no job. "
                code { "rillwork resume " (target.queue) " --group " (target.group) } " ends that."
            }
        } @else if target.group.is_empty() {
            p.banner.warn { "No worker has ever joined this queue. Its jobs wait for the first." }
        } @else if stats.workers() == 0 && stats.waiting() + stats.running() > 0 {
            p.banner.bad {
                "This group has jobs and no live worker. Start one, or delete the group if it is no "
                "longer used, since it keeps every job in memory."
            }
        }
        @if stats.dead_dropped() > 0 {
            p.banner.warn {
                "The cap on dead letters has dropped " (counted(stats.dead_dropped(), "letter")) "."
            }
        }
    }
}

fn limit_facts(limits: &Limits) -> Markup {
    let jobs = |count: u32| number(count.into());
    let facts = [
        ("Concurrency", limits.get_concurrency().map(jobs)),
        ("Rate", rates(limits.get_rate(), &limits.get_also_rates())),
        ("Concurrency per key", limits.get_per_key_concurrency().map(jobs)),
        ("Rate per key", rates(limits.get_per_key_rate(), &[])),
        ("Concurrency per tenant", limits.get_per_tenant_concurrency().map(jobs)),
        (
            "Rate per tenant",
            rates(limits.get_per_tenant_rate(), &limits.get_also_per_tenant_rates()),
        ),
    ];
    html! {
        @for (name, value) in facts {
            div { dt { (name) } dd { (value.as_deref().unwrap_or("none")) } }
        }
    }
}
