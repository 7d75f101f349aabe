//! A dashboard with Prometheus metrics, and an HTTP [API](Api) for rillwork, each as an axum [`Router`].
//!
//! ```no_run
//! # async fn example(client: rillwork::Client) {
//! use rillwork_web::Dashboard;
//!
//! let dashboard = Dashboard::new(client).allow_host("admin.example.com").router();
//! let app: axum::Router = axum::Router::new().nest_service("/jobs", dashboard);
//! # }
//! ```
//!
//! The dashboard shows payloads and can delete jobs, so put it behind your own login or give it a
//! [token](Dashboard::token).

mod actions;
mod api;
mod assets;
mod data;
mod guard;
mod metrics;
mod pages;
#[doc(hidden)]
pub mod parse;
mod problem;
mod selection;
mod view;
mod visit;

use std::{fmt, sync::Arc};

use axum::{Router, middleware, routing::get};
use rillwork::Client;

pub use crate::api::Api;
use crate::{
    actions::{long::LongActions, once::Answers},
    data::Data,
    guard::Rules,
};

/// Builds the dashboard's [`Router`].
#[derive(Clone)]
#[must_use]
pub struct Dashboard {
    client: Client,
    rules: Rules,
    metrics: bool,
}

/// What every request shares.
struct App {
    data: Data,
    read_only: bool,
    long_actions: LongActions,
    answers: Answers,
}

impl Dashboard {
    /// A dashboard of the queues under this client's prefix.
    pub fn new(client: Client) -> Self {
        Self { client, rules: Rules::default(), metrics: true }
    }

    /// Hides every button, and refuses every change. Off by default.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.rules.read_only = read_only;
        self
    }

    /// Makes every route need this token: as `Authorization: Bearer TOKEN`, or from a browser as the
    /// password, with any user name. Space around it is ignored, and an empty one lets nobody in.
    ///
    /// It travels as plain text, so use HTTPS beyond a network that you trust.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.rules.token = Some(token.into().trim().to_owned());
        self
    }

    /// Answers to this host name too, on any port, or with `"*"` to every name. Call it once for each.
    ///
    /// By default the dashboard answers only to `localhost` and to IP addresses, so that a web page
    /// cannot reach it by DNS rebinding. Any other name gets a 403 that says what to call. With a
    /// [token](Self::token) every name is accepted, until this is called.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.rules.hosts.push(guard::host_name(&name.into()));
        self
    }

    /// Whether `/metrics` serves the queues' gauges to Prometheus. On by default.
    pub fn metrics(self, metrics: bool) -> Self {
        Self { metrics, ..self }
    }

    /// The routes, to serve as they are or to mount under any path.
    ///
    /// [`Router::nest_service`] answers at that path with and without a trailing slash.
    /// [`Router::nest`] works too, but axum then matches the path only as you spelled it.
    pub fn router(self) -> Router {
        let app = App {
            data: Data::new(self.client),
            read_only: self.rules.read_only,
            long_actions: LongActions::default(),
            answers: Answers::new(),
        };
        let mut routes = pages::routes().merge(assets::routes());
        if self.metrics {
            routes = routes.route("/metrics", get(metrics::scrape));
        }
        routes
            .layer(middleware::from_fn_with_state(Arc::new(self.rules), guard::guard))
            .with_state(Arc::new(app))
    }
}

impl fmt::Debug for Dashboard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dashboard")
            .field("client", &self.client)
            .field("read_only", &self.rules.read_only)
            .field("has_token", &self.rules.token.is_some())
            .field("hosts", &self.rules.hosts)
            .field("metrics", &self.metrics)
            .finish()
    }
}
