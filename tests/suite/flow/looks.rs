//! Has the workers look for jobs, and waits for proof that they have.
//!
//! A worker that has to wait looks again only after a hint or a second, so a short sleep does not
//! show that it would start nothing more. The hint that controls have changed makes it ask for jobs and
//! send a heartbeat, both at once, and the heartbeat leaves its time in Redis.

use std::collections::BTreeMap;

use testbed::{Cluster, Server, eventually};

use super::rig::Rig;

/// The first heartbeat may have been under way already. The second goes with a request for jobs, and by
/// the third the worker has had the reply. For a worker that hears no hints they span two polls.
const HEARTBEATS: usize = 3;

pub(super) trait Servers {
    fn primaries(&self) -> Vec<&Server>;
}

impl Servers for Rig {
    fn primaries(&self) -> Vec<&Server> {
        vec![&self.server]
    }
}

impl Servers for Cluster {
    fn primaries(&self) -> Vec<&Server> {
        Cluster::primaries(self)
    }
}

/// One group on one shard.
struct Group<'a> {
    server: &'a Server,
    base: String,
    name: String,
}

impl Group<'_> {
    /// When each worker whose lease has not run out was last heard from.
    fn heartbeats(&self) -> BTreeMap<String, u64> {
        let (seconds, micros): (u64, u64) = self.server.query(&["TIME"]);
        let key = format!("{}group:{}:workers", self.base, self.name);
        let workers: BTreeMap<String, String> = self.server.query(&["HGETALL", &key]);
        let if_alive = |(worker, record): (String, String)| {
            let mut numbers = record.split(' ').map(|number| number.parse::<u64>().unwrap());
            let (lease, seen) = (numbers.next().unwrap(), numbers.next().unwrap());
            (seen + lease > seconds * 1000 + micros / 1000).then_some((worker, seen))
        };
        workers.into_iter().filter_map(if_alive).collect()
    }

    /// A server may refuse hints, and its workers then come round by their poll.
    fn hint(&self) {
        let (channel, hint) = (format!("{}hints", self.base), format!("control {}", self.name));
        let _ = self.server.try_query::<()>(&["SPUBLISH", &channel, &hint]);
    }
}

fn groups_on(server: &Server) -> Vec<Group<'_>> {
    let group = |key: String| {
        let (base, name) = key.strip_suffix(":workers")?.split_once("group:")?;
        Some(Group { server, base: base.to_owned(), name: name.to_owned() })
    };
    server.keys().into_iter().filter_map(group).collect()
}

/// Returns once every live worker has looked at each of its shards.
pub(super) async fn all_workers_look(servers: &impl Servers) {
    let groups: Vec<_> = servers.primaries().into_iter().flat_map(groups_on).collect();
    assert!(!groups.is_empty(), "no worker is there to look");
    for _ in 0..HEARTBEATS {
        let before: Vec<_> = groups.iter().map(Group::heartbeats).collect();
        eventually("every worker has sent another heartbeat", async || {
            let has_answered = |(group, before): &(&Group<'_>, &BTreeMap<_, _>)| {
                group.heartbeats().iter().all(|(worker, seen)| before.get(worker) < Some(seen))
            };
            let silent: Vec<_> =
                groups.iter().zip(&before).filter(|it| !has_answered(it)).collect();
            for (group, _) in &silent {
                group.hint();
            }
            silent.is_empty()
        })
        .await;
    }
}
