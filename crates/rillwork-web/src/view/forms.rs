//! Forms that change something.

use std::time::Duration;

use maud::{Markup, html};

use crate::{
    actions::{
        once,
        rates::{Rate, RateFields},
    },
    visit::{Link, Visit},
};

/// Every change is made by such a form, so that sending it twice is harmless.
pub(crate) fn change_form(class: &str, action: &Link, content: &Markup) -> Markup {
    html! {
        form class=(class) method="post" action=(action) {
            input type="hidden" name=(once::FIELD) value=(once::token());
            (content)
        }
    }
}

/// Makes a change at once, and returns to this page.
pub(crate) fn change_button(visit: &Visit, action: Link, label: &str) -> Markup {
    let action = action.returning_to(visit.here());
    change_form("change", &action, &html! { button.button { (label) } })
}

/// Leads to the question before a change, which then returns to this page.
pub(crate) fn ask_button(visit: &Visit, question: Link, label: &str, destroys: bool) -> Markup {
    html! { a.button.danger[destroys] href=(question.returning_to(visit.here())) { (label) } }
}

/// Buttons side by side, unless the dashboard is read-only.
pub(crate) fn buttons(visit: &Visit, buttons: &Markup) -> Markup {
    html! { @if !visit.app.read_only { div.actions { (buttons) } } }
}

pub(crate) fn count_field(label: &str, name: &str, value: Option<u32>) -> Markup {
    html! { label { (label) input type="number" min="1" name=(name) value=[value]; } }
}

pub(crate) fn seconds_field(label: &str, name: &str, value: Option<Duration>) -> Markup {
    let value = value.map(|time| time.as_secs_f64());
    html! { label { (label) input type="number" min="0.001" step="any" name=(name) value=[value]; } }
}

/// The rates that are set, and room for one more.
pub(crate) fn rate_fields(fields: RateFields, first: Option<Rate>, further: &[Rate]) -> Markup {
    let set: Vec<_> = first.iter().chain(further).collect();
    html! {
        @for (index, (count, seconds)) in fields.names().enumerate().take(set.len() + 1) {
            @let (label, usual) = if index == 0 { ("Starts, evenly spaced", 1) } else { ("Also at most", 60) };
            @let period = set.get(index).map_or(Duration::from_secs(usual), |rate| rate.1);
            (count_field(label, &count, set.get(index).map(|rate| rate.0)))
            (seconds_field("In this many seconds", &seconds, Some(period)))
        }
    }
}
