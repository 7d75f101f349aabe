//! Scripts depend on every subcommand and flag, so `flags.txt` only ever gains lines.

use std::{collections::BTreeSet, process::Command};

/// Adds a line for this subcommand, for each of its flags, and for all below it.
fn walk(words: &[&str], found: &mut BTreeSet<String>) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rillwork"));
    let help = String::from_utf8(command.args(words).arg("-h").output().unwrap().stdout).unwrap();
    let path = [&["rillwork"], words].concat().join(" ");
    let mut heading = "";
    for line in help.lines() {
        let mut starts = line.split_whitespace();
        match (heading, line.len() - line.trim_start().len()) {
            (_, 0) => heading = line,
            (_, 2) if heading.starts_with("Commands") || heading.starts_with("Verbs") => {
                match starts.next().unwrap() {
                    "help" => {}
                    verb => walk(&[words, &[verb]].concat(), found),
                }
            }
            ("Global options:", _) if !words.is_empty() => {}
            (_, 2 | 6) => {
                let flags = starts.take_while(|word| word.starts_with('-'));
                let flags = flags.map(|flag| flag.trim_end_matches(','));
                let flags = flags.filter(|flag| !["-h", "--help"].contains(flag));
                found.extend(flags.map(|flag| format!("{path} {flag}")));
            }
            _ => {}
        }
    }
    found.insert(path);
}

#[test]
fn the_subcommands_and_flags_are_the_listed_ones() {
    let listed: BTreeSet<_> = include_str!("flags.txt").lines().map(String::from).collect();
    let mut found = BTreeSet::new();
    walk(&[], &mut found);
    let (gone, new) = (Vec::from_iter(&listed - &found), Vec::from_iter(&found - &listed));
    assert!(gone.is_empty(), "these must keep working:\n{}", gone.join("\n"));
    assert!(new.is_empty(), "add these to flags.txt:\n{}", new.join("\n"));
}
