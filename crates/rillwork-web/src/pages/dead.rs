//! Dead letters: grouped by their error, and for one group also one by one.

use maud::{Markup, html};
use rillwork::{Cursor, DeadLetter, Stats};

use super::scope::Scope;
use crate::{
    data::{Cause, CauseKey, Digest, QueueGroup, letters_of},
    problem::Result,
    view::{
        Icon, Screen, Tone, badge, counted, empty, group_title, job_cell, left_out, number,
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
            cards.push(causes(&visit, &scope, target, digest, from));
            if scope.chosen.is_some() {
                cards.push(letters(&visit, &scope, target, from).await?);
            }
        }
    }
    let lists = html! {
        @for card in &cards { (card) }
        @if cards.is_empty() {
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

fn causes(
    visit: &Visit,
    scope: &Scope<'_>,
    target: &QueueGroup,
    digest: &Digest,
    from: Option<Cursor>,
) -> Markup {
    let link = |page: &str| visit.link_in(page, target);
    let total = scope.count_in(target).max(digest.letters);
    let is_part = from.is_some() || digest.next.is_some();
    html! {
        section.card {
            header {
                h2 { (group_title(visit, target)) } " "
                span.faint { (counted(total, "dead letter")) }
                (ask_first(visit, " all", link))
            }
            ul.causes {
                @for cause in digest.causes.iter().take(scope.rows) {
                    (cause_row(visit, cause, |page| link(page).with("error", cause.key).maybe("from", from)))
                }
            }
            (left_out(digest.causes.len(), scope.rows, "rarer error", ""))
            @if is_part {
                p.note {
                    "These counts are of " @if from.is_none() { "the oldest " } (number(digest.letters))
                    " of the letters. A replay or a purge covers every letter with the error."
                }
            }
            @if scope.chosen.is_none() {
                footer { a.button href=(link("dead")) { "Show the letters" } }
            } @else if is_part {
                footer {
                    @if from.is_some() { a.button href=(link("dead")) { "Group the oldest" } }
                    @if let Some(next) = digest.next {
                        a.button href=(link("dead").with("from", next)) { "Group the next ones" }
                    }
                }
            }
        }
    }
}

fn cause_row(visit: &Visit, cause: &Cause, link: impl Fn(&str) -> Link) -> Markup {
    let is_chosen = visit.text("error") == Some(&cause.key.to_string());
    html! {
        li aria-current=[is_chosen.then_some("true")] {
            b.count { (number(cause.count)) } " "
            div {
                a.message href=(link("dead")) { (error_text(&cause.error)) } " "
                p.faint {
                    (badge(Tone::Plain, cause.reason.as_str())) " latest " (relative(cause.newest))
                }
            }
            (ask_first(visit, "", link))
        }
    }
}

pub(super) fn error_text(error: &str) -> &str {
    if error.trim().is_empty() { "(no message)" } else { error }
}

/// Links to the questions that come before a change to many letters.
fn ask_first(visit: &Visit, suffix: &str, link: impl Fn(&str) -> Link) -> Markup {
    html! {
        @if !visit.app.read_only {
            div.actions {
                a.button href=(link("replay")) { "Replay" (suffix) } " "
                a.button.danger href=(link("purge")) { "Purge" (suffix) }
            }
        }
    }
}

/// One letter is replayed at once, since that destroys nothing, unless its steps may have been undone.
pub(super) fn letter_actions(
    visit: &Visit,
    target: &QueueGroup,
    letter: &DeadLetter,
    replay_label: &str,
) -> Markup {
    let link = |page| visit.link_in(page, target).with("id", letter.id());
    let replay = link("replay").maybe("job", visit.text("job").map(|_| letter.handle()));
    html! {
        @if !visit.app.read_only {
            form.actions method="post" action=(replay) {
                @if letter.is_compensated() {
                    a.button href=(replay) { (replay_label) }
                } @else {
                    button.button { (replay_label) }
                }
                " " a.button.danger href=(link("purge")) { "Purge" }
            }
        }
    }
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
        let page = dead.list().after(after).limit(scope.rows).await?;
        let next = page.next();
        (page.into_iter().collect(), next)
    };
    let unfiltered = visit.link_in("dead", target).maybe("from", from);
    Ok(html! {
        section.card {
            header {
                h2 { "Letters" @if cause.is_some() { " with this error" } } " "
                span.faint { "Oldest first" }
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
            td.long { span.preview { (error_text(letter.error())) } }
            td.number data-label="Died" { (relative(letter.died_at())) }
            @if !visit.app.read_only { td.buttons { (letter_actions(visit, target, letter, "Replay")) } }
        }
    }
}
