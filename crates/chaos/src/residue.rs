//! Finds the keys that an idle system should not have.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use rillwork::Job;

use crate::{kinds::Tick, servers::Servers};

/// The suffixes of the keys that a prefix, a queue or a group keeps for good. The keys in which a shard notes how far a
/// SQL relay has got are not among them, and must expire.
const FIXTURES: [&str; 11] = [
    ":queues",
    ":outboxes",
    ":meta",
    ":cap",
    ":relayed",
    ":state",
    ":gate",
    ":workers",
    ":dead",
    ":dead:ids",
    ":dead:index",
];
/// How long the workers get to empty the shards' outbox streams and to trim the queues' streams.
const PATIENCE: Duration = Duration::from_secs(15);

/// Gives the workers a while to tidy up, and lists what is left then.
pub(crate) fn wait_and_list(servers: &Servers) -> Vec<String> {
    let (start, mut clean_looks) = (Instant::now(), 0);
    loop {
        let keys = list(servers);
        // Keys of batches are not waited for: with nothing else left, no job can end those batches. It takes two clean
        // looks, since a job can move between servers while one look lists them in turn.
        let is_clean = keys.iter().all(|key| batch_in(key).is_some());
        clean_looks = if is_clean { clean_looks + 1 } else { 0 };
        if clean_looks == 2 || start.elapsed() > PATIENCE {
            return keys;
        }
        sleep(Duration::from_millis(100));
    }
}

/// The id of the callback, if the key is a batch's.
pub(crate) fn batch_in(key: &str) -> Option<&str> {
    key.split_once("}:batch:")?.1.split(':').next()
}

fn list(servers: &Servers) -> Vec<String> {
    let command = ["EVAL", include_str!("residue.lua"), "0"];
    let primaries = servers.primaries().into_iter();
    let keys = primaries.flat_map(|server| server.query::<Vec<String>>(&command));
    let ticking = format!("{{{}}}", Tick::KIND);
    keys.filter(|key| !key.contains(&ticking) && !FIXTURES.iter().any(|end| key.ends_with(end)))
        .collect()
}
