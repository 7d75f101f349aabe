//! The pages, and their routes.

mod confirm;
mod dead;
mod delayed;
mod job;
mod pending;
mod queue;
mod queues;
mod schedules;
mod scope;
mod timeline;
mod workers;

use std::sync::Arc;

use axum::{
    Router,
    response::IntoResponse,
    routing::{MethodRouter, get},
};

use crate::{
    App,
    problem::Result,
    sweep::{self, Verb},
    view::{Screen, Tab, respond},
    visit::Visit,
};

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", page(Tab::Queues, queues::show))
        .route("/queues", page(Tab::Queues, queues::show))
        .route("/queue", page(Tab::Queues, queue::show))
        .route("/workers", page(Tab::Workers, workers::show))
        .route("/pending", page(Tab::Pending, pending::show))
        .route("/delayed", page(Tab::Delayed, delayed::show))
        .route("/schedules", page(Tab::Schedules, schedules::show))
        .route("/dead", page(Tab::Dead, dead::show))
        .route("/job", page(Tab::None, job::show))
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

/// GET asks the question, and POST is the answer.
fn change(verb: Verb) -> MethodRouter<Arc<App>> {
    page(Tab::Dead, move |visit| confirm::show(visit, verb)).post(move |visit: Visit| async move {
        match sweep::run(visit.clone(), verb).await {
            Ok(back) => back.into_response(),
            Err(problem) => respond(&visit, Tab::Dead, Err(problem), false),
        }
    })
}
