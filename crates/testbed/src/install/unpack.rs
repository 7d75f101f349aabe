//! Takes the files of a Debian package without running its scripts, which would start a service.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::manager::{Manager, succeeds};
use super::{own_dir, say};

/// The directory into which `package` is unpacked, in place of `/`.
pub(super) fn root_of(package: &str) -> PathBuf {
    base().join(package)
}

fn base() -> PathBuf {
    // Root runs these programs as another user, who may be unable to read the workspace.
    if rustix::process::geteuid().is_root() {
        "/var/cache/rillwork-testbed".into()
    } else {
        own_dir().join("unpacked")
    }
}

/// Unpacks `package` and its dependencies whose names start with `package`, and installs the libraries that they need.
pub(super) fn unpack(apt: &Manager, package: &str) -> io::Result<bool> {
    let mut simulation = Command::new(apt.program);
    simulation.args(["install", "--simulate", "--no-install-recommends", package]);
    let plan = String::from_utf8_lossy(&simulation.output()?.stdout).into_owned();
    let missing = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
    let (own, mut needed): (Vec<_>, Vec<_>) = missing.partition(|name| name.starts_with(package));
    needed.retain(|name| name.starts_with("lib") || *name == "tzdata");
    if own.is_empty() || !(needed.is_empty() || apt.install(&needed.join(" "))) {
        return Ok(false);
    }

    say(&format!("Unpacking {} into {}.", own.join(" "), root_of(package).display()));
    let downloads = TempDir::new()?;
    let mut download = Command::new(apt.program);
    if !succeeds(download.args(["download", "-qq"]).args(own).current_dir(&downloads)) {
        return Ok(false);
    }
    fs::create_dir_all(base())?;
    fs::set_permissions(base(), Permissions::from_mode(0o755))?;
    // Renamed into place, so that no one finds half of it.
    let staging = TempDir::new_in(base())?;
    let files = staging.path().join("files");
    for archive in fs::read_dir(&downloads)? {
        if !succeeds(Command::new("dpkg-deb").arg("-x").arg(archive?.path()).arg(&files)) {
            return Ok(false);
        }
    }
    let _ = fs::remove_dir_all(root_of(package));
    fs::rename(files, root_of(package))?;
    Ok(true)
}
