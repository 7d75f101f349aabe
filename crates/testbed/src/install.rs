//! Installs a server with the system's package manager.

use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{FlockOperation, flock};

use crate::SERVER_VAR;

struct Manager {
    program: &'static str,
    /// Arguments that fetch the package lists, where installing does not.
    refresh: Option<&'static str>,
    install: &'static str,
    /// Tried in order, since distributions are moving from Redis to Valkey.
    packages: &'static [&'static str],
}

const EITHER: &[&str] = &["valkey", "redis"];

const MANAGERS: &[Manager] = &[
    // Debian's `redis-server` adds only a system service, which it starts, and a link to the
    // program in `redis-tools`. We make that link ourselves.
    Manager {
        program: "apt-get",
        refresh: Some("update -qq"),
        install: "install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=120",
        packages: &["redis-tools"],
    },
    Manager { program: "dnf", refresh: None, install: "install -y", packages: EITHER },
    Manager { program: "apk", refresh: None, install: "add --no-cache", packages: EITHER },
    Manager {
        program: "pacman",
        refresh: None,
        install: "-S --needed --noconfirm",
        packages: EITHER,
    },
    Manager { program: "zypper", refresh: None, install: "-n install", packages: EITHER },
    Manager { program: "brew", refresh: None, install: "install", packages: EITHER },
];

/// The server programs on this machine, the preferred one first.
pub(crate) fn installed() -> Vec<PathBuf> {
    let linked = Some(own_link()).filter(|link| link.is_file());
    [which("redis-server"), which("valkey-server"), linked].into_iter().flatten().collect()
}

pub(crate) fn install() -> io::Result<()> {
    fs::create_dir_all(own_dir())?;
    let lock = File::create(own_dir().join("install.lock"))?;
    flock(&lock, FlockOperation::LockExclusive)?;
    if !installed().is_empty() {
        return Ok(());
    }

    let fail = |why: &str| {
        io::Error::other(format!(
            "no redis-server or valkey-server in PATH, and {why}; \
             install version 7.0 or newer, or set {SERVER_VAR} to the path of one"
        ))
    };
    let manager = MANAGERS.iter().find(|manager| which(manager.program).is_some());
    let manager = manager.ok_or_else(|| fail("no known package manager"))?;
    say(&format!(
        "No redis-server or valkey-server in PATH; installing one with {}.",
        manager.program
    ));
    if let Some(refresh) = manager.refresh {
        // One broken source fails the refresh, yet rarely the installation.
        manager.run(refresh);
    }
    if !manager.packages.iter().any(|name| manager.run(&format!("{} {name}", manager.install))) {
        return Err(fail(&format!("{} could not install one", manager.program)));
    }
    if let (true, Some(program)) = (installed().is_empty(), which("redis-check-rdb")) {
        let _ = fs::remove_file(own_link());
        symlink(program, own_link())?;
    }
    Ok(())
}

impl Manager {
    fn run(&self, args: &str) -> bool {
        // Homebrew refuses to run as root.
        let direct = self.program == "brew" || rustix::process::geteuid().is_root();
        let sudo = if direct { "" } else { "sudo " };
        say(&format!("$ {sudo}{} {args}", self.program));
        let mut command = Command::new(if direct { self.program } else { "sudo" });
        if !direct {
            command.arg(self.program);
        }
        command.args(args.split(' ')).env("DEBIAN_FRONTEND", "noninteractive").stdout(io::stderr());
        let status = command.status().inspect_err(|error| say(&format!("cannot run it: {error}")));
        status.is_ok_and(|status| status.success())
    }
}

/// Unlike `eprintln!`, this is not captured by the test harness.
fn say(message: &str) {
    let _ = writeln!(io::stderr(), "{message}");
}

fn which(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join(program)).find(|path| path.is_file())
}

fn own_dir() -> PathBuf {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
    workspace.expect("this crate is two levels below the workspace").join("target/testbed")
}

fn own_link() -> PathBuf {
    own_dir().join("redis-server")
}
