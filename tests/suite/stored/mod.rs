//! What a release stored opens, whole, in every later one.
//!
//! `format-1.jsonl` holds the [`scene`] as the first release stored it. It is never written again.
//! It was recorded with the clock set back, so that its times are past on any machine.
//! [`format_2`] does the same for the second format.

pub(crate) mod dump;
mod format_2;
pub(crate) mod formats;
mod jobs;
mod reopen;
mod scene;
mod upgrading;

use std::collections::BTreeSet;

use testbed::Server;

use crate::support::server_and_client;

const FORMAT_1: &str = include_str!("format-1.jsonl");
const LAYOUT: &str = include_str!("../../../docs/internals/redis-layout.md");

#[tokio::test]
async fn format_1_opens_and_its_jobs_finish() {
    Box::pin(reopen_and_finish(FORMAT_1, 1)).await;
}

#[tokio::test]
async fn what_this_code_stores_in_format_1_opens_and_its_jobs_finish() {
    let server = Server::start();
    for queue in jobs::QUEUES {
        formats::begin_in_format_1(&server, queue);
    }
    Box::pin(scene::build(&server)).await;
    Box::pin(reopen_and_finish(&dump::save(&server), 1)).await;
}

/// Being used moves no queue to another format.
async fn reopen_and_finish(text: &str, format: u32) -> Server {
    let (server, client) = server_and_client().await;
    dump::load(&server, text);
    reopen::read_and_finish(&server).await;
    for queue in jobs::QUEUES {
        assert_eq!(client.queue_format(queue).await.unwrap(), format, "{queue}");
    }
    server
}

/// The first cells of the rows of the table that has this heading in the docs.
fn documented(heading: &str) -> Vec<&'static str> {
    let rows = LAYOUT.lines().skip_while(|line| !line.starts_with(heading)).skip(2);
    let cells: Vec<_> = rows.map_while(|row| Some(row.split('|').nth(1)?.trim())).collect();
    assert!(!cells.is_empty(), "the docs have no table `{heading}`");
    cells
}

/// The names in those cells. One that starts with a colon ends a longer name.
fn names_in(heading: &str) -> Vec<String> {
    let names = documented(heading).into_iter().flat_map(|cell| cell.split('`').skip(1).step_by(2));
    names
        .map(|name| if name.starts_with(':') { format!("ANY{name}") } else { name.to_owned() })
        .collect()
}

/// Whether a key has the shape of a name in the docs, where capitals stand for any text.
fn fits(key: &str, name: &str) -> bool {
    let Some(at) = name.find(char::is_uppercase) else { return key == name };
    let rest = name[at..].trim_start_matches(|c: char| c.is_uppercase() || c == ' ');
    let Some(key) = key.strip_prefix(&name[..at]) else { return false };
    (1..=key.len()).any(|skipped| fits(&key[skipped..], rest))
}

#[test]
fn the_fixtures_have_every_key_that_the_docs_list() {
    let keys =
        dump::commands(FORMAT_1).map(|mut words| String::from_utf8(words.remove(1)).unwrap());
    let keys: BTreeSet<_> = keys.collect();
    let keys: Vec<_> = keys.iter().filter_map(|key| Some(key.split_once("}:")?.1)).collect();

    let mut missing = names_in("| Key, after the base");
    missing.retain(|name| !keys.iter().any(|key| fits(key, name)));
    assert_eq!(missing, [""; 0]);
}

fn extensions_in(text: &str) -> BTreeSet<u8> {
    let mut found = BTreeSet::new();
    for job in dump::commands(text).flatten().filter(|arg| arg.starts_with(&[0xc1, 1])) {
        let length = u32::from_be_bytes([0, job[25], job[26], job[27]]) as usize;
        let mut records = &job[28..][..length];
        while let [tag, high, low, rest @ ..] = records {
            found.insert(*tag);
            records = &rest[usize::from(u16::from_be_bytes([*high, *low]))..];
        }
    }
    found
}

#[test]
fn the_fixtures_have_every_extension_that_the_docs_list() {
    let listed = documented("| Tag |").into_iter().map(|tag| tag.parse().unwrap());
    assert_eq!(extensions_in(FORMAT_1), listed.collect());
}
