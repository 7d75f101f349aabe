use std::thread;
use std::time::{Duration, Instant};

use testbed::redis::{self, Connection, RedisResult};
use testbed::{DEADLINE, Fault, Proxy, Server, wait_until};

fn start() -> (Server, Proxy) {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    (server, proxy)
}

fn connect(proxy: &Proxy) -> Connection {
    let connection = redis::Client::open(proxy.url()).unwrap().get_connection().unwrap();
    connection.set_read_timeout(Some(DEADLINE)).unwrap();
    connection
}

fn incr(connection: &mut Connection) -> RedisResult<u32> {
    redis::cmd("INCR").arg("n").query(connection)
}

#[test]
fn a_fault_hits_the_chosen_command_of_a_pipeline() {
    for (fault, runs) in [(Fault::DropRequest, 2), (Fault::DropReply, 3)] {
        let (server, proxy) = start();
        let mut connection = connect(&proxy);
        let handle = proxy.fail_nth(fault, 3);
        let mut pipeline = redis::pipe();
        for _ in 0..5 {
            pipeline.incr("n", 1);
        }
        assert!(pipeline.exec(&mut connection).is_err());
        assert!(handle.fired());
        wait_until("the server's side to close", || server.connected_clients() == 0);
        assert_eq!(incr(&mut connect(&proxy)).unwrap(), runs + 1, "{fault:?}");
    }
}

#[test]
fn a_blocking_read_loses_its_reply_only_when_it_has_one() {
    let (server, proxy) = start();
    let mut connection = connect(&proxy);
    let fault = proxy.fail_on(Fault::DropReply, |command| command.contains("list"));
    let reader =
        thread::spawn(move || redis::cmd("BLPOP").arg("list").arg(0).exec(&mut connection));
    wait_until("the read to block", || server.info::<u32>("blocked_clients") == 1);
    assert!(!fault.fired());
    server.run(&["RPUSH", "list", "item"]);
    assert!(reader.join().unwrap().is_err());
    assert!(fault.fired() && server.keys().is_empty());
}

#[test]
fn a_held_command_arrives_after_its_retry() {
    let (server, proxy) = start();
    let fault = proxy.fail_on(Fault::HoldAndCut, |command| command.is("incr"));
    assert!(incr(&mut connect(&proxy)).is_err());
    assert_eq!(incr(&mut connect(&proxy)).unwrap(), 1);
    proxy.cut();
    fault.release();
    assert_eq!(server.query::<u32>(&["GET", "n"]), 2);
}

#[test]
fn a_stalled_connection_carries_on_when_released() {
    let (server, proxy) = start();
    let mut connection = connect(&proxy);
    let fault = proxy.fail_nth(Fault::Hold, 1);
    let client = thread::spawn(move || [(); 2].map(|()| incr(&mut connection).unwrap()));
    wait_until("the hold", || fault.fired());
    server.run(&["SET", "n", "10"]);
    fault.release();
    assert_eq!(client.join().unwrap(), [11, 12]);
}

#[test]
fn refusing_spares_open_connections_and_cutting_does_not() {
    let (_server, proxy) = start();
    let mut connection = connect(&proxy);
    proxy.clear_commands();
    proxy.refuse();
    let client = redis::Client::open(proxy.url()).unwrap();
    assert!(
        client.get_connection_with_timeout(DEADLINE).and_then(|mut new| incr(&mut new)).is_err()
    );
    assert_eq!(incr(&mut connection).unwrap(), 1);
    assert_eq!(proxy.commands(), ["INCR"]);
    assert_eq!(proxy.open_connections(), 1);

    proxy.cut();
    assert_eq!(proxy.open_connections(), 0);
    assert!(incr(&mut connection).is_err());
    proxy.accept();
    assert_eq!(incr(&mut connect(&proxy)).unwrap(), 2);
    assert_eq!(proxy.total_connections(), 2);
}

#[test]
fn restoring_cuts_only_connections_that_lost_traffic() {
    let (_server, proxy) = start();
    let (mut busy, mut idle) = (connect(&proxy), connect(&proxy));
    proxy.clear_commands();
    proxy.blackhole();
    busy.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    assert!(incr(&mut busy).unwrap_err().is_timeout());
    wait_until("the command to be swallowed", || proxy.commands() == ["INCR"]);
    proxy.restore();
    assert_eq!(proxy.open_connections(), 1);
    assert_eq!(incr(&mut idle).unwrap(), 1);
}

#[test]
fn a_pipeline_pays_the_delay_once() {
    let (_server, proxy) = start();
    let mut connection = connect(&proxy);
    let delay = Duration::from_millis(100);
    proxy.set_delay(delay);
    let mut pipeline = redis::pipe();
    for key in 0..2000 {
        pipeline.set(key, &[0_u8; 4096][..]);
    }
    let start = Instant::now();
    pipeline.exec(&mut connection).unwrap();
    assert!((2 * delay..50 * delay).contains(&start.elapsed()), "took {:?}", start.elapsed());
}
