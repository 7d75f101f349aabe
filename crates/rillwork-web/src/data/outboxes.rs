//! What the relays have reported of their outboxes.

use std::time::Duration;

use rillwork::{Client, outbox::Report};
use tokio::time::timeout;

/// As long as the census waits for a primary, so that the two can share that wait.
const PATIENCE: Duration = Duration::from_secs(1);

/// The reports lie under one key, and a failure to read it must not hide the queues.
pub(crate) struct Outboxes {
    /// By name.
    pub(crate) reports: Vec<Report>,
    /// Why they could not be read.
    pub(crate) failure: Option<String>,
}

impl Outboxes {
    pub(super) async fn read(client: &Client) -> Self {
        let failure = match timeout(PATIENCE, client.outboxes()).await {
            Ok(Ok(reports)) => return Self { reports, failure: None },
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("the server that has them did not answer within {PATIENCE:?}"),
        };
        Self { reports: Vec::new(), failure: Some(failure) }
    }
}
