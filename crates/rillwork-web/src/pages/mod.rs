//! The pages, and their routes.

mod cancel;
mod confirm;
mod dead;
mod delayed;
mod job;
mod pending;
mod queue;
mod queues;
mod schedules;
mod scope;
mod suspended;
mod tenant;
mod tenants;
mod timeline;
mod workers;
mod workflow;

use std::sync::Arc;

use axum::{
    Router,
    body::Bytes,
    response::{IntoResponse, Redirect},
    routing::{MethodRouter, get, post},
};

use crate::{
    App, actions,
    problem::Result,
    steering,
    sweep::{self, Verb},
    view::{Screen, Tab, respond},
    visit::Visit,
};

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", page(Tab::Queues, queues::show))
        .route("/queues", page(Tab::Queues, queues::show))
        .route("/queue", page(Tab::Queues, queue::show))
        .route("/tenants", page(Tab::Tenants, tenants::show))
        .route(
            "/tenant",
            page(Tab::Tenants, tenant::show).merge(action(Tab::Tenants, steering::steer)),
        )
        .route("/workers", page(Tab::Workers, workers::show))
        .route("/pending", page(Tab::Pending, pending::show))
        .route("/delayed", page(Tab::Delayed, delayed::show))
        .route("/suspended", page(Tab::Suspended, suspended::show))
        .route("/schedules", page(Tab::Schedules, schedules::show))
        .route("/dead", page(Tab::Dead, dead::show))
        .route("/job", page(Tab::None, job::show))
        .route("/signal", action(Tab::None, actions::signal))
        .route("/cancel", page(Tab::None, cancel::ask).merge(action(Tab::None, actions::cancel)))
        .route("/replay", change(Verb::Replay))
        .route("/purge", change(Verb::Purge))
}

fn page<F: Future<Output = Result<Screen>> + Send>(
    tab: Tab,
    show: impl Fn(Visit) -> F + Copy + Send + Sync + 'static,
) -> MethodRouter<Arc<App>> {
    get(move |visit: Visit| async move {
        let screen = show(visit.clone()).await;
        respond(&visit, tab, screen, true)
    })
}

fn action<F: Future<Output = Result<Redirect>> + Send>(
    tab: Tab,
    act: impl Fn(Visit) -> F + Copy + Send + Sync + 'static,
) -> MethodRouter<Arc<App>> {
    post(move |visit: Visit, form: Bytes| async move {
        match act(visit.clone().with_form(&form)).await {
            Ok(back) => back.into_response(),
            Err(problem) => respond(&visit, tab, Err(problem), false),
        }
    })
}

/// GET asks the question, and POST is the answer.
fn change(verb: Verb) -> MethodRouter<Arc<App>> {
    let answer = action(Tab::Dead, move |visit| sweep::run(visit, verb));
    page(Tab::Dead, move |visit| confirm::show(visit, verb)).merge(answer)
}
