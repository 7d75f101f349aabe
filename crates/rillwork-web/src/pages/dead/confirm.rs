//! The question before a purge, or before a replay of many letters.

use maud::html;
use rillwork::{Cursor, DeadLetter, JobId};

use super::error_text;
use crate::{
    actions::dead::{Verb, unix_millis},
    data::{CauseKey, Digest, QueueGroup, full_error},
    problem::{Problem, Result},
    view::{Screen, change_form, counted},
    visit::{Link, Visit},
};

const GONE: &str = "There are no such dead letters now. They may have been replayed or purged.";

struct Question {
    letters: String,
    error: Option<String>,
    answer: Link,
}

pub(in crate::pages) async fn show(visit: Visit, verb: Verb) -> Result<Screen> {
    visit.check_may_change()?;
    let target = visit.required_target().await?;
    let answer = visit.link_in(verb.deed().name, &target).maybe("back", visit.text("back"));
    let Question { letters, error, answer } = match visit.parse::<JobId>("id")? {
        Some(id) => {
            let letter = visit.data().dead_letters(&target).get(id).await?;
            let letter = letter.ok_or_else(|| Problem::not_found(GONE))?;
            let answer = answer.with("id", id);
            if verb == Verb::Replay && letter.is_compensated() {
                return Ok(resume_or_restart(&visit, &letter, &answer));
            }
            let error = Some(full_error(&letter));
            Question { letters: counted(1, "dead letter"), error, answer }
        }
        None => about_many(&visit, &target, answer).await?,
    };
    let body = html! {
        (change_form("card question", &answer, &html! {
            p {
                "Of the group " b { (target.group) } " on the queue " b { (target.queue) }
                @if error.is_some() { ", with this error:" } @else { ", whatever the error." }
            }
            @if let Some(error) = &error { p.message { (error_text(error)) } }
            p {
                @match verb {
                    Verb::Replay => "A replayed job runs again for this group, with fresh attempts.",
                    Verb::Purge => "A purged job is deleted for good. This cannot be undone.",
                }
            }
            div.actions {
                a.button href=(visit.back_or(visit.link_in("dead", &target))) { "Cancel" } " "
                button.button.solid.danger[verb == Verb::Purge] { (verb.deed().verb) " " (letters) }
            }
        }))
    };
    Ok(Screen::new(format!("{} {letters}?", verb.deed().verb), body).still())
}

fn resume_or_restart(visit: &Visit, letter: &DeadLetter, answer: &Link) -> Screen {
    let way = |how| answer.clone().with("how", how).maybe("job", visit.text("job"));
    let body = html! {
        (change_form("card question", &way("resume"), &html! {
            p.message { (error_text(letter.error())) }
            p { "This job's death has set off its compensations, which may have undone its steps." }
            p {
                b { "Resume" } " keeps its steps, and runs again only the children that had not succeeded. "
                b { "Restart" } " forgets its steps, waits and signals, and runs it from the start."
            }
            div.actions {
                button.button.danger formaction=(way("restart")) { "Restart" } " "
                button.button.solid { "Resume" }
            }
        }))
    };
    Screen::new("Resume or restart?", body).subtitle(html! { code { (letter.id()) } }).still()
}

async fn about_many(visit: &Visit, target: &QueueGroup, answer: Link) -> Result<Question> {
    let (key, from) = (visit.parse::<CauseKey>("error")?, visit.parse::<Cursor>("from")?);
    let (data, dead) = (visit.data(), visit.data().dead_letters(target));
    let last_death = dead.list_newest_first().limit(1).await?.first().map(DeadLetter::died_at);
    let digest = Digest::read(dead, from, Digest::STRETCH).await?;
    let causes: Vec<_> =
        digest.causes.iter().filter(|cause| key.is_none_or(|key| key == cause.key)).collect();
    let newest = causes.iter().map(|cause| cause.newest).max();
    let newest = newest.ok_or_else(|| Problem::not_found(GONE))?;
    let until = last_death.map_or(newest, |time| time.max(newest));
    let read = causes.iter().map(|cause| cause.count).sum();
    let expected = match key {
        _ if from.is_none() && digest.next.is_none() => Some(read),
        Some(_) => None,
        None => Some(data.client.stats(&target.queue, target.group_to_ask()).await?.dead()),
    };
    let letters = match expected {
        Some(count) => counted(count, "dead letter"),
        None => format!("at least {}", counted(read, "dead letter")),
    };
    Ok(Question {
        letters,
        error: key.and(causes.first()).map(|cause| cause.error.clone()),
        answer: answer
            .maybe("error", key)
            .with("until", unix_millis(until))
            .maybe("expected", expected),
    })
}
