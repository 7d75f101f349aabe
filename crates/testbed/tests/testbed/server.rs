use std::process::Command;
use std::thread;
use std::time::Duration;

use testbed::{Server, redis, wait_until};

#[test]
fn only_a_persistent_server_keeps_its_data() {
    let plain = Server::start();
    plain.run(&["SET", "key", "1"]);
    plain.restart();
    assert!(plain.keys().is_empty());

    let durable = Server::builder().arg("--appendonly", "yes").password("p@ss/ word").start();
    durable.run(&[b"SET".as_slice(), b"key", b"\xff\0\r\n"]);
    durable.kill();
    assert!(durable.try_query::<()>(&["PING"]).is_err());
    durable.start_again();
    assert_eq!(durable.query::<Vec<u8>>(&["GET", "key"]), b"\xff\0\r\n");
}

#[test]
fn a_server_can_be_caught_loading() {
    let server = Server::builder()
        .arg("--key-load-delay", "20000")
        .arg("--loading-process-events-interval-bytes", "1024")
        .arg("--rdbcompression", "no")
        .start();
    for key in 0..100 {
        server.run(&["SET", &key.to_string(), &"x".repeat(1024)]);
    }
    server.run(&["SAVE"]);
    server.kill();
    server.start_again_loading();
    assert_eq!(server.try_query::<()>(&["GET", "0"]).unwrap_err().code(), Some("LOADING"));
    server.wait_until_loaded();
    assert_eq!(server.keys().len(), 100);
}

#[test]
fn a_frozen_server_answers_once_thawed() {
    let server = Server::start();
    let mut connection = server.connection();
    connection.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    server.freeze();
    assert!(redis::cmd("INCR").arg("n").exec(&mut connection).unwrap_err().is_timeout());
    server.thaw();
    wait_until("the queued command", || server.keys() == ["n"]);
}

#[test]
fn measuring_does_not_disturb_the_figures() {
    let server = Server::start();
    let mut connection = server.connection();
    server.reset_stats();
    redis::cmd("PING").exec(&mut connection).unwrap();
    assert_eq!((server.connected_clients(), server.calls("PING"), server.total_calls()), (1, 1, 1));

    redis::cmd("CLIENT").arg(&["KILL", "TYPE", "normal"]).exec(&mut connection).unwrap();
    assert_eq!(server.connected_clients(), 1);
}

#[test]
#[should_panic(expected = "no-such-option")]
fn a_failed_start_shows_the_log() {
    Server::builder().arg("--no-such-option", "1").start();
}

#[test]
fn a_unix_socket_survives_a_kill() {
    let server = Server::builder().unix_socket().start();
    server.kill();
    server.start_again();
    let mut client = redis::Client::open(server.socket_url()).unwrap();
    redis::cmd("SET").arg("key").arg(1).exec(&mut client).unwrap();
    assert_eq!(server.keys(), ["key"]);
}

#[test]
fn a_replica_follows_its_primary_across_a_restart() {
    let primary = Server::builder().password("secret").start();
    primary.run(&["SET", "early", "1"]);
    let replica = Server::builder().replica_of(&primary).start();
    assert_eq!(replica.keys(), ["early"]);
    assert!(primary.is_primary() && !replica.is_primary());

    replica.kill();
    primary.run(&["SET", "late", "1"]);
    replica.start_again();
    replica.wait_until_synced_with(&primary);
    assert_eq!(replica.keys(), ["early", "late"]);
}

#[test]
fn a_query_is_not_interrupted_by_children_that_exit() {
    let server = Server::start();
    let run_children = || (0..300).for_each(|_| _ = Command::new("true").status().unwrap());
    thread::scope(|scope| {
        let parents = [(); 3].map(|()| scope.spawn(run_children));
        while !parents.iter().all(thread::ScopedJoinHandle::is_finished) {
            assert_eq!(server.query::<Option<String>>(&["BLPOP", "empty", "0.01"]), None);
        }
    });
}
