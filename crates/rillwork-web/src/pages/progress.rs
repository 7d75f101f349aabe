//! A long action, while it runs and after its end. This needs nothing of Redis, whose failure it may have to report.

use axum::response::Response;
use maud::html;

use crate::{
    actions::long::{self, Ending, LongAction},
    view::{Screen, Tab, badge, buttons, change_form, length, progress_in_words, respond},
    visit::Visit,
};

pub(super) async fn show(visit: Visit) -> Response {
    let screen = long::chosen(&visit).map(|action| screen(&visit, &action));
    respond(&visit, Tab::None, screen, true)
}

fn screen(visit: &Visit, action: &LongAction) -> Screen {
    let (plan, ending) = (&action.plan, action.ending());
    let (tone, words) = progress_in_words(action, ending.as_ref());
    let state = match ending {
        None => "Under way",
        Some(Ending::Done) => "Done",
        Some(Ending::Stopped) => "Stopped",
        Some(Ending::Failed(_)) => "Failed",
    };
    let stop =
        change_form("change", &action.link(visit), &html! { button.button.danger { "Stop" } });
    let body = html! {
        div.card.question {
            p role="status" { (words) }
            @if ending.is_none() {
                progress max=[plan.expected] value=[plan.expected.map(|_| action.tally().done)] {}
                p.faint { "It goes on if you leave this page." }
            }
            (buttons(visit, &html! {
                a.button href=(plan.back) { "Go back" } " "
                @if ending.is_none() { (stop) }
            }))
        }
    };
    let subtitle = html! { (plan.place) ", for " (length(action.took())) " " (badge(tone, state)) };
    let screen =
        Screen::new(format!("{} {}s", plan.deed.verb, plan.deed.noun), body).subtitle(subtitle);
    if ending.is_none() {
        return screen;
    }
    visit.app.long_actions.mark_seen(action);
    screen.still()
}
