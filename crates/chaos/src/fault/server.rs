//! Faults of one server that lose no data.

use std::{thread::sleep, time::Duration};

use testbed::Server;

use super::Stage;
use crate::{
    ledger::Effect,
    servers::wait_for_aof,
    time::{Span, now},
};

const BALLAST_KEYS: usize = 20;
const LOADING_MICROS: usize = 600_000;

pub(super) fn kill_connections(stage: &mut Stage<'_>) {
    let (server, from) = (stage.servers.primary(&mut stage.rng), now());
    for kind in ["normal", "pubsub"] {
        server.run(&["CLIENT", "KILL", "TYPE", kind]);
    }
    stage.record(Span::since(from), Effect::Outage);
}

pub(super) fn flush_scripts(stage: &mut Stage<'_>) {
    stage.servers.primary(&mut stage.rng).run(&["SCRIPT", "FLUSH"]);
}

/// Puts a server over its `maxmemory` for a moment. That is not recorded as an outage, since workers must carry on.
pub(super) fn fill_memory(stage: &mut Stage<'_>) {
    let server = stage.servers.primary(&mut stage.rng);
    server.run(&["CONFIG", "SET", "maxmemory", "1"]);
    sleep(stage.some_millis(300, 900));
    server.run(&["CONFIG", "SET", "maxmemory", "0"]);
}

/// Has the server answer LOADING on the connections that are open.
pub(super) fn reload(stage: &mut Stage<'_>) {
    let mut rng = stage.rng.fork();
    interrupt(stage, |server| {
        // A loading server answers only between keys, and only after so many bytes, so it gets filler keys to load.
        let tag = server.keys().into_iter().find(|key| key.contains('}')).unwrap_or_default();
        for index in 0..BALLAST_KEYS {
            let noise: String = (0..2048).map(|_| rng.alphanumeric()).collect();
            // A cluster node without a key of its own has no slot to put these in.
            let _ = server.try_query::<()>(&[
                "SET",
                &format!("ballast:{index}:{tag}"),
                &noise,
                "EX",
                "10",
            ]);
        }
        let delay = LOADING_MICROS / server.query::<usize>(&["DBSIZE"]).max(1);
        server.run(&["CONFIG", "SET", "key-load-delay", &delay.to_string()]);
        server.run(&["DEBUG", "RELOAD"]);
        server.run(&["CONFIG", "SET", "key-load-delay", "0"]);
    });
}

pub(super) fn restart(stage: &mut Stage<'_>) {
    let downtime = stage.some_millis(0, 500);
    interrupt(stage, |server| {
        wait_for_aof(server);
        server.kill();
        sleep(downtime);
        server.start_again();
    });
}

pub(super) fn freeze(stage: &mut Stage<'_>, time: Duration) {
    interrupt(stage, |server| {
        server.freeze();
        sleep(time);
        server.thaw();
    });
}

/// Runs `fault` on a primary, as an outage that is meant to be too short for a failover. If a busy machine has one all
/// the same, a rollback is recorded too.
fn interrupt(stage: &mut Stage<'_>, fault: impl FnOnce(&Server)) {
    let (server, from) = (stage.servers.primary(&mut stage.rng), now());
    if let Some(replica) = stage.servers.replica_of(server) {
        replica.wait_until_synced_with(server);
    }
    fault(server);
    stage.servers.settle();
    stage.record(Span::since(from), Effect::Outage);
    if !server.is_primary() {
        stage.record(Span::since(from), Effect::Rollback);
    }
}
