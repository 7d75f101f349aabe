//! The pages.

use std::sync::Arc;

use axum::{extract::State, http::StatusCode, response::Html};
use maud::{DOCTYPE, html};

use crate::App;

pub(crate) async fn queues(
    State(app): State<Arc<App>>,
) -> Result<Html<String>, (StatusCode, String)> {
    let census = app.data.census().await;
    let census = census.map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?;
    let page = html! {
        (DOCTYPE)
        title { "Queues · rillwork" }
        table {
            tr { th { "Queue" } th { "Group" } th { "Waiting" } }
            @for row in &census.rows {
                tr { td { (row.place.queue) } td { (row.place.group) } td { (row.stats.waiting()) } }
            }
        }
    };
    Ok(Html(page.into_string()))
}
