//! Every group on every queue.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    num::NonZero,
};

use maud::{Markup, html};
use rillwork::Stats;

use super::outboxes;
use crate::{
    data::{Findings, QueueGroup, Range, Row, Trend},
    problem::{Problem, Result},
    view::{
        Icon, Screen, charts, counted, empty, filter, group_title, health, length, number, pager,
        percent, quantity, sparkline, tiles, unreadable,
    },
    visit::{Link, Visit},
};

const ROWS: usize = 100;

/// A column's heading, its name in a URL, and what it sorts by.
type Order = (&'static str, &'static str, fn(&Stats) -> u64);

const ORDERS: [Order; 6] = [
    ("Backlog", "waiting", Stats::waiting),
    ("Oldest", "oldest", |stats| stats.oldest_waiting().map_or(0, |age| age.as_secs() + 1)),
    ("Pending", "running", Stats::running),
    ("Delayed", "delayed", Stats::delayed),
    ("Suspended", "suspended", Stats::suspended),
    ("Dead", "dead", Stats::dead),
];

pub(super) async fn show(visit: Visit) -> Result<Screen> {
    let range = visit.parse::<Range>("range")?.unwrap_or_default();
    let page = visit.parse::<NonZero<usize>>("page")?.map_or(1, NonZero::get);
    let (census, reports) = visit.data().census_and_outboxes().await?;
    if census.is_empty() {
        let advice = html! {
            "A queue appears with its first job or worker. If you expected some, check the URL's "
            "database and the key prefix."
        };
        let body = html! {
            (outboxes::warning(&reports))
            (empty(Icon::Layers, "No queues yet", &advice))
            (outboxes::card(&visit, &reports))
        };
        return Ok(Screen::new("Queues", body));
    }
    let survey = visit.data().trends(&census, range).await?;
    let trends: HashMap<_, _> =
        survey.found.iter().map(|(target, trend)| (target, trend)).collect();
    let findings = visit.data().findings(&census).await?;
    let rows = selection(&visit, &census.rows)?;
    let total = Trend::sum(rows.iter().filter_map(|row| trends.get(&row.target).copied()));

    let here = visit.link_keeping("queues", &["q", "sort", "range"]);
    let shown = rows.chunks(ROWS).nth(page - 1).unwrap_or_default();
    let next = (page < rows.len().div_ceil(ROWS)).then(|| here.clone().with("page", page + 1));
    let body = html! {
        (unreadable(&census, &survey.unreadable))
        (outboxes::warning(&reports))
        (tiles(&visit, &rows, None))
        (charts(&total, range))
        section.card {
            header { h2 { "Queues and groups" } (filter(&visit, "queues", "Filter by name", &["sort", "range"])) }
            @if shown.is_empty() {
                p.note { "No queue or group matches." }
            } @else {
                (table(&visit, shown, (&trends, range), &findings))
            }
            (pager((page > 1).then(|| here.clone()), next))
        }
        (outboxes::card(&visit, &reports))
    };
    let queues = rows.iter().map(|row| &row.target.queue).collect::<HashSet<_>>();
    let subtitle = html! {
        (counted(queues.len() as u64, "queue"))
        @if let Some(text) = visit.text("q") { " matching “" (text) "”" }
    };
    Ok(Screen::new("Queues", body).subtitle(subtitle).tools(ranges(&here, range)))
}

fn selection<'a>(visit: &Visit, rows: &'a [Row]) -> Result<Vec<&'a Row>> {
    let wanted = visit.text("q").unwrap_or_default().to_lowercase();
    let matches = |row: &&Row| row.target.to_string().to_lowercase().contains(&wanted);
    let mut rows: Vec<_> = rows.iter().filter(matches).collect();
    if let Some(sort) = visit.text("sort") {
        let Some((_, _, key)) = ORDERS.iter().find(|(_, name, _)| *name == sort) else {
            let names = ORDERS.map(|(_, name, _)| name).join(", ");
            return Err(Problem::bad_request(format!("`sort` is not valid: use one of {names}")));
        };
        rows.sort_by_key(|row| Reverse(key(&row.stats)));
    }
    Ok(rows)
}

pub(super) fn ranges(here: &Link, chosen: Range) -> Markup {
    html! {
        div.segments {
            @for range in Range::ALL {
                a href=(here.clone().with("range", range.name))
                    aria-current=[(range == chosen).then_some("true")] { (range.name) }
            }
        }
    }
}

fn table(
    visit: &Visit,
    rows: &[&Row],
    (trends, range): (&HashMap<&QueueGroup, &Trend>, Range),
    findings: &Findings,
) -> Markup {
    let unsorted = visit.link_keeping("queues", &["q", "range"]);
    html! {
        table.queues {
            thead.sortable { tr {
                th { a href=(unsorted) { "Queue" } }
                th { "Status" }
                @for (heading, name, _) in ORDERS {
                    th.number aria-sort=[(visit.text("sort") == Some(name)).then_some("descending")] {
                        a href=(unsorted.clone().with("sort", name)) { (heading) }
                    }
                }
                th.number colspan="2" { "Done in " (range.name) }
                th.number { "Failed" }
            } }
            tbody {
                @for row in rows { (table_row(visit, row, trends.get(&row.target).copied(), findings)) }
            }
        }
    }
}

fn table_row(
    visit: &Visit,
    Row { target, stats }: &Row,
    trend: Option<&Trend>,
    findings: &Findings,
) -> Markup {
    let total = trend.map(Trend::total).unwrap_or_default();
    let count = |count, page| {
        html! {
            @if count == 0 {
                (quantity(count))
            } @else {
                a.alarming[page == "dead"] href=(visit.link_in(page, target)) { (number(count)) }
            }
        }
    };
    html! {
        tr {
            td.lead { (group_title(visit, target)) }
            td.state { (health(stats, &findings.about(target))) }
            td.number data-label="Backlog" {
                @if !stats.waiting_is_exact() { "≤ " } (quantity(stats.waiting()))
            }
            td.number data-label="Oldest" {
                @if let Some(age) = stats.oldest_waiting() { (length(age)) } @else { span.faint { "–" } }
            }
            td.number data-label="Pending" { (count(stats.running(), "pending")) }
            td.number data-label="Delayed" { (count(stats.delayed(), "delayed")) }
            td.number data-label="Suspended" { (count(stats.suspended(), "suspended")) }
            td.number data-label="Dead" { (count(stats.dead(), "dead")) }
            td.trend { @if let Some(trend) = trend { (sparkline(trend)) } }
            td.number data-label="Done" { (quantity(total.done)) }
            td.number data-label="Failed" {
                span.faint[total.failed == 0] { (percent(total.failed, total.attempts())) }
            }
        }
    }
}
