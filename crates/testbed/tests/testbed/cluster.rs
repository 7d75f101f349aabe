use testbed::{Cluster, Server, Tls};

use crate::tls::ask;

fn refusal(node: &Server, command: &[&str]) -> String {
    node.try_query::<()>(command).unwrap_err().code().unwrap().to_owned()
}

#[test]
fn a_slot_can_be_held_half_migrated() {
    let cluster = Cluster::start();
    let [a, b, c] = cluster.ports()[..] else { panic!("not three nodes") };
    assert_eq!(cluster.url(), format!("redis+cluster://127.0.0.1:{a},127.0.0.1:{b},127.0.0.1:{c}"));
    let [target, third, source] = cluster.primaries()[..] else { panic!("not three primaries") };
    let slot = cluster.slot("{foo}1");
    assert_eq!((slot, cluster.owner("foo")), (12_182, source));
    source.run(&["MSET", "{foo}1", "1", "{foo}2", "2", "{foo}3", "3"]);

    let migration = cluster.begin_migration(slot, target);
    assert!(migration.move_key("{foo}1") && !migration.move_key("{foo}1"));
    assert_eq!(refusal(source, &["GET", "{foo}1"]), "ASK");
    assert_eq!(refusal(source, &["MGET", "{foo}1", "{foo}2"]), "TRYAGAIN");
    assert_eq!((migration.move_keys(1), migration.keys_left()), (1, 1));
    assert_eq!(cluster.slot_owner(slot), source);
    migration.finish();
    assert_eq!(refusal(source, &["GET", "{foo}1"]), "MOVED");

    for next in [third, source, target] {
        cluster.migrate(slot, next);
        assert_eq!(next.query::<[u8; 3]>(&["MGET", "{foo}1", "{foo}2", "{foo}3"]), [1, 2, 3]);
    }
}

#[test]
fn a_killed_primary_is_replaced_and_returns_as_the_replica() {
    let cluster = Cluster::builder().replicas().start();
    let old = cluster.owner("key");
    let replica = cluster.replica_of(old);
    old.run(&["SET", "key", "1"]);
    replica.wait_until_synced_with(old);
    old.kill();
    cluster.wait_until_recovered();
    assert_eq!(cluster.owner("key"), replica);
    old.start_again();
    cluster.wait_until_settled();
    assert_eq!((cluster.replica_of(replica), old.keys()), (old, vec!["key".to_owned()]));
}

#[test]
fn slots_and_roles_move_with_a_password_and_tls() {
    let tls = Tls::generate().require_client_certificate();
    let cluster = Cluster::builder().replicas().password("secret").tls(&tls).start();
    assert!(cluster.url().starts_with("rediss+cluster://:secret@127.0.0.1:"));
    let (source, target) = (cluster.owner("foo"), cluster.primaries()[0]);
    source.run(&["SET", "foo", "1"]);
    cluster.migrate(cluster.slot("foo"), target);

    let promoted = cluster.failover(target);
    let reply = ask(("127.0.0.1", source.port()), &tls, Some(&tls), &["AUTH secret", "GET foo"]);
    assert_eq!(reply.unwrap(), format!("-MOVED 12182 127.0.0.1:{}", promoted.port()));
    cluster.wait_until_settled();

    promoted.freeze();
    cluster.wait_until_recovered();
    assert_eq!(cluster.owner("foo"), target);
    assert_eq!(target.query::<u8>(&["GET", "foo"]), 1);

    // The same node's second election, soon after its first.
    promoted.thaw();
    assert_eq!(cluster.failover(target), promoted);
    assert_eq!(cluster.owner("foo"), promoted);
}
