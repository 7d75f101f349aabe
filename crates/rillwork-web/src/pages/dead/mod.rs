//! Dead letters: grouped by their error, and for one group also one by one.

mod causes;
pub(super) mod confirm;

use maud::{Markup, html};
use rillwork::{Cursor, DeadLetter, Stats};

use super::scope::Scope;
use crate::{
    data::{CauseKey, Digest, QueueGroup, full_error, letters_of},
    problem::Result,
    view::{
        Icon, Screen, ask_button, buttons, change_button, empty, job_cell, past_the_end,
        payload_preview, relative,
    },
    visit::{Link, Visit},
};

/// How many letters of each group are sorted by error when all queues are shown.
const GLANCE: usize = 500;

pub(super) async fn show(visit: Visit) -> Result<Screen> {
    let (scope, data) = (Scope::new(&visit, "dead", Stats::dead).await?, visit.data());
    let (from, most) = match scope.chosen {
        Some(_) => (visit.parse::<Cursor>("from")?, Digest::STRETCH),
        None => (None, GLANCE),
    };
    let read = scope.read(|target| async move { data.digest(&target, from, most).await }).await?;
    let mut cards = Vec::new();
    for (target, digest) in &read.found {
        if digest.letters > 0 {
            cards.push(causes::card(&visit, &scope, (target, digest), from)?);
            if scope.chosen.is_some() {
                cards.push(letters(&visit, &scope, target, from).await?);
            }
        }
    }
    let lists = html! {
        @for card in &cards { (card) }
        @if cards.is_empty() && from.is_some() {
            (past_the_end(&visit.here().without(&["from", "after"])))
        } @else if cards.is_empty() {
            (empty(Icon::Check, "No dead letters", &html! {
                "A job that fails for good stays here until it is replayed or purged."
            }))
        }
    };
    let subtitle = html! { "Jobs that a group has given up on, by their last error." };
    let screen = scope.screen("Dead letters", &read, &lists).subtitle(subtitle);
    // Finding one error's letters can read thousands, which is too much for every update.
    Ok(if visit.text("error").is_some() { screen.still() } else { screen })
}

pub(super) fn error_text(error: &str) -> &str {
    if error.trim().is_empty() { "(no message)" } else { error }
}

/// A letter's Replay and Purge buttons. A replay destroys nothing, so it asks first only if compensations may have
/// undone the job's steps.
pub(super) fn letter_actions(
    visit: &Visit,
    target: &QueueGroup,
    letter: &DeadLetter,
    replay_label: &str,
    after_purge: Link,
) -> Markup {
    let link = |page| visit.link_in(page, target).with("id", letter.id());
    let both = html! {
        @if letter.is_compensated() {
            (ask_button(visit, link("replay"), replay_label, false))
        } @else {
            (change_button(visit, link("replay"), replay_label))
        }
        " " a.button.danger href=(link("purge").returning_to(after_purge)) { "Purge" }
    };
    buttons(visit, &both)
}

async fn letters(
    visit: &Visit,
    scope: &Scope<'_>,
    target: &QueueGroup,
    from: Option<Cursor>,
) -> Result<Markup> {
    let (dead, after) = (visit.data().dead_letters(target), scope.after.or(from));
    let cause = visit.parse::<CauseKey>("error")?;
    let (letters, next) = if let Some(cause) = cause {
        letters_of(&dead, cause, after, scope.rows).await?
    } else {
        let page = dead.list_newest_first().after(after).limit(scope.rows).await?;
        let next = page.next();
        (page.into_iter().collect(), next)
    };
    let unfiltered = visit.here().without(&["error", "after"]);
    Ok(html! {
        section.card {
            header {
                h2 { "Letters" @if cause.is_some() { " with this error" } } " "
                span.faint { "Newest first" }
                @if cause.is_some() { div.actions { a.button href=(unfiltered) { "Show every error" } } }
            }
            @if letters.is_empty() {
                p.note { @if next.is_some() { "None so far. Try the next page." } @else { "There are no more." } }
            } @else {
                table.jobs {
                    thead { tr {
                        th { "Job" } th { "Payload" } th.broad { "Error" } th.number { "Died" }
                        @if !visit.app.read_only { th.buttons {} }
                    } }
                    tbody { @for letter in &letters { (letter_row(visit, target, letter)) } }
                }
            }
            (scope.footer(unfiltered.maybe("error", cause), next))
        }
    })
}

fn letter_row(visit: &Visit, target: &QueueGroup, letter: &DeadLetter) -> Markup {
    html! {
        tr {
            (job_cell(visit, letter, &target.group))
            td.long { (payload_preview(letter)) }
            td.long { span.preview { (error_text(&full_error(letter))) } }
            td.number data-label="Died" { (relative(visit, letter.died_at())) }
            @if !visit.app.read_only { td.buttons { (letter_actions(visit, target, letter, "Replay", visit.here())) } }
        }
    }
}
