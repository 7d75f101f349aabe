//! The fixture has everything that the docs list for format 2.

use std::collections::BTreeSet;

use super::FORMAT_2;
use crate::stored::{LAYOUT, documented, dump, extensions_in, fits, names_in};

/// The names that format 2 has in place of those of format 1.
const RENAMED: [&str; 5] = [
    "unique%:TEXT",
    "outbox%:TEXT",
    "outboxes:waiting",
    "group:GROUP:dead:index",
    "group:GROUP:keys:cooling",
];
const ONLY_IN_FORMAT_1: [&str; 3] = ["outboxes", "outbox:BASE", "group:GROUP"];
/// Workers' notes on their own upkeep. They say nothing of a job, and whether a dump has them is a matter of timing.
#[rustfmt::skip]
const UPKEEP: [&str; 11] = ["tidied", "abandoned", "checked", "cursor", "audited", "delivered:LANE",
    "read:LANE", "read_to", "on_duty", "strangers", "lost"];

fn text(word: &[u8]) -> String {
    String::from_utf8_lossy(word).into_owned()
}

/// The commands of this name on keys of this shape.
fn commands(name: &'static str, shape: &'static str) -> impl Iterator<Item = Vec<Vec<u8>>> {
    dump::commands(FORMAT_2)
        .filter(move |words| words[0] == name.as_bytes() && fits(&text(&words[1]), shape))
}

#[track_caller]
fn assert_has(found: &BTreeSet<String>, mut names: Vec<String>) {
    let exempt = [&ONLY_IN_FORMAT_1[..], &UPKEEP].concat();
    names.retain(|name| !exempt.contains(&name.as_str()));
    names.retain(|name| !found.iter().any(|it| fits(it, name.trim_end_matches('…'))));
    assert_eq!(names, [""; 0]);
}

#[test]
fn the_fixture_has_every_key_that_the_docs_list() {
    let keys: BTreeSet<_> = dump::commands(FORMAT_2).map(|words| text(&words[1])).collect();
    let after_base = keys.iter().filter_map(|key| Some(key.split_once("}:")?.1.to_owned()));
    let tables =
        ["| Key, after the base", "| Newer key", "| Key of a search", "| Key of a workflow"];
    let mut names: Vec<_> = tables.into_iter().flat_map(names_in).collect();
    let of_turns = names_in("| Key, after `group:GROUP:turns:`");
    names.extend(of_turns.iter().map(|name| format!("group:GROUP:turns:{name}")));
    names.extend(RENAMED.map(String::from));
    assert_has(&after_base.collect(), names);

    let as_default = keys.iter().filter_map(|key| Some(format!("rill:{}", key.split_once(':')?.1)));
    assert_has(&as_default.collect(), names_in("| Key | Type"));
}

#[test]
fn the_fixture_has_every_field_that_the_docs_list() {
    let fields =
        |shape| -> BTreeSet<_> { commands("HSET", shape).map(|words| text(&words[2])).collect() };
    let mut of_meta = names_in("| Field of `meta`");
    of_meta.push("registered:GROUP".into());
    assert_has(&fields("BASE}:meta"), of_meta);
    assert_has(&fields("BASE}:group:GROUP:state"), names_in("| Field of `state`"));
    assert_has(&fields("BASE}:workflow:ID"), names_in("| Field of `workflow:ID`"));
}

#[test]
fn the_fixture_has_every_extension_that_the_docs_list() {
    let listed = ["| Tag |", "| Newer tag |"].into_iter().flat_map(documented);
    assert_eq!(extensions_in(FORMAT_2), listed.map(|tag| tag.parse().unwrap()).collect());
}

/// The kind and the body of each entry in a journal or in mail.
fn journal_entries() -> Vec<(u8, Vec<u8>)> {
    let mut found = Vec::new();
    for words in commands("SET", "GROUP:journal:ID").chain(commands("SET", "BASE}:mail:ID")) {
        let mut entries = &words[2][..];
        while let Some((head, rest)) = entries.split_first_chunk::<13>() {
            let name = usize::from(u16::from_be_bytes([head[7], head[8]]));
            let body = u32::from_be_bytes([head[9], head[10], head[11], head[12]]) as usize;
            found.push((head[0], rest[name..][..body].to_vec()));
            entries = &rest[name + body..];
        }
    }
    found
}

#[test]
fn the_fixture_has_every_kind_of_journal_entry_that_the_docs_list() {
    let found: BTreeSet<_> = journal_entries().into_iter().map(|(kind, _)| kind).collect();
    let words = documented("| Kind | Body").into_iter().flat_map(str::split_whitespace);
    assert_eq!(found, words.filter_map(|word| word.parse::<u8>().ok()).collect());
}

#[test]
fn the_fixture_has_every_ending_that_a_child_can_report() {
    const REPORT: u8 = 11;
    let reports = journal_entries().into_iter().filter(|(kind, _)| *kind == REPORT);
    assert_eq!(reports.map(|(_, body)| body[0]).collect::<BTreeSet<_>>(), (0..=6).collect());
}

#[test]
fn the_fixture_has_a_dead_letter_for_every_reason_that_the_docs_list() {
    let row = LAYOUT.lines().find(|line| line.starts_with("| `reason` |")).unwrap();
    let listed: BTreeSet<_> = row.split('`').skip(3).step_by(2).map(String::from).collect();
    let reason_in = |words: Vec<Vec<u8>>| {
        words.iter().skip_while(|word| *word != b"reason").nth(1).map(|word| text(word))
    };
    assert_eq!(listed, commands("XADD", "GROUP:dead").filter_map(reason_in).collect());
}

#[test]
fn the_fixture_has_every_kind_of_outbox_row() {
    const BUNDLE: u8 = 13;
    let mut found = BTreeSet::new();
    for words in commands("XADD", "BASE}:outbox%:TEXT").filter(|words| words[3] == b"row") {
        let row = &words[4];
        found.insert(row[0]);
        if row[0] == BUNDLE {
            found.insert(row[6]);
        }
    }
    assert_eq!(found, BTreeSet::from([0, 1, 2, 9, 10, 11, 12, BUNDLE]));
}
