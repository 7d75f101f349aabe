//! The frame around every page.

use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, html};

use super::{Icon, progress::news};
use crate::{
    actions::notice,
    assets,
    problem::{Problem, Result},
    visit::Visit,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tab {
    Queues,
    Jobs,
    Tenants,
    Workers,
    Pending,
    Delayed,
    Suspended,
    Schedules,
    Dead,
    None,
}

const TABS: [(Tab, &str, &str, Icon); 9] = [
    (Tab::Queues, "queues", "Queues", Icon::Layers),
    (Tab::Jobs, "jobs", "Jobs", Icon::Search),
    (Tab::Tenants, "tenants", "Tenants", Icon::People),
    (Tab::Workers, "workers", "Workers", Icon::Servers),
    (Tab::Pending, "pending", "Pending", Icon::Play),
    (Tab::Delayed, "delayed", "Delayed", Icon::Clock),
    (Tab::Suspended, "suspended", "Suspended", Icon::Pause),
    (Tab::Schedules, "schedules", "Schedules", Icon::Calendar),
    (Tab::Dead, "dead", "Dead", Icon::Warning),
];

/// What a page puts in the frame.
pub(crate) struct Screen {
    title: String,
    subtitle: Markup,
    tools: Markup,
    body: Markup,
    is_live: bool,
}

impl Screen {
    pub(crate) fn new(title: impl Into<String>, body: Markup) -> Self {
        Self { title: title.into(), subtitle: html! {}, tools: html! {}, body, is_live: true }
    }

    pub(crate) fn subtitle(self, subtitle: Markup) -> Self {
        Self { subtitle, ..self }
    }

    /// Controls beside the title.
    pub(crate) fn tools(self, tools: Markup) -> Self {
        Self { tools, ..self }
    }

    /// Keeps the page from updating itself.
    pub(crate) fn still(self) -> Self {
        Self { is_live: false, ..self }
    }

    fn of_problem(visit: &Visit, problem: &Problem, may_retry: bool) -> Self {
        let is_live = may_retry && problem.may_pass;
        let body = html! {
            section.card.empty.bad #problem {
                (Icon::Warning)
                p.message { (problem.detail) }
                @if is_live {
                    p { "This page keeps trying. " code { "rillwork doctor" } " may say more." }
                }
                a.button href=(visit.back_or(visit.link("queues"))) {
                    @if visit.text("back").is_some() { "Go back" } @else { "Go to the queues" }
                }
            }
        };
        Self { is_live, ..Self::new(problem.title, body) }
    }
}

/// `may_retry` says whether the request is one that the browser can repeat by itself.
pub(crate) fn respond(
    visit: &Visit,
    tab: Tab,
    screen: Result<Screen>,
    may_retry: bool,
) -> Response {
    let (status, screen) = match screen {
        Ok(screen) => (StatusCode::OK, screen),
        Err(problem) => (problem.status, Screen::of_problem(visit, &problem, may_retry)),
    };
    (status, Html(document(visit, tab, &screen).into_string())).into_response()
}

fn document(visit: &Visit, tab: Tab, screen: &Screen) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (screen.title) " · rillwork" }
                link rel="icon" href=(assets::link(visit, "icon.svg"));
                link rel="stylesheet" href=(assets::link(visit, "style.css"));
                script type="module" src=(assets::link(visit, "live.js")) {}
                script type="module" src=(assets::link(visit, "controls.js")) {}
                @if tab == Tab::Jobs { script type="module" src=(assets::link(visit, "scan.js")) {} }
            }
            body {
                (sidebar(visit, tab))
                div.content {
                    p.banner #stale role="alert" hidden { span {} span aria-live="off" {} }
                    @if let Some(notice) = notice::of(visit) {
                        p.banner.good #notice role="status" { (notice) }
                    }
                    main data-live[screen.is_live] {
                        header.heading {
                            div { h1 { (screen.title) } p.subtitle { (screen.subtitle) } }
                            div.tools { (screen.tools) }
                        }
                        (news(visit))
                        (screen.body)
                    }
                }
            }
        }
    }
}

fn sidebar(visit: &Visit, current: Tab) -> Markup {
    html! {
        aside {
            a.brand href=(visit.link("queues")) {
                img src=(assets::link(visit, "icon.svg")) alt="" width="26" height="26";
                span { "rillwork" }
            }
            form.search action=(visit.link("jobs")) role="search" {
                (Icon::Search)
                input type="search" name="q" placeholder="Tag, id or handle" required
                    aria-label="Find jobs by a tag, an id or a handle" autocomplete="off";
            }
            nav {
                @for (tab, page, label, icon) in TABS {
                    a href=(visit.link(page)) aria-current=[(tab == current).then_some("page")] {
                        (icon) span { (label) }
                    }
                }
            }
            div.status {
                button #live type="button" title="Pause or resume updates" hidden { "Live" }
                @if visit.app.read_only { span.badge { "Read-only" } }
            }
        }
    }
}
