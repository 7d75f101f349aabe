//! A server process with its children, which may have left its process group.

use std::fs;
use std::process::Command;

use rustix::process::{Pid, test_kill_process};

use crate::Process;
use crate::poll::{DEADLINE, poll};
use crate::port::Port;
use crate::watchdog::Watchdog;

const PORT_ATTEMPTS: usize = 10;

/// A script that sends signal `$2` to process `$1` and its children. It is in shell because the watchdog runs it too.
///
/// The parent is stopped first, so that it neither forks nor reaps. A fork that has begun still completes, so the
/// children are listed only once the parent is seen to have stopped. The stop is sent again at each look, since the
/// kernel continues a stopped process that has just been orphaned.
const SIGNAL: &str = r#"tries=5000
while kill -s STOP "$1" && [ $((tries -= 1)) -gt 0 ] && grep -qs '^State:.[RSD]' /proc/"$1"/status; do sleep 0.001; done
children=$(cat /proc/"$1"/task/"$1"/children 2>/dev/null || pgrep -P "$1")
kill -s "$2" $children "$1""#;

/// A server process, killed with its children on drop or when this process dies.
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

    /// Signals the server and its children, runs the shell command `then`, and gives the children's ids.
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

/// A zombie counts as gone, since the first process of a container may never reap it.
fn is_gone(pid: Pid) -> bool {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero()));
    test_kill_process(pid).is_err() || stat.is_ok_and(|stat| stat.contains(") Z "))
}

/// Starts a server on a reserved port, and tries another port if some other program takes it first.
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

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use super::*;
    use crate::wait_until;

    /// A script whose large memory makes each fork take milliseconds, so that most freezes happen during a fork.
    const SLOW_FORKER: &str = r"ballast=$(head -c 100000000 /dev/zero | tr '\0' x)
echo ready
for child in $(seq 500); do sleep 60 & done
wait";

    fn is_stopped(pid: &str) -> bool {
        fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ")
    }

    #[test]
    fn a_freeze_stops_a_child_that_is_just_being_forked() {
        let forker = Daemon::spawn(Command::new("/bin/sh").args(["-c", SLOW_FORKER]));
        let forker = forker.once(|forker| forker.log().contains("ready")).unwrap();
        let pid = forker.process.pid().to_string();
        let children = || fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
        wait_until("it forks", || children().split_whitespace().count() > 2);
        for _ in 0..20 {
            forker.freeze();
            wait_until("the parent stops", || is_stopped(&pid));
            wait_until("every child stops", || children().split_whitespace().all(is_stopped));
            forker.thaw();
        }
    }
}
