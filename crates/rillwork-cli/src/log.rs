//! Shows what the libraries log during a long-running command, such as the dashboard or a relay.

use std::io::{self, Write};

use rillwork::Client;
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::output::notice;

pub(crate) fn start(client: &Client) {
    let wanted = Targets::new()
        .with_default(Level::WARN)
        .with_targets(["rillwork_sql", "rillwork_web"].map(|name| (name, Level::INFO)));
    let lines = fmt::layer().with_target(false).with_writer(|| Notices);
    tracing_subscriber::registry().with(lines).with(wanted).init();
    if client.skips_tls_verification() {
        tracing::warn!(
            "TLS verification is off for the server's certificate or its name, so another server could pose as Redis"
        );
    }
}

/// Prints log events as notices. Each call of `write` gets one whole event.
struct Notices;

impl Write for Notices {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        notice(String::from_utf8_lossy(event).trim_end());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
