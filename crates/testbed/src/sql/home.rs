//! A server's temporary directory, and the user who owns it and runs the server.

use std::ffi::OsStr;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use tempfile::TempDir;

use crate::Process;
use crate::watchdog::Watchdog;

/// A user id and a group id.
pub(super) type Owner = (u32, u32);

/// The user who runs a program that refuses to run as root. `None` unless the tests run as root.
static NOBODY: LazyLock<Option<Owner>> = LazyLock::new(|| {
    let id = |which| {
        let output = Command::new("id").args([which, "nobody"]).output().expect("cannot run id");
        String::from_utf8_lossy(&output.stdout).trim().parse().expect("there is no user `nobody`")
    };
    rustix::process::geteuid().is_root().then(|| (id("-u"), id("-g")))
});

#[derive(Debug)]
pub(super) struct Home {
    dir: TempDir,
    /// `None` for the user who runs the tests.
    pub(super) owner: Option<Owner>,
    _watchdog: Watchdog,
}

impl Home {
    pub(super) fn new(refuses_root: bool) -> Self {
        let owner = if refuses_root { *NOBODY } else { None };
        // Root's own `TMPDIR` may be closed to others.
        let base = if owner.is_some() { "/tmp".into() } else { env::temp_dir() };
        let dir = TempDir::with_prefix_in("rillwork-", base);
        let dir = dir.expect("cannot create a temporary directory");
        let home = Self { _watchdog: Watchdog::removing(dir.path()), dir, owner };
        home.hand_over(home.path());
        home
    }

    pub(super) fn path(&self) -> &Path {
        self.dir.path()
    }

    pub(super) fn data(&self) -> PathBuf {
        self.path().join("data")
    }

    pub(super) fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path().join(name);
        fs::write(&path, text).expect("cannot write a configuration file");
        self.hand_over(&path);
        path
    }

    /// A command that runs here, as the owner.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        // `LC_ALL` keeps the logs in English, since they are searched for words.
        command.current_dir(self.path()).env("TMPDIR", self.path()).env("LC_ALL", "C");
        if let Some((user, group)) = self.owner {
            command.uid(user).gid(group);
        }
        command
    }

    fn hand_over(&self, path: &Path) {
        if let Some((user, group)) = self.owner {
            chown(path, Some(user), Some(group)).expect("cannot change a file's owner");
        }
    }
}

/// Runs a set-up command to its end.
pub(super) fn run(command: &mut Command) {
    let process = Process::spawn(command);
    // The limit is long because hundreds of files are synced, on a machine that other tests keep busy.
    let status = process.wait_within(crate::DEADLINE * 4);
    assert!(status.success(), "{command:?} failed:\n{}", process.output());
}

/// `--name=path`.
pub(super) fn option(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}
