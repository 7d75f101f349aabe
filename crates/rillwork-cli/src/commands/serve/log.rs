//! Shows what the dashboard logs, such as the outcome of work that outlasts its request.

use std::io::{self, Write};

use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::output::notice;

pub(super) fn start() {
    let wanted = Targets::new().with_default(Level::WARN).with_target("rillwork_web", Level::INFO);
    let lines = fmt::layer().with_target(false).with_writer(|| Notices);
    tracing_subscriber::registry().with(lines).with(wanted).init();
}

/// Is given an event at a time.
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
