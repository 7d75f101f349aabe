//! What a job's attempts have logged.

use maud::{Markup, html};
use rillwork::AttemptLog;

use crate::view::{Tone, badge, counted, length, moment};

/// The card with a job's log. It is empty if the workers keep no logs.
pub(super) fn log_card(attempts: &[AttemptLog]) -> Markup {
    html! {
        @if !attempts.is_empty() {
            section.card {
                header { h2 { "Log" } }
                @for log in attempts {
                    div.log {
                        p { b { "Attempt " (log.attempt()) } " " span.faint { "on " (log.worker()) " · " (moment(log.started_at())) } }
                        ol { (events(log)) }
                    }
                }
            }
        }
    }
}

fn events(log: &AttemptLog) -> Markup {
    html! {
        @for (position, event) in log.events().enumerate() {
            @if let Some((_, omitted)) = log.gap().filter(|(after, _)| *after == position) {
                li.faint { (counted(omitted, "event")) " not kept" }
            }
            @let tone = match event.level() { "ERROR" => Tone::Bad, "WARN" => Tone::Warn, _ => Tone::Plain };
            li {
                span.faint.number { "+" (length(event.at().duration_since(log.started_at()).unwrap_or_default())) } " "
                (badge(tone, event.level())) " "
                span.message title=(event.target()) { (event.message()) }
            }
        }
    }
}
