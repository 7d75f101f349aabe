//! The `tracing` layer that fills the attempts' logs.

use std::{
    fmt::{self, Write},
    sync::Arc,
};

use parking_lot::Mutex;
use tracing::{
    Event, Span, Subscriber,
    field::{Field, Visit},
    span::{Attributes, Id},
};
use tracing_subscriber::{Layer, Registry, layer::Context, registry::LookupSpan};

use super::{LogBuffer, State};
use crate::{
    handler::{Attempt, span},
    job::{AttemptLog, LogEvent},
};

const MESSAGE_BYTES: usize = 2 * 1024;
const TARGET_BYTES: usize = 256;

/// A `tracing` layer that keeps the events of each attempt with its job, for [`JobHandle::log`](crate::JobHandle::log)
/// and the dashboard.
///
/// ```
/// use tracing_subscriber::{filter::LevelFilter, prelude::*};
///
/// tracing_subscriber::registry().with(rillwork::JobLog::new().with_filter(LevelFilter::INFO)).init();
/// ```
///
/// It takes the events within the span `job`, whose target is under `rillwork` and whose level is `INFO`, so a filter
/// must let that span through. An attempt keeps its first and its last 8 KiB of events, and a job its first attempt and
/// its last 19. Events are stored as plain text, whatever [codecs](crate::Codec) the client has.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct JobLog;

impl JobLog {
    /// The layer, which takes every level unless it is given a filter.
    pub fn new() -> Self {
        Self
    }
}

/// On the span of an attempt, where this layer is installed.
struct Slot(Option<Arc<LogBuffer>>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for JobLog {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, ctx: Context<'_, S>) {
        if attributes.metadata().target() == span::TARGET
            && let Some(span) = ctx.span(id)
        {
            span.extensions_mut().replace(Slot(None));
        }
    }

    fn on_event(&self, event: &Event<'_>, ctx: Context<'_, S>) {
        let mut spans = ctx.event_scope(event).into_iter().flatten();
        let Some(buffer) = spans.find_map(|span| span.extensions().get::<Slot>()?.0.clone()) else {
            return;
        };
        // A field's own `Debug` may log, so nothing is locked meanwhile.
        let (mut line, metadata) = (Line::default(), event.metadata());
        event.record(&mut line);
        let mut target = Bounded { text: String::new(), room: TARGET_BYTES };
        let _ = target.write_str(metadata.target());
        let event = LogEvent {
            at: buffer.scope.client.store().unix_millis(),
            level: metadata.level().to_string(),
            target: target.text,
            message: line.0.text,
        };
        let state = &mut *buffer.state.lock();
        if let Some(log) = &mut state.log {
            log.push(event);
            if !std::mem::replace(&mut state.has_unsent, true) {
                buffer.scope.has_logged.notify_one();
            }
        }
    }
}

/// Has the events within this span go to the attempt, if the layer is installed.
pub(in crate::handler) fn attach(span: &Span, attempt: &Attempt) {
    span.with_subscriber(|(id, subscriber)| {
        let span = subscriber.downcast_ref::<Registry>()?.span(id)?;
        let mut extensions = span.extensions_mut();
        let (slot, scope) = (extensions.get_mut::<Slot>()?, &attempt.scope);
        let (now, delivery) = (scope.client.store().unix_millis(), attempt.delivery);
        let log = AttemptLog::new(attempt.number(), scope.member.consumer_name(), now);
        let buffer = LogBuffer {
            name: format!("{now:015} {} {}", delivery.entry, delivery.count),
            scope: Arc::clone(scope),
            state: Mutex::new(State { log: Some(log), has_unsent: false, may_be_stored: false }),
        };
        slot.0 = Some(Arc::clone(attempt.log.get_or_init(|| Arc::new(buffer))));
        Some(())
    });
}

/// Stops a formatter once it has written enough, however large its value.
struct Bounded {
    text: String,
    room: usize,
}

impl Write for Bounded {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        for letter in more.chars() {
            if letter.len_utf8() > self.room {
                self.room = 0;
                if !self.text.ends_with('…') {
                    self.text.push('…');
                }
                return Err(fmt::Error);
            }
            self.room -= letter.len_utf8();
            self.text.push(letter);
        }
        Ok(())
    }
}

struct Line(Bounded);

impl Default for Line {
    fn default() -> Self {
        Self(Bounded { text: String::new(), room: MESSAGE_BYTES })
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let gap = if self.0.text.is_empty() { "" } else { " " };
        // It fails only once the line is full.
        let _ = match field.name() {
            "message" => write!(self.0, "{gap}{value:?}"),
            name => write!(self.0, "{gap}{name}={value:?}"),
        };
    }
}
