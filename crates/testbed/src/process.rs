//! A child program that a test can signal and that never outlives the test.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{self as os, Pid};

use crate::poll::{DEADLINE, poll};
use crate::watchdog::Watchdog;

/// A signal for [`Process::signal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// SIGTERM.
    Term,
    /// SIGINT.
    Int,
    /// SIGKILL.
    Kill,
    /// SIGSTOP.
    Stop,
    /// SIGCONT.
    Cont,
}

/// A child with its output captured, killed on drop or when this process dies.
#[derive(Debug)]
pub struct Process {
    name: String,
    state: Mutex<State>,
    // Files rather than pipes: they never fill up, and are complete once the child has exited.
    stdout: File,
    stderr: File,
}

#[derive(Debug)]
struct State {
    child: Child,
    watchdog: Option<Watchdog>,
}

impl State {
    fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().expect("cannot wait for a child")?;
        // The watchdog is disarmed, since the pid may now be given to another process.
        self.watchdog = None;
        Some(status)
    }
}

impl Process {
    /// Starts `command` in a process group of its own, replacing its standard streams.
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_watched(command, Watchdog::killing_group)
    }

    /// [`spawn`](Self::spawn) with another watchdog, which `watch` makes from the process id.
    pub(crate) fn spawn_watched(
        command: &mut Command,
        watch: impl FnOnce(u32) -> Watchdog,
    ) -> Self {
        let name = command.get_program().display().to_string();
        let capture = || tempfile::tempfile().expect("cannot create a temporary file");
        let share = |file: &File| file.try_clone().expect("cannot duplicate a file handle");
        let (stdout, stderr) = (capture(), capture());
        let child = command
            .stdin(Stdio::null())
            .stdout(share(&stdout))
            .stderr(share(&stderr))
            .process_group(0)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        let watchdog = Some(watch(child.id()));
        Self { name, state: Mutex::new(State { child, watchdog }), stdout, stderr }
    }

    /// The process id.
    pub fn pid(&self) -> u32 {
        self.state.lock().child.id()
    }

    /// Sends `signal`, unless the process has already exited.
    pub fn signal(&self, signal: Signal) {
        let number = match signal {
            Signal::Term => os::Signal::TERM,
            Signal::Int => os::Signal::INT,
            Signal::Kill => os::Signal::KILL,
            Signal::Stop => os::Signal::STOP,
            Signal::Cont => os::Signal::CONT,
        };
        let mut state = self.state.lock();
        if state.exit_status().is_none() {
            os::kill_process(Pid::from_child(&state.child), number)
                .unwrap_or_else(|error| panic!("cannot signal {}: {error}", self.name));
        }
    }

    /// Sends SIGKILL to the process and its descendants, and waits until it is gone.
    pub fn kill(&self) {
        let mut state = self.state.lock();
        if state.exit_status().is_none() {
            let _ = os::kill_process_group(Pid::from_child(&state.child), os::Signal::KILL);
            state.watchdog = None;
            let _ = state.child.wait();
        }
    }

    /// How the process ended, or `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.state.lock().exit_status()
    }

    /// Waits for the process to exit, and panics after [`DEADLINE`].
    #[track_caller]
    pub fn wait(&self) -> ExitStatus {
        self.wait_within(DEADLINE)
    }

    /// Waits for the process to exit, and panics after `limit`.
    #[track_caller]
    pub fn wait_within(&self, limit: Duration) -> ExitStatus {
        let Some(status) = poll(limit, || self.exit_status()) else {
            panic!("{} is still running after {limit:?}", self.name);
        };
        status
    }

    /// Standard output so far.
    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    /// Standard error so far.
    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    /// Standard output so far, followed by standard error.
    pub fn output(&self) -> String {
        self.stdout() + &self.stderr()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let output = self.output();
            let lines: Vec<_> = output.lines().collect();
            let tail = lines[lines.len().saturating_sub(20)..].join("\n");
            eprintln!("last output of {} (pid {}):\n{tail}", self.name, self.pid());
        }
    }
}

/// Reads by position, because the child shares the file's cursor.
fn read(file: &File) -> String {
    let mut bytes = Vec::new();
    let mut chunk = [0; 8192];
    while let Ok(count @ 1..) = file.read_at(&mut chunk, bytes.len() as u64) {
        bytes.extend_from_slice(&chunk[..count]);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
