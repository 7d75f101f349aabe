use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use testbed::{DEADLINE, PgBouncer, Process, Signal, SqlProxy, SqlServer, wait_until};

/// The command-line client that comes with the server, running `sql` at `url`.
fn client(server: &SqlServer, url: &str, sql: &str) -> Process {
    if url.starts_with("postgres:") {
        let psql = server.program().with_file_name("psql");
        return Process::spawn(Command::new(psql).args(["-XqAt", "-c", sql, url]));
    }
    let parts: Vec<_> = url.split([':', '@', '/']).collect();
    let [.., user, password, host, port, database] = parts[..] else { panic!("{url}") };
    Process::spawn(
        Command::new("mariadb")
            .args(["--no-defaults", "-sN", "-u", user, &format!("-p{password}")])
            .args(["-h", host, "-P", port, "-e", sql, database]),
    )
}

fn query(server: &SqlServer, url: &str, sql: &str) -> Result<String, String> {
    let client = client(server, url, sql);
    if client.wait().success() { Ok(client.stdout().trim().into()) } else { Err(client.stderr()) }
}

fn keeps_commits_and_refuses_a_wrong_password(server: &SqlServer) {
    let url = server.url();
    let refusal = query(server, &url.replace(SqlServer::PASSWORD, "wrong"), "SELECT 1");
    assert!(refusal.unwrap_err().contains("password"));

    query(server, &url, "CREATE TABLE t (n INT); INSERT INTO t VALUES (1)").unwrap();
    server.freeze();
    server.thaw();
    let proxy = SqlProxy::start(server.port());
    let fault = proxy.drop_reply_to("(20)");
    query(server, &server.url_at(proxy.port()), "INSERT INTO t VALUES (20)").unwrap_err();
    assert!(fault.fired());

    server.kill();
    query(server, &url, "SELECT 1").unwrap_err();
    server.restart();
    server.freeze();
    server.restart();
    assert_eq!(query(server, &url, "SELECT SUM(n) FROM t").unwrap(), "21");
}

#[test]
fn postgres_keeps_commits_and_refuses_a_wrong_password() {
    keeps_commits_and_refuses_a_wrong_password(&SqlServer::postgres());
}

#[test]
fn mysql_keeps_commits_and_refuses_a_wrong_password() {
    let server = SqlServer::mysql();
    if server.log().contains("MariaDB") {
        keeps_commits_and_refuses_a_wrong_password(&server);
    } else {
        // Debian's `mariadb` client cannot log in to MySQL 8 without TLS.
        server.restart();
    }
}

#[test]
fn pgbouncer_reaches_a_server_with_overridden_settings() {
    let server = SqlServer::postgres_with(&[("fsync", "on")]);
    let bouncer = PgBouncer::start(&server);
    assert_eq!(query(&server, &bouncer.url(), "SHOW fsync").unwrap(), "on");
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_test_leaves_nothing_of_a_frozen_postgres() {
    const VICTIM: &str = "TESTBED_VICTIM";
    if env::var_os(VICTIM).is_some() {
        let server = SqlServer::postgres();
        let data = query(&server, &server.url(), "SHOW data_directory").unwrap();
        server.freeze();
        eprintln!("{data}");
        return thread::sleep(DEADLINE);
    }

    let victim = Process::spawn(
        Command::new(env::current_exe().unwrap())
            .args(["a_killed_test_leaves_nothing_of_a_frozen_postgres", "--nocapture"])
            .env(VICTIM, "1"),
    );
    wait_until("the victim's server", || victim.stderr().ends_with("/data\n"));
    let report = victim.stderr();
    let data = Path::new(report.lines().last().unwrap());
    let lock_file = fs::read_to_string(data.join("postmaster.pid")).unwrap();
    let pid = lock_file.lines().next().unwrap();
    let segment = lock_file.lines().nth(6).unwrap().split_whitespace().nth(1);
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    let all_are = |state: &str| {
        let stats = children.split_whitespace().chain([pid]).map(|pid| format!("/proc/{pid}/stat"));
        stats.flat_map(fs::read_to_string).all(|stat| stat.contains(state) || stat.contains(") Z "))
    };
    let has_segment = || {
        let segments = fs::read_to_string("/proc/sysvipc/shm").unwrap();
        segments.lines().any(|line| line.split_whitespace().nth(1) == segment)
    };
    assert!(!children.is_empty() && has_segment());
    wait_until("every process to stop", || all_are(") T "));

    victim.signal(Signal::Kill);
    wait_until("every process to end", || all_are(") Z "));
    wait_until("the shared memory to go", || !has_segment());
    wait_until("the directory to go", || !data.exists());
}

#[test]
fn the_proxy_counts_drops_replies_once_each_and_cuts() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = SqlProxy::start(listener.local_addr().unwrap().port());
    thread::spawn(move || {
        for socket in listener.incoming().take(3).flatten() {
            let _ = std::io::copy(&mut &socket, &mut &socket);
        }
    });
    let connect = || {
        let socket = TcpStream::connect(("127.0.0.1", proxy.port())).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        socket
    };
    let echoes = |mut socket: &TcpStream, text: &str| {
        socket.write_all(text.as_bytes()).unwrap();
        socket.read_exact(&mut vec![0; text.len()]).is_ok()
    };

    let (first, second) = (proxy.drop_reply_to("marker"), proxy.drop_reply_to("marker"));
    let divided = connect();
    assert!(echoes(&divided, "a mar") && !echoes(&divided, "ker"));
    assert!(first.fired() && !second.fired());
    assert!(!echoes(&connect(), "marker") && second.fired());
    let mut last = connect();
    assert!(echoes(&last, "marker, marker"));
    assert_eq!(proxy.count("marker"), 4);
    proxy.cut();
    assert_eq!(last.read(&mut [0]).unwrap(), 0);
}
