//! What format 2 adds to the first scene. Each feature builds its part, and reads it, under a prefix of its own.
//!
//! `format-2.jsonl` holds both scenes. It is never written again, and the readers must go on passing on it. It was
//! recorded with the clock set back, so that its times are past on any machine.

mod administered;
mod codecs;
mod coverage;
mod cut_short;
mod figures;
mod finding;
mod intake;
mod jobs;
mod mishaps;
mod moving;
mod outbox;
mod reports;
mod schedules;
mod stage;
mod turns;
mod upgraded;
mod workflows;

use std::{fs, path::Path};

use testbed::Server;

use self::{jobs::Era, stage::Stage};
use super::{dump, reopen_and_finish, scene};

const FORMAT_2: &str = include_str!("../format-2.jsonl");

#[tokio::test]
async fn format_2_opens_and_its_jobs_finish() {
    Box::pin(read_both(FORMAT_2)).await;
}

/// It leaves the dump in `target/tmp`, to become the fixture of a new format.
#[tokio::test]
async fn what_this_code_stores_opens_and_its_jobs_finish() {
    // Each scene is saved as soon as it is built, since some of its keys expire within seconds.
    let (first, second) = (Server::start(), Server::start());
    Box::pin(scene::build(&first)).await;
    let mut text = dump::save(&first);
    Box::pin(build(&second)).await;
    text.push_str(&dump::save(&second));
    fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join("stored.jsonl"), &text).unwrap();
    Box::pin(read_both(&text)).await;
}

async fn build(server: &Server) {
    let stage = |prefix| Stage::new(server, prefix, Era::Before);
    Box::pin(workflows::build(&stage("workflows").await)).await;
    Box::pin(turns::build(&stage("turns").await)).await;
    Box::pin(upgraded::build(&stage("upgraded").await)).await;
    Box::pin(finding::build(&stage("finding").await)).await;
    Box::pin(codecs::build(&stage("codecs").await)).await;
    Box::pin(administered::build(&stage("administered").await)).await;
    Box::pin(intake::build(&stage("intake").await)).await;
    Box::pin(cut_short::build(&stage("cut_short").await)).await;
    Box::pin(figures::build(&stage("figures").await)).await;
    Box::pin(mishaps::build(&stage("mishaps").await)).await;
    Box::pin(moving::build(&stage("moving").await)).await;
    Box::pin(reports::build(&stage("reports").await)).await;
    // These two have the keys that expire soonest.
    Box::pin(outbox::build(&stage("outbox").await)).await;
    Box::pin(schedules::build(&stage("schedules").await)).await;
}

async fn read_both(text: &str) {
    let server = Box::pin(reopen_and_finish(text, 2)).await;
    let stage = |prefix| Stage::new(&server, prefix, Era::After);
    Box::pin(workflows::read(&stage("workflows").await)).await;
    Box::pin(turns::read(&stage("turns").await)).await;
    Box::pin(upgraded::read(&stage("upgraded").await)).await;
    Box::pin(finding::read(&stage("finding").await)).await;
    Box::pin(codecs::read(&stage("codecs").await)).await;
    Box::pin(administered::read(&stage("administered").await)).await;
    Box::pin(intake::read(&stage("intake").await)).await;
    Box::pin(cut_short::read(&stage("cut_short").await)).await;
    Box::pin(figures::read(&stage("figures").await)).await;
    Box::pin(mishaps::read(&stage("mishaps").await)).await;
    Box::pin(moving::read(&stage("moving").await)).await;
    Box::pin(reports::read(&stage("reports").await)).await;
    Box::pin(outbox::read(&stage("outbox").await)).await;
    Box::pin(schedules::read(&stage("schedules").await)).await;
}
