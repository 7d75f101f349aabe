//! The command lines of `mariadbd` and `mysqld`.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::daemon::Daemon;
use super::engine::Engine;
use super::home::{Home, option, run};
use super::{SqlServer, program};
use crate::install::MARIADB;

const SETTINGS: &[&str] = &[
    "--skip-name-resolve",
    "--character-set-server=utf8mb4",
    "--max-connections=200",
    "--performance-schema=OFF",
    // A commit still reaches the kernel, so it survives a crash of the server.
    "--innodb-flush-log-at-trx-commit=2",
    "--innodb-buffer-pool-size=32M",
    // Many servers at once would use up the kernel's allowance of asynchronous I/O.
    "--innodb-use-native-aio=OFF",
];

const MARIADB_SETTINGS: &[&str] = &["--skip-ssl", "--innodb-log-file-size=16M"];

const MYSQL_SETTINGS: &[&str] = &[
    "--tls-version=",
    "--auto-generate-certs=OFF",
    // The X Plugin would listen on a fixed port.
    "--loose-mysqlx=OFF",
    "--skip-log-bin",
    "--innodb-flush-method=nosync",
    "--innodb-doublewrite=OFF",
    "--loose-innodb-redo-log-capacity=32M",
];

pub(super) struct MySql {
    program: PathBuf,
    mariadb: bool,
}

impl MySql {
    pub(super) fn new() -> Self {
        let program = program::find(&MARIADB);
        let output = Command::new(&program).args(["--no-defaults", "--version"]).output();
        let output =
            output.unwrap_or_else(|error| panic!("cannot run {}: {error}", program.display()));
        Self { mariadb: String::from_utf8_lossy(&output.stdout).contains("MariaDB"), program }
    }

    fn command(&self, program: &Path, home: &Home) -> Command {
        let mut command = home.command(program);
        command.arg("--no-defaults").arg(option("datadir", &home.data()));
        command.args(SETTINGS).args(if self.mariadb { MARIADB_SETTINGS } else { MYSQL_SETTINGS });
        // The server runs as root only if it is told to.
        if rustix::process::geteuid().is_root() {
            command.arg("--user=root");
        }
        command
    }

    fn installer(&self) -> PathBuf {
        let prefix = self.program.ancestors().nth(2).unwrap_or(Path::new("/"));
        let places = ["bin", "scripts"].map(|dir| prefix.join(dir).join("mariadb-install-db"));
        let found = places.into_iter().find(|path| path.is_file());
        found.unwrap_or_else(|| panic!("no mariadb-install-db under {}", prefix.display()))
    }
}

impl Engine for MySql {
    fn scheme(&self) -> &'static str {
        "mysql"
    }

    fn program(&self) -> &Path {
        &self.program
    }

    fn refuses_root(&self) -> bool {
        false
    }

    fn initialise(&self, home: &Home) {
        let password = SqlServer::PASSWORD;
        // A server that is initialising runs without accounts, and `FLUSH PRIVILEGES` turns them on.
        let statements = format!(
            "FLUSH PRIVILEGES;\n\
             CREATE DATABASE app;\n\
             CREATE USER app@'%' IDENTIFIED BY '{password}';\n\
             GRANT ALL ON *.* TO app@'%' WITH GRANT OPTION;\n\
             DROP USER root@localhost;\n"
        );
        let file = home.write("setup.sql", &statements);
        if self.mariadb {
            let mut command = self.command(&self.installer(), home);
            run(command.arg("--skip-test-db").arg(option("extra-file", &file)));
        } else {
            let mut command = self.command(&self.program, home);
            run(command.arg("--initialize-insecure").arg(option("init-file", &file)));
        }
    }

    fn start(&self, home: &Home, port: u16) -> Result<Daemon, String> {
        let mut command = self.command(&self.program, home);
        command.args(["--bind-address=127.0.0.1", &format!("--port={port}"), "--socket="]);
        command.arg(option("pid-file", &home.path().join("server.pid")));
        Daemon::spawn(&mut command).once(|daemon| daemon.log().contains("ready for connections"))
    }
}
