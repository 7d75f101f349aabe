//! The question before a purge, or before a replay of many letters.

use std::time::SystemTime;

use maud::html;
use rillwork::{Cursor, DeadLetter, JobId};

use super::dead::error_text;
use crate::{
    data::{CauseKey, Digest, QueueGroup},
    problem::{Problem, Result},
    sweep::{Verb, unix_millis},
    view::{Screen, counted},
    visit::{Link, Visit},
};

const GONE: &str = "There are no such dead letters now. They may have been replayed or purged.";

struct Question {
    letters: String,
    error: Option<String>,
    answer: Link,
}

pub(super) async fn show(visit: Visit, verb: Verb) -> Result<Screen> {
    visit.check_may_change()?;
    let target = visit.required_target().await?;
    let answer = visit.link_in(verb.page(), &target);
    let Question { letters, error, answer } = match visit.parse::<JobId>("id")? {
        Some(id) => {
            let letter = visit.data().dead_letters(&target).get(id).await?;
            let letter = letter.ok_or_else(|| Problem::not_found(GONE))?;
            let answer = answer.with("id", id);
            if verb == Verb::Replay && letter.is_compensated() {
                return Ok(resume_or_restart(&visit, &letter, &answer));
            }
            let error = Some(letter.error().to_owned());
            Question { letters: counted(1, "dead letter"), error, answer }
        }
        None => about_many(&visit, &target, answer).await?,
    };
    let body = html! {
        form.card.question method="post" action=(answer) {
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
                a.button href=(visit.link_in("dead", &target)) { "Cancel" } " "
                button.button.solid.danger[verb == Verb::Purge] { (verb.label()) " " (letters) }
            }
        }
    };
    Ok(Screen::new(format!("{} {letters}?", verb.label()), body).still())
}

fn resume_or_restart(visit: &Visit, letter: &DeadLetter, answer: &Link) -> Screen {
    let way = |how| answer.clone().with("how", how).maybe("job", visit.text("job"));
    let body = html! {
        form.card.question method="post" action=(way("resume")) {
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
        }
    };
    Screen::new("Resume or restart?", body).subtitle(html! { code { (letter.id()) } }).still()
}

async fn about_many(visit: &Visit, target: &QueueGroup, answer: Link) -> Result<Question> {
    let (key, from) = (visit.parse::<CauseKey>("error")?, visit.parse::<Cursor>("from")?);
    let (data, asked_at) = (visit.data(), SystemTime::now());
    let digest = Digest::read(data.dead_letters(target), from, Digest::STRETCH).await?;
    let causes: Vec<_> =
        digest.causes.iter().filter(|cause| key.is_none_or(|key| key == cause.key)).collect();
    let newest = causes.iter().map(|cause| cause.newest).max();
    let newest = newest.ok_or_else(|| Problem::not_found(GONE))?;
    let read = counted(causes.iter().map(|cause| cause.count).sum(), "dead letter");
    // Redis's clock is the better one, but its time is known only of the letters that were read.
    let (letters, until) = match key {
        _ if from.is_none() && digest.next.is_none() => (read, newest),
        Some(_) => (format!("at least {read}"), newest.max(asked_at)),
        None => {
            let all = data.client.stats(&target.queue, target.group_to_ask()).await?.dead();
            (counted(all, "dead letter"), newest.max(asked_at))
        }
    };
    Ok(Question {
        letters,
        error: key.and(causes.first()).map(|cause| cause.error.clone()),
        answer: answer.maybe("error", key).with("until", unix_millis(until)),
    })
}
