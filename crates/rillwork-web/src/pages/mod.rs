//! The pages, and their routes.
//!
//! A page turns a `Visit`, which is one request, into a `Screen`, which updates itself in the browser unless it is
//! *still*. A *question* is a page that asks the visitor to confirm a change, and its *answer* is the POST that makes
//! it.

mod dead;
mod delayed;
mod job;
mod jobs;
mod limits;
mod outboxes;
mod pending;
mod progress;
mod queue;
mod queues;
mod schedules;
mod scope;
mod selection;
mod suspended;
mod tenant;
mod tenants;
mod workers;

use std::sync::Arc;

use axum::{
    Router,
    body::Bytes,
    response::{IntoResponse, Redirect},
    routing::{MethodRouter, get, post},
};

use crate::{
    App,
    actions::{self, dead::Verb, once},
    problem::Result,
    view::{Screen, Tab, respond},
    visit::{Link, Visit},
};

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", page(Tab::Queues, queues::show))
        .route("/queues", page(Tab::Queues, queues::show))
        .route(
            "/queue",
            page(Tab::Queues, queue::show).merge(action(Tab::Queues, actions::group::steer)),
        )
        .route("/limits", page(Tab::Queues, limits::show))
        .route("/jobs", page(Tab::Jobs, jobs::show))
        .route(
            "/selection",
            page(Tab::Jobs, selection::ask).merge(action(Tab::Jobs, actions::selection::run)),
        )
        .route("/tenants", page(Tab::Tenants, tenants::show))
        .route(
            "/tenant",
            page(Tab::Tenants, tenant::show).merge(action(Tab::Tenants, actions::tenant::steer)),
        )
        .route("/workers", page(Tab::Workers, workers::show))
        .route("/pending", page(Tab::Pending, pending::show))
        .route("/delayed", page(Tab::Delayed, delayed::show))
        .route("/suspended", page(Tab::Suspended, suspended::show))
        .route("/schedules", page(Tab::Schedules, schedules::show))
        .route("/schedule", action(Tab::Schedules, actions::schedule::steer))
        .route("/dead", page(Tab::Dead, dead::show))
        .route("/job", page(Tab::None, job::show))
        .route("/signal", action(Tab::None, actions::job::signal))
        .route("/run-now", action(Tab::None, actions::job::run_now))
        .route(
            "/cancel",
            page(Tab::None, job::cancel::ask).merge(action(Tab::None, actions::job::cancel)),
        )
        .route("/replay", change(Verb::Replay))
        .route("/purge", change(Verb::Purge))
        .route("/progress", get(progress::show).merge(action(Tab::None, actions::long::stop)))
}

fn page<F: Future<Output = Result<Screen>> + Send>(
    tab: Tab,
    show: impl Fn(Visit) -> F + Copy + Send + Sync + 'static,
) -> MethodRouter<Arc<App>> {
    get(move |visit: Visit| async move {
        let screen = async {
            visit.data().set_clock().await?;
            show(visit.clone()).await
        };
        respond(&visit, tab, screen.await, true)
    })
}

fn action<F: Future<Output = Result<Link>> + Send>(
    tab: Tab,
    act: impl Fn(Visit) -> F + Copy + Send + Sync + 'static,
) -> MethodRouter<Arc<App>> {
    post(move |visit: Visit, form: Bytes| async move {
        match once::run(visit.clone().with_form(&form), act).await {
            Ok(next) => Redirect::to(&next.to_string()).into_response(),
            Err(problem) => respond(&visit, tab, Err(problem), false),
        }
    })
}

/// GET asks the question, and POST is the answer.
fn change(verb: Verb) -> MethodRouter<Arc<App>> {
    let answer = action(Tab::Dead, move |visit| actions::dead::run(visit, verb));
    page(Tab::Dead, move |visit| dead::confirm::show(visit, verb)).merge(answer)
}
