//! The wipes: faults in which a server loses all its data.
//!
//! The transaction that flushes the server, or pauses it for the kill, first takes an *inventory* of its jobs. Only
//! those may be missing afterwards. They go unchecked, so a wipe first waits for the backlog to clear.

use std::{collections::HashSet, fs, thread::sleep};

use testbed::{
    Server,
    redis::{self, Value},
};

use super::Stage;
use crate::{
    ledger::{Effect, Letter},
    time::{Span, now},
    workload::{GROUPS, MARK},
};

/// A key, the number of a job in it, and for a dead letter its reason.
type Row = (String, u32, String);

pub(super) fn flush(stage: &mut Stage<'_>) {
    (stage.catch_up)();
    let (server, from) = (stage.servers.primary(&mut stage.rng), now());
    let rows = take_inventory(server, &["FLUSHALL"]);
    record(stage, Span::since(from), rows);
}

pub(super) fn restart_empty(stage: &mut Stage<'_>) {
    (stage.catch_up)();
    let (server, from) = (stage.servers.primary(&mut stage.rng), now());
    let rows = take_inventory(server, &["CLIENT", "PAUSE", "60000", "ALL"]);
    server.kill();
    record(stage, Span::since(from), rows);
    fs::remove_dir_all(server.dir().join("appendonlydir"))
        .expect("cannot delete the server's data");
    sleep(stage.some_millis(0, 500));
    server.start_again();
    stage.record(Span::since(from), Effect::Outage);
}

fn take_inventory(server: &Server, then: &[&str]) -> Vec<Row> {
    let mut transaction = redis::pipe();
    transaction.atomic().cmd("EVAL").arg(include_str!("inventory.lua")).arg(0).arg(MARK);
    transaction.cmd(then[0]).arg(&then[1..]);
    let (rows, _): (Vec<Row>, Value) =
        transaction.query(&mut server.connection()).expect("cannot list the server's jobs");
    rows
}

fn record(stage: &mut Stage<'_>, span: Span, rows: Vec<Row>) {
    let mut held = HashSet::new();
    for (key, job, reason) in rows {
        match GROUPS.iter().position(|group| key.contains(&format!(":group:{group}:"))) {
            Some(group) if !reason.is_empty() => stage.letters.push(Letter { job, group, reason }),
            Some(group) => held.extend([(job, group)]),
            None => held.extend((0..GROUPS.len()).map(|group| (job, group))),
        }
    }
    stage.record(span, Effect::Wipe(held));
}
