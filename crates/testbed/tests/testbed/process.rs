use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::{env, thread};

use testbed::{DEADLINE, Process, Server, Signal, wait_until};

#[test]
fn a_child_gets_signals_and_its_output_is_kept() {
    let script = "trap 'echo bye >&2; exit 3' TERM; echo ready; while :; do sleep 0.05; done";
    let child = Process::spawn(Command::new("sh").args(["-c", script]));
    wait_until("the trap", || child.stdout() == "ready\n");
    child.signal(Signal::Term);
    assert_eq!(child.wait().code(), Some(3));
    assert_eq!(child.output(), "ready\nbye\n");
}

#[test]
fn a_killed_test_leaves_no_server_behind() {
    const VICTIM: &str = "TESTBED_VICTIM";
    if env::var_os(VICTIM).is_some() {
        let server = Server::start();
        server.freeze();
        eprintln!("{} {}", server.port(), server.dir().display());
        return thread::sleep(DEADLINE);
    }

    let victim = Process::spawn(
        Command::new(env::current_exe().unwrap())
            .args(["a_killed_test_leaves_no_server_behind", "--nocapture"])
            .env(VICTIM, "1"),
    );
    wait_until("the victim's server", || {
        victim.stderr().contains("rillwork-") && victim.stderr().ends_with('\n')
    });
    let report = victim.stderr();
    let (port, dir) = report.lines().last().unwrap().split_once(' ').unwrap();
    assert!(Path::new(dir).exists());
    victim.signal(Signal::Kill);
    wait_until("the port to be free", || TcpListener::bind(format!("127.0.0.1:{port}")).is_ok());
    wait_until("the directory to go", || !Path::new(dir).exists());
}
