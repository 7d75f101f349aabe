//! A group's dead letters by their error.

use std::num::NonZero;

use maud::{Markup, html};
use rillwork::Cursor;

use super::{Scope, error_text};
use crate::{
    data::{Cause, Digest, QueueGroup},
    problem::Result,
    view::{
        Tone, ask_button, badge, buttons, counted, filter, group_title, left_out, number, relative,
    },
    visit::{Link, Visit},
};

/// `digest` has the stretch of letters that follows `from`.
pub(super) fn card(
    visit: &Visit,
    scope: &Scope<'_>,
    (target, digest): (&QueueGroup, &Digest),
    from: Option<Cursor>,
) -> Result<Markup> {
    let (is_chosen, is_part) = (scope.chosen.is_some(), from.is_some() || digest.next.is_some());
    let text = visit.text("q").filter(|_| is_chosen);
    let page = visit.parse::<NonZero<usize>>("page")?.filter(|_| is_chosen).map_or(1, NonZero::get);
    let causes: Vec<_> =
        digest.causes.iter().filter(|it| text.is_none_or(|text| it.mentions(text))).collect();
    let pages = causes.len().div_ceil(scope.rows);
    // The list may have shrunk since the link was made.
    let page = page.min(pages).max(1);

    let newest = visit.link_in("dead", target).maybe("q", text);
    let at =
        |page| newest.clone().maybe("from", from).maybe("page", Some(page).filter(|&it| it > 1));
    Ok(html! {
        section.card {
            header {
                h2 { (group_title(visit, target)) } " "
                span.faint { (counted(scope.count_in(target).max(digest.letters), "dead letter")) }
                @if is_chosen { (filter(visit, "dead", "Filter the errors", &["queue", "group", "from"])) }
                // Beside a filter, "all" would seem to mean all that match.
                @if text.is_none() { (ask_first(visit, " all", |page| visit.link_in(page, target))) }
            }
            @if let Some(shown) = causes.chunks(scope.rows).nth(page - 1) {
                ul.causes {
                    @for cause in shown {
                        @let question = |page: &str| visit.link_in(page, target).with("error", cause.key).maybe("from", from);
                        (row(visit, cause, is_part, &at(page).with("error", cause.key), &ask_first(visit, "", question)))
                    }
                }
            } @else {
                p.note { "No error matches." }
            }
            @if is_part {
                p.note {
                    "These counts and times are of "
                    @if from.is_none() { "the newest " (number(digest.letters)) } @else { (number(digest.letters)) " older" }
                    " letters. A replay or a purge covers every letter with the error."
                }
            }
            @if !is_chosen {
                (left_out(causes.len(), scope.rows, "rarer error", ""))
                footer { a.button href=(newest) { "Show the letters" } }
            } @else if is_part || pages > 1 {
                footer {
                    @if page > 1 { a.button href=(at(page - 1)) { "Commoner errors" } }
                    @if page < pages { a.button href=(at(page + 1)) { "Rarer errors" } }
                    @if from.is_some() { a.button href=(newest) { "Group the newest" } }
                    @if let Some(next) = digest.next {
                        a.button href=(newest.clone().with("from", next)) { "Group older ones" }
                    }
                }
            }
        }
    })
}

fn row(visit: &Visit, cause: &Cause, is_part: bool, letters: &Link, buttons: &Markup) -> Markup {
    let is_chosen = visit.text("error") == Some(&cause.key.to_string());
    html! {
        li aria-current=[is_chosen.then_some("true")] {
            b.count { @if is_part { "≥ " } (number(cause.count)) } " "
            div {
                a.message href=(letters) { (error_text(&cause.error)) } " "
                p.faint {
                    (badge(Tone::Plain, cause.reason.as_str())) " latest " (relative(visit, cause.newest))
                }
            }
            (buttons)
        }
    }
}

/// Links to the questions that come before a change to many letters.
fn ask_first(visit: &Visit, suffix: &str, link: impl Fn(&str) -> Link) -> Markup {
    let both = html! {
        (ask_button(visit, link("replay"), &format!("Replay{suffix}"), false)) " "
        (ask_button(visit, link("purge"), &format!("Purge{suffix}"), true))
    };
    buttons(visit, &both)
}
