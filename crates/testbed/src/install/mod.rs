//! Installs a missing program with the system's package manager.

mod catalog;
mod manager;
mod unpack;

use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, flock};

pub(crate) use self::catalog::{MARIADB, PGBOUNCER, POSTGRES, REDIS};
use self::manager::Manager;

/// A program, and the packages that have it.
pub(crate) struct Software {
    name: &'static str,
    /// What to tell the user if the program cannot be installed.
    advice: &'static str,
    /// The environment variable that can give the program's path instead.
    pub(crate) var: &'static str,
    find: fn() -> Vec<PathBuf>,
    debian: Debian,
    /// For other package managers: alternatives, tried in order.
    packages: &'static [&'static str],
    finish: fn() -> io::Result<()>,
}

/// How to get a program on Debian. Installing a package there starts its service, which tests must not leave running.
enum Debian {
    /// Packages that have no service, and so can be installed.
    Install(&'static str),
    /// A package that has a service, and so is only unpacked.
    Unpack(&'static str),
}

impl Software {
    /// The programs on this machine, the preferred one first.
    pub(crate) fn installed(&self) -> Vec<PathBuf> {
        (self.find)()
    }

    pub(crate) fn install(&self) -> io::Result<()> {
        let _lock = lock("install")?;
        if !self.installed().is_empty() {
            return Ok(());
        }

        let Self { name, advice, var, .. } = self;
        let fail = |why: &str| {
            io::Error::other(format!(
                "no {name} in PATH, and {why}; {advice}, or set {var} to the path of one"
            ))
        };
        let manager = Manager::find().ok_or_else(|| fail("no known package manager"))?;
        say(&format!("No {name} in PATH; installing one with {}.", manager.program));
        manager.refresh();
        let done = match (manager.program, &self.debian) {
            ("apt-get", Debian::Install(packages)) => manager.install(packages),
            ("apt-get", Debian::Unpack(package)) => unpack::unpack(manager, package)?,
            _ => self.packages.iter().any(|packages| manager.install(packages)),
        };
        if !done {
            return Err(fail(&format!("{} could not install one", manager.program)));
        }
        (self.finish)()
    }
}

/// Takes a lock against other threads and test processes, which lasts until the file is dropped.
pub(crate) fn lock(name: &str) -> io::Result<File> {
    fs::create_dir_all(own_dir())?;
    let lock = File::create(own_dir().join(format!("{name}.lock")))?;
    flock(&lock, FlockOperation::LockExclusive)?;
    Ok(lock)
}

pub(crate) fn own_dir() -> PathBuf {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
    workspace.expect("this crate is two levels below the workspace").join("target/testbed")
}

/// Prints to standard error. Unlike `eprintln!`, this is not captured by the test harness.
fn say(message: &str) {
    let _ = writeln!(io::stderr(), "{message}");
}

fn which(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join(program)).find(|path| path.is_file())
}
