//! The package managers, and how to run them.

use std::io;
use std::process::Command;

use super::{say, which};

pub(super) struct Manager {
    pub(super) program: &'static str,
    /// Arguments that fetch the package lists, where installing does not.
    refresh: Option<&'static str>,
    install: &'static str,
}

const MANAGERS: &[Manager] = &[
    Manager {
        program: "apt-get",
        refresh: Some("update -qq"),
        install: "install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=120",
    },
    Manager { program: "dnf", refresh: None, install: "install -y" },
    Manager { program: "apk", refresh: None, install: "add --no-cache" },
    Manager { program: "pacman", refresh: None, install: "-S --needed --noconfirm" },
    Manager { program: "zypper", refresh: None, install: "-n install" },
    Manager { program: "brew", refresh: None, install: "install" },
];

impl Manager {
    pub(super) fn find() -> Option<&'static Self> {
        MANAGERS.iter().find(|manager| which(manager.program).is_some())
    }

    pub(super) fn refresh(&self) {
        if let Some(refresh) = self.refresh {
            // The result is ignored: one broken source fails the refresh, yet rarely the installation.
            self.run(refresh);
        }
    }

    /// Installs `packages`, whose names are separated by spaces, and says whether that succeeded.
    pub(super) fn install(&self, packages: &str) -> bool {
        self.run(&format!("{} {packages}", self.install))
    }

    fn run(&self, args: &str) -> bool {
        // Homebrew refuses to run as root.
        let direct = self.program == "brew" || rustix::process::geteuid().is_root();
        let sudo = if direct { "" } else { "sudo " };
        say(&format!("$ {sudo}{} {args}", self.program));
        let mut command = Command::new(if direct { self.program } else { "sudo" });
        if !direct {
            command.arg(self.program);
        }
        succeeds(command.args(args.split(' ')).env("DEBIAN_FRONTEND", "noninteractive"))
    }
}

pub(super) fn succeeds(command: &mut Command) -> bool {
    let status = command.stdout(io::stderr()).status();
    let status = status.inspect_err(|error| say(&format!("cannot run it: {error}")));
    status.is_ok_and(|status| status.success())
}
