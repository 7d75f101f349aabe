//! Reports of SQL outboxes that give every outbox gauge something to show, and every outbox alert a cause.

use std::time::Duration;

use rillwork::{Client, outbox::Report};
use testbed::Server;
use tokio::time;

use crate::prometheus::now;

pub(crate) const KEY: &str = "rill:outboxes";
pub(crate) const BEHIND: &str = "behind";
/// This name needs escaping, and Prometheus has to read it back unchanged.
pub(crate) const WITH_BAD_ROWS: &str = r#"bad "rows" \ {é}"#;
pub(crate) const SILENT: &str = "silent";

/// Reports as relays would.
pub(crate) fn report(server: &Server, client: &Client) {
    // The silent outbox has old rows too, which must not set off the alert for old rows as well.
    let hour_ago = (now() - 3600.0) * 1000.0;
    let last = format!(r#"{hour_ago:.0} {{"unsent":5,"oldest_unsent_ms":600000}}"#);
    server.run(&["HSET", KEY, SILENT, &last]);

    let reports = [
        Report::new("healthy", 3, Some(Duration::from_millis(200)), 0),
        Report::new(BEHIND, 900, Some(Duration::from_secs(600)), 0),
        Report::new(WITH_BAD_ROWS, 0, None, 2),
    ];
    let client = client.clone();
    tokio::spawn(async move {
        // The reports go on for longer than the checks may take.
        let mut ticks = time::interval(Duration::from_secs(5));
        for _ in 0..60 {
            ticks.tick().await;
            for report in &reports {
                report.publish(&client).await.expect("Redis is up");
            }
        }
    });
}
