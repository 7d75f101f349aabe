//! The queues' gauges, in Prometheus's text format.

use std::{
    fmt::{self, Display, Formatter},
    sync::Arc,
};

use axum::{
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use rillwork::Stats;

use crate::{App, data::Census};

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// A name, its help text, and its value.
type Gauge = (&'static str, &'static str, fn(&Stats) -> String);

const GAUGES: [Gauge; 7] = [
    ("backlog_jobs", "Jobs that are due and that no worker has taken.", |stats| {
        stats.waiting().to_string()
    }),
    ("oldest_waiting_seconds", "How long the oldest waiting job has been ready, or 0.", |stats| {
        stats.oldest_waiting().unwrap_or_default().as_secs_f64().to_string()
    }),
    ("pending_jobs", "Jobs that workers hold.", |stats| stats.running().to_string()),
    ("delayed_jobs", "Delayed jobs and retries that are not due yet.", |stats| {
        stats.delayed().to_string()
    }),
    ("dead_jobs", "Dead letters.", |stats| stats.dead().to_string()),
    ("workers", "Workers whose lease has not expired.", |stats| stats.workers().to_string()),
    ("paused", "1 if the group is paused, else 0.", |stats| {
        u8::from(stats.is_paused()).to_string()
    }),
];

/// A scrape that would leave a queue out fails instead, since a missing series fires no alert.
pub(crate) async fn scrape(State(app): State<Arc<App>>) -> Response {
    let problem = match app.data.census().await {
        Ok(census) => match census.unreadable.first() {
            None => {
                let text = Exposition(&census).to_string();
                return ([(header::CONTENT_TYPE, CONTENT_TYPE)], text).into_response();
            }
            Some((queue, error)) => format!("The queue {queue:?} cannot be read: {error}\n"),
        },
        Err(error) => format!("Redis cannot be read: {error}\n"),
    };
    (StatusCode::SERVICE_UNAVAILABLE, problem).into_response()
}

struct Exposition<'a>(&'a Census);

impl Display for Exposition<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (name, help, value) in GAUGES {
            writeln!(f, "# HELP rillwork_{name} {help}\n# TYPE rillwork_{name} gauge")?;
            for row in &self.0.rows {
                // The rule for names leaves nothing that a label would have to escape.
                let (queue, group, value) = (&row.place.queue, &row.place.group, value(&row.stats));
                writeln!(f, r#"rillwork_{name}{{queue="{queue}",group="{group}"}} {value}"#)?;
            }
        }
        Ok(())
    }
}
