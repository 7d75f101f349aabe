//! The command lines of `postgres`.

use std::fs;
use std::path::{Path, PathBuf};

use super::daemon::Daemon;
use super::engine::Engine;
use super::home::{Home, option, run};
use super::{SqlServer, program};
use crate::install::POSTGRES;

const SETTINGS: &[(&str, &str)] = &[
    ("listen_addresses", "127.0.0.1"),
    ("unix_socket_directories", ""),
    // A commit still reaches the kernel, so it survives a crash of the server.
    ("fsync", "off"),
    ("shared_buffers", "32MB"),
    ("max_connections", "200"),
    // Files in the data directory, where the default would leave some in `/dev/shm` after a kill.
    ("dynamic_shared_memory_type", "mmap"),
];

/// Removes what a killed server leaves: its lock file, and the System V segment that the file's seventh line names.
const CLEAN_UP: &str = r#"{ sed -n 7p "$3" | { read -r key id && ipcrm -m "$id"; }; rm -f "$3"; }"#;

pub(super) struct Postgres {
    program: PathBuf,
    settings: Vec<String>,
}

impl Postgres {
    pub(super) fn new(overrides: &[(&str, &str)]) -> Self {
        let settings = SETTINGS.iter().chain(overrides);
        let settings = settings.map(|(name, value)| format!("--{name}={value}")).collect();
        Self { program: program::find(&POSTGRES), settings }
    }
}

impl Engine for Postgres {
    fn scheme(&self) -> &'static str {
        "postgres"
    }

    fn program(&self) -> &Path {
        &self.program
    }

    fn refuses_root(&self) -> bool {
        true
    }

    fn initialise(&self, home: &Home) {
        if let Err(error) = home.command(&self.program).arg("--version").output() {
            let program = self.program.display();
            panic!("cannot run {program}: {error}; under root, the user `nobody` must reach it");
        }
        run(home
            .command(self.program.with_file_name("initdb"))
            .args(["--username=app", "--auth=scram-sha-256", "--no-sync"])
            .args(["--encoding=UTF8", "--no-locale"])
            .arg(option("pwfile", &home.write("password", SqlServer::PASSWORD)))
            .arg(option("pgdata", &home.data())));
        let single = r#"echo 'CREATE DATABASE app' |
            "$0" --single -F -c exit_on_error=on -D "$1" postgres"#;
        run(home.command("/bin/sh").args(["-c", single]).arg(&self.program).arg(home.data()));
    }

    fn start(&self, home: &Home, port: u16) -> Result<Daemon, String> {
        let lock_file = home.data().join("postmaster.pid");
        let mut command = home.command(&self.program);
        command.arg("-D").arg(home.data()).args(&self.settings).arg(format!("--port={port}"));
        // Readiness is read from the lock file, since a test's settings may change what is logged.
        Daemon::with_clean_up(&mut command, CLEAN_UP, lock_file.display().to_string()).once(|_| {
            let text = fs::read_to_string(&lock_file).unwrap_or_default();
            text.lines().nth(7).is_some_and(|state| state.trim() == "ready")
        })
    }
}
