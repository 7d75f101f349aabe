//! The programs that the testbed runs: which packages have them, and where to find them once installed.

use std::cmp::Reverse;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::unpack::root_of;
use super::{Debian, Software, own_dir, which};
use crate::SERVER_VAR;

pub(crate) const REDIS: Software = Software {
    name: "redis-server or valkey-server",
    advice: "install version 7.0 or newer",
    var: SERVER_VAR,
    find: find_redis,
    // The package `redis-server` adds only a system service, and a link to the program in `redis-tools`. `link_redis`
    // makes that link instead.
    debian: Debian::Install("redis-tools"),
    // Distributions are moving from Redis to Valkey.
    packages: &["valkey", "redis"],
    finish: link_redis,
};

pub(crate) const POSTGRES: Software = Software {
    name: "postgres",
    advice: "install PostgreSQL",
    var: "RILLWORK_POSTGRES",
    find: find_postgres,
    debian: Debian::Unpack("postgresql"),
    packages: &["postgresql-server", "postgresql"],
    finish: || Ok(()),
};

pub(crate) const MARIADB: Software = Software {
    name: "mariadbd",
    advice: "install MariaDB",
    var: "RILLWORK_MYSQL",
    find: || find_daemon("mariadbd"),
    // `mariadb-install-db` needs a program from the client's package.
    debian: Debian::Install("mariadb-server-core mariadb-client-core"),
    packages: &["mariadb-server", "mariadb mariadb-client", "mariadb"],
    finish: || Ok(()),
};

pub(crate) const PGBOUNCER: Software = Software {
    name: "pgbouncer",
    advice: "install it",
    var: "RILLWORK_PGBOUNCER",
    find: || find_daemon("pgbouncer"),
    debian: Debian::Unpack("pgbouncer"),
    packages: &["pgbouncer"],
    finish: || Ok(()),
};

fn find_redis() -> Vec<PathBuf> {
    let linked = Some(redis_link()).filter(|link| link.is_file());
    [which("redis-server"), which("valkey-server"), linked].into_iter().flatten().collect()
}

fn link_redis() -> io::Result<()> {
    if let (true, Some(program)) = (find_redis().is_empty(), which("redis-check-rdb")) {
        let _ = fs::remove_file(redis_link());
        symlink(program, redis_link())?;
    }
    Ok(())
}

fn redis_link() -> PathBuf {
    own_dir().join("redis-server")
}

/// Debian keeps each major version in a directory of its own, outside `PATH`.
fn find_postgres() -> Vec<PathBuf> {
    let roots = [PathBuf::from("/"), root_of("postgresql")];
    let listings = roots.iter().flat_map(|root| fs::read_dir(root.join("usr/lib/postgresql")));
    let mut versions: Vec<_> = listings.flatten().flatten().collect();
    versions.sort_by_key(|dir| Reverse(dir.file_name().to_string_lossy().parse::<u32>().ok()));
    let programs = versions.iter().map(|dir| dir.path().join("bin/postgres"));
    which("postgres").into_iter().chain(programs.filter(|path| path.is_file())).collect()
}

/// A normal user's `PATH` may lack the directories of daemons.
fn find_daemon(name: &str) -> Vec<PathBuf> {
    let unpacked = root_of(name).join("usr/sbin");
    let dirs = [Path::new("/usr/sbin"), Path::new("/usr/libexec"), &unpacked];
    let programs = dirs.into_iter().map(|dir| dir.join(name));
    which(name).into_iter().chain(programs.filter(|path| path.is_file())).collect()
}
