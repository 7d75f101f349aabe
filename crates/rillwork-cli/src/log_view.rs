//! What is shown of a job's log.

use rillwork::{AttemptLog, LogEvent};
use serde::Serialize;

use crate::{
    failure::Result,
    output::{Output, Time, counted},
};

#[derive(Serialize)]
pub(crate) struct LogView {
    attempt: u32,
    worker: String,
    started_at: Time,
    events: Vec<Event>,
    omitted: u64,
    omitted_after: Option<usize>,
}

#[derive(Serialize)]
struct Event {
    at: Time,
    level: String,
    target: String,
    message: String,
}

impl From<&AttemptLog> for LogView {
    fn from(log: &AttemptLog) -> Self {
        let event = |event: &LogEvent| Event {
            at: Time(event.at()),
            level: event.level().to_owned(),
            target: event.target().to_owned(),
            message: event.message().to_owned(),
        };
        Self {
            attempt: log.attempt(),
            worker: log.worker().to_owned(),
            started_at: Time(log.started_at()),
            events: log.events().map(event).collect(),
            omitted: log.gap().map_or(0, |(_, count)| count),
            omitted_after: log.gap().map(|(after, _)| after),
        }
    }
}

impl LogView {
    pub(crate) fn print(&self, out: &Output) -> Result {
        out.line("")?;
        out.line(&format!("Log of attempt {} on {}", self.attempt, self.worker))?;
        for (position, Event { at, level, target, message }) in self.events.iter().enumerate() {
            if self.omitted_after == Some(position) {
                out.line(&format!("({} left out)", counted(self.omitted, "event")))?;
            }
            out.line(&format!("{at} {level:5} {target}: {message}"))?;
        }
        Ok(())
    }
}
