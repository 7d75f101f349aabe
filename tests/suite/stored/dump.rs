//! A server's data as commands, one JSON list on each line, with other bytes than ASCII percent-encoded.
//! Unlike an RDB file, it can be read in a diff and loaded by any version of the server.

use std::{collections::HashMap, fmt::Write};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use testbed::{
    Server,
    redis::{Value, from_redis_value},
};

const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

type Words = Vec<Vec<u8>>;

pub(super) fn commands(text: &str) -> impl Iterator<Item = Words> {
    text.lines().map(|line| {
        let words: Vec<String> = serde_json::from_str(line).unwrap();
        words.iter().map(|word| percent_decode_str(word).collect()).collect()
    })
}

pub(super) fn load(server: &Server, text: &str) {
    commands(text).for_each(|command| server.run(&command));
}

pub(crate) fn save(server: &Server) -> String {
    let mut text = String::new();
    for command in server.keys().iter().flat_map(|key| commands_for(server, key)) {
        let words = command.iter().map(|word| percent_encode(word, ESCAPED).to_string());
        writeln!(text, "{}", serde_json::to_string(&words.collect::<Vec<_>>()).unwrap()).unwrap();
    }
    text
}

fn command(start: &[&str], rest: impl IntoIterator<Item = Vec<u8>>) -> Words {
    start.iter().map(|word| word.as_bytes().to_vec()).chain(rest).collect()
}

fn commands_for(server: &Server, key: &str) -> Vec<Words> {
    let lifetime: i64 = server.query(&["PTTL", key]);
    let read = |args: &[&str]| server.query::<Words>(args);
    let mut commands = match server.query::<String>(&["TYPE", key]).as_str() {
        "string" => {
            let value: Option<Vec<u8>> = server.query(&["GET", key]);
            value.map(|value| command(&["SET", key], [value])).into_iter().collect()
        }
        "list" => vec![command(&["RPUSH", key], read(&["LRANGE", key, "0", "-1"]))],
        "set" => vec![command(&["SADD", key], read(&["SMEMBERS", key]))],
        "hash" => {
            let pairs = read(&["HGETALL", key]);
            pairs.chunks(2).map(|pair| command(&["HSET", key], pair.to_vec())).collect()
        }
        "zset" => {
            let pairs = read(&["ZRANGE", key, "0", "-1", "WITHSCORES"]);
            pairs
                .chunks(2)
                .map(|pair| command(&["ZADD", key], pair.iter().rev().cloned()))
                .collect()
        }
        "stream" => commands_for_stream(server, key),
        // It has just expired.
        "none" => Vec::new(),
        other => panic!("{key} is a {other}"),
    };
    if lifetime > 0 {
        commands.push(command(&["PEXPIRE", key, &lifetime.to_string()], []));
    }
    commands
}

fn commands_for_stream(server: &Server, key: &str) -> Vec<Words> {
    let text = |info: &HashMap<String, Value>, name: &str| {
        from_redis_value::<Option<String>>(info[name].clone()).unwrap()
    };
    let entries: Vec<(String, Words)> = server.query(&["XRANGE", key, "-", "+"]);
    let mut commands = Vec::new();
    if entries.is_empty() {
        commands.push(command(&["XADD", key, "MAXLEN", "0", "0-1", "none", ""], []));
    }
    commands.extend(entries.into_iter().map(|(id, fields)| command(&["XADD", key, &id], fields)));

    let stream = server.query(&["XINFO", "STREAM", key]);
    let [last, added, deleted] = ["last-generated-id", "entries-added", "max-deleted-entry-id"]
        .map(|name| text(&stream, name).unwrap());
    commands.push(command(
        &["XSETID", key, &last, "ENTRIESADDED", &added, "MAXDELETEDID", &deleted],
        [],
    ));

    for group in server.query::<Vec<HashMap<String, Value>>>(&["XINFO", "GROUPS", key]) {
        let [name, delivered] =
            ["name", "last-delivered-id"].map(|name| text(&group, name).unwrap());
        let read = text(&group, "entries-read").unwrap_or_else(|| "-1".into());
        commands
            .push(command(&["XGROUP", "CREATE", key, &name, &delivered, "ENTRIESREAD", &read], []));
        let pending: Vec<(String, String, u64, String)> =
            server.query(&["XPENDING", key, &name, "-", "+", "1000"]);
        for (id, consumer, _, deliveries) in pending {
            let held = ["XCLAIM", key, &name, &consumer, "0", &id];
            let how = ["IDLE", "60000", "RETRYCOUNT", &deliveries, "FORCE", "JUSTID"];
            commands.push(command(&[held, how].concat(), []));
        }
    }
    commands
}
