//! Faults after which another server has the data.

use std::thread::sleep;

use testbed::{Server, wait_until};

use super::Stage;
use crate::{
    ledger::Effect,
    servers::{Servers, streams_on},
    time::{Span, now},
};

pub(super) fn kill(stage: &mut Stage<'_>) {
    depose(stage, Server::kill, Server::start_again);
}

pub(super) fn freeze(stage: &mut Stage<'_>) {
    depose(stage, Server::freeze, Server::thaw);
}

/// Takes a primary `down` until its replica has taken over, and then brings it `up`. Writes can be lost only just
/// before it goes down, and from its return to its demotion.
fn depose(stage: &mut Stage<'_>, down: fn(&Server), up: fn(&Server)) {
    stage.servers.expect_failover();
    let (old, from) = (stage.servers.primary(&mut stage.rng), now());
    let heir = stage.servers.replica_of(old).expect("the topology has replicas");
    heir.wait_until_synced_with(old);
    down(old);
    stage.record(Span::since(from), Effect::Rollback);
    match stage.servers {
        Servers::Sentinel(sentinel) => _ = sentinel.wait_for_new_primary(old),
        Servers::Cluster(cluster) => cluster.wait_until_recovered(),
        Servers::Standalone(..) => unreachable!("it has no replica"),
    }
    let back = now();
    up(old);
    wait_for_demotion(old);
    stage.record(Span::since(back), Effect::Rollback);
    stage.record(Span::since(from), Effect::Outage);
    stage.servers.settle();
}

pub(super) fn fail_over(stage: &mut Stage<'_>) {
    stage.servers.expect_failover();
    let (old, from) = (stage.servers.primary(&mut stage.rng), now());
    match stage.servers {
        Servers::Sentinel(sentinel) => {
            sentinel.replica().wait_until_synced_with(old);
            sentinel.failover();
            wait_for_demotion(old);
            stage.record(Span::since(from), Effect::Rollback);
        }
        // The primary holds its clients until the replica has everything, so nothing is lost.
        Servers::Cluster(cluster) => _ = cluster.failover(old),
        Servers::Standalone(..) => unreachable!("it has no replica"),
    }
    stage.record(Span::since(from), Effect::Outage);
    stage.servers.settle();
}

/// Moves a shard's slot to another primary, with a pause while each has some of its keys.
pub(super) fn reshard(stage: &mut Stage<'_>) {
    let Servers::Cluster(cluster) = stage.servers else { unreachable!("only a cluster has slots") };
    let source = stage.servers.primary(&mut stage.rng);
    let mut targets = cluster.primaries();
    targets.retain(|&primary| primary != source);
    let target = targets[stage.rng.usize(..targets.len())];
    let stream = stage.rng.choice(streams_on(source)).expect("no primary has a queue");

    let from = now();
    let migration = cluster.begin_migration(cluster.slot(stream), target);
    migration.move_keys(migration.keys_left() / 2);
    sleep(stage.some_millis(100, 800));
    migration.finish();
    stage.record(Span::since(from), Effect::Outage);
    stage.servers.settle();
}

fn wait_for_demotion(old: &Server) {
    wait_until("the old primary to step down", || {
        old.try_query::<String>(&["INFO", "replication"])
            .is_ok_and(|info| info.contains("role:slave"))
    });
}
