//! Clean-up that still happens when this process is killed and no destructor runs.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// A shell that runs a clean-up command when this process dies, which it learns from a pipe that closes. Dropping the
/// watchdog disarms it.
#[derive(Debug)]
pub(crate) struct Watchdog(Child);

impl Watchdog {
    pub(crate) fn killing_group(leader: u32) -> Self {
        Self::spawn(r#"kill -s KILL -- "-$1""#, &[leader.to_string()])
    }

    pub(crate) fn removing(dir: &Path) -> Self {
        // The pause lets another watchdog kill whatever still writes there.
        Self::spawn(r#"sleep 1; rm -rf -- "$1""#, &[dir])
    }

    /// `action` is a shell command, which gets `args` as `$1` and so on.
    pub(crate) fn spawn(action: &str, args: &[impl AsRef<OsStr>]) -> Self {
        let shell = Command::new("/bin/sh")
            .args(["-c", &format!("read -r line; {action}"), "testbed-watchdog"])
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Its own process group keeps it out of reach of the Ctrl-C that ends the tests.
            .process_group(0)
            .spawn();
        Self(shell.expect("cannot start /bin/sh"))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
