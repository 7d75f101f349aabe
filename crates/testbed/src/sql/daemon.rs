//! A server process with its children, which may have left its process group.

use std::fs;
use std::process::Command;

use rustix::process::{Pid, test_kill_process};

use crate::Process;
use crate::poll::{DEADLINE, poll};
use crate::port::Port;
use crate::watchdog::Watchdog;

const PORT_ATTEMPTS: usize = 10;

/// Sends signal `$2` to process `$1` and its children. The parent is stopped first, so that it
/// neither forks nor reaps. In shell, because the watchdog needs it too.
const SIGNAL: &str = r#"kill -s STOP "$1"
children=$(cat /proc/"$1"/task/"$1"/children 2>/dev/null || pgrep -P "$1")
kill -s "$2" $children "$1""#;

/// Killed with its children on drop or when this process dies.
#[derive(Debug)]
pub(super) struct Daemon {
    process: Process,
    /// A shell command for after a kill, with `subject` in `$3`.
    clean_up: &'static str,
    subject: String,
}

impl Daemon {
    pub(super) fn spawn(command: &mut Command) -> Self {
        Self::with_clean_up(command, ":", String::new())
    }

    pub(super) fn with_clean_up(
        command: &mut Command,
        clean_up: &'static str,
        subject: String,
    ) -> Self {
        let process = Process::spawn_watched(command, |pid| {
            Watchdog::spawn(&format!("{SIGNAL}\n{clean_up}"), &[&pid.to_string(), "KILL", &subject])
        });
        Self { process, clean_up, subject }
    }

    /// Waits until `ready` holds. If the server exits or takes too long, the error is its log.
    pub(super) fn once(self, ready: impl Fn(&Self) -> bool) -> Result<Self, String> {
        let verdict = poll(DEADLINE, || match self.process.exit_status() {
            Some(_) => Some(false),
            None => ready(&self).then_some(true),
        });
        if verdict == Some(true) { Ok(self) } else { Err(self.log()) }
    }

    pub(super) fn log(&self) -> String {
        self.process.output()
    }

    pub(super) fn freeze(&self) {
        self.signal("STOP", ":");
    }

    pub(super) fn thaw(&self) {
        self.signal("CONT", ":");
    }

    /// Returns when all the processes are gone.
    pub(super) fn kill(&self) {
        let children = self.signal("KILL", self.clean_up);
        self.process.kill();
        poll(DEADLINE, || children.iter().all(|child| is_gone(*child)).then_some(()));
    }

    /// Gives the children that were signalled.
    fn signal(&self, name: &str, then: &str) -> Vec<Pid> {
        if self.process.exit_status().is_some() {
            return Vec::new();
        }
        let output = Command::new("/bin/sh")
            .args(["-c", &format!("{SIGNAL}\necho $children\n{then} >/dev/null"), "testbed"])
            .args([&self.process.pid().to_string(), name, &self.subject])
            .output()
            .expect("cannot start /bin/sh");
        let children = String::from_utf8_lossy(&output.stdout);
        children.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A zombie counts, since the first process of a container may never reap it.
fn is_gone(pid: Pid) -> bool {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero()));
    test_kill_process(pid).is_err() || stat.is_ok_and(|stat| stat.contains(") Z "))
}

/// Tries other ports while another program wins them.
pub(super) fn on_free_port(start: impl Fn(u16) -> Result<Daemon, String>) -> (Daemon, Port) {
    for _ in 0..PORT_ATTEMPTS {
        let port = Port::reserve();
        match start(port.number) {
            Ok(daemon) => return (daemon, port),
            Err(log) => assert!(log.contains("in use"), "the server did not start:\n{log}"),
        }
    }
    panic!("the server found its port in use {PORT_ATTEMPTS} times");
}
