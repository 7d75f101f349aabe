use testbed::{Sentinel, Tls};

use crate::tls::ask;

#[test]
fn a_killed_primary_is_replaced_and_returns_as_the_replica() {
    let sentinel = Sentinel::start();
    let [a, b, c] = sentinel.ports()[..] else { panic!("not three sentinels") };
    let hosts = format!("127.0.0.1:{a},127.0.0.1:{b},127.0.0.1:{c}");
    assert_eq!(sentinel.url(), format!("redis+sentinel://{hosts}/{}", sentinel.service()));

    let (old, replica) = (sentinel.primary(), sentinel.replica());
    old.run(&["SET", "key", "1"]);
    replica.wait_until_synced_with(old);
    old.kill();
    assert_eq!(sentinel.wait_for_new_primary(old), replica);
    old.start_again();
    sentinel.wait_until_settled();
    assert_eq!((sentinel.replica(), old.keys()), (old, vec!["key".to_owned()]));

    // Each keeps its new role across a restart.
    for (node, primary) in [(old, false), (replica, true)] {
        node.restart();
        assert_eq!(node.is_primary(), primary);
    }
}

#[test]
fn failovers_follow_each_other_with_passwords_and_tls() {
    let tls = Tls::generate().require_client_certificate();
    let sentinel =
        Sentinel::builder().password("p@ss/word").sentinel_password("other").tls(&tls).start();
    assert!(sentinel.url().starts_with("rediss+sentinel://:p%40ss%2Fword@127.0.0.1:"));
    sentinel.sentinels()[1].restart();
    let ping = |commands| ask(("localhost", sentinel.ports()[1]), &tls, Some(&tls), commands);
    assert!(ping(&["PING"]).unwrap().starts_with("-NOAUTH"));
    assert_eq!(ping(&["AUTH other", "PING"]).unwrap(), "+PONG");

    sentinel.sentinels()[0].freeze();
    sentinel.wait_until_settled();
    let first = sentinel.primary();
    let second = sentinel.failover();
    assert_ne!(first, second);
    sentinel.sentinels()[0].thaw();
    sentinel.wait_until_settled();

    second.freeze();
    assert_eq!(sentinel.wait_for_new_primary(second), first);
}
