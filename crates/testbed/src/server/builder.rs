//! A server's configuration and first start.

use std::fs;
use std::panic::resume_unwind;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::thread::{self, ScopedJoinHandle};

use parking_lot::Mutex;
use tempfile::TempDir;

use super::Server;
use super::address::{Ports, SOCKET};
use crate::watchdog::Watchdog;
use crate::{Process, ServerBinary, Tls, wait_until};

const PORT_ATTEMPTS: usize = 10;
const FILE: &str = "server.conf";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    #[default]
    Standalone,
    Cluster,
    Sentinel,
}

/// The configuration of a [`Server`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ServerBuilder {
    binary: Option<ServerBinary>,
    args: Vec<String>,
    pub(crate) password: Option<String>,
    pub(crate) tls: Option<Tls>,
    pub(crate) mode: Mode,
    /// The initial text of a configuration file, for settings that the server may rewrite and must find again after a
    /// restart.
    pub(crate) file: Option<String>,
    pub(super) unix_socket: bool,
    replica: bool,
}

impl ServerBuilder {
    /// Adds a command-line option, as in `arg("--appendonly", "yes")`. It overrides the defaults.
    pub fn arg(mut self, name: &str, value: impl Into<String>) -> Self {
        self.args.extend([name.to_owned(), value.into()]);
        self
    }

    /// Requires a password of the default user.
    pub fn password(mut self, password: impl Into<String>) -> Self {
        self.password = Some(password.into());
        self
    }

    /// Serves clients and replicas over TLS. The testbed's own queries use a second, plain port.
    pub fn tls(mut self, tls: &Tls) -> Self {
        self.tls = Some(tls.clone());
        self
    }

    /// Also listens on a Unix socket, at [`Server::socket_path`].
    pub fn unix_socket(mut self) -> Self {
        self.unix_socket = true;
        self
    }

    /// Replicates `primary`, and takes its password and TLS settings. The start then includes the
    /// first synchronisation.
    pub fn replica_of(mut self, primary: &Server) -> Self {
        self.password.clone_from(&primary.config.password);
        self.tls.clone_from(&primary.config.tls);
        self.file = Some(format!("replicaof 127.0.0.1 {}\n", primary.port()));
        self.replica = true;
        self
    }

    /// Runs this program instead of the one that [`ServerBinary::find`] gives.
    pub fn binary(mut self, binary: ServerBinary) -> Self {
        self.binary = Some(binary);
        self
    }

    /// Starts the server and waits until it is ready.
    pub fn start(self) -> Server {
        let binary = self.binary.clone().map_or_else(ServerBinary::find, Ok);
        let binary = binary.unwrap_or_else(|error| panic!("{error}"));
        for _ in 0..PORT_ATTEMPTS {
            let server = self.launch(&binary);
            if server.comes_up() {
                server.wait_until_loaded();
                if self.replica {
                    wait_until("the replica's first synchronisation", || server.link_is_up());
                }
                return server;
            }
            let log = server.log();
            assert!(log.contains("in use"), "{binary} did not start:\n{log}");
        }
        panic!("{binary} found its port in use {PORT_ATTEMPTS} times");
    }

    /// Starts `count` servers with this configuration, in parallel.
    pub(crate) fn start_many(&self, count: usize) -> Vec<Server> {
        thread::scope(|scope| {
            let starts: Vec<_> = (0..count).map(|_| scope.spawn(|| self.clone().start())).collect();
            let outcomes = starts.into_iter().map(ScopedJoinHandle::join);
            outcomes.map(|outcome| outcome.unwrap_or_else(|panic| resume_unwind(panic))).collect()
        })
    }

    fn launch(&self, binary: &ServerBinary) -> Server {
        let ports = Ports::reserve(self);
        let dir = TempDir::with_prefix("rillwork-").expect("cannot create a temporary directory");
        if let Some(text) = &self.file {
            fs::write(dir.path().join(FILE), text).expect("cannot write a configuration file");
        }
        Server {
            _dir_watchdog: Watchdog::removing(dir.path()),
            process: Mutex::new(self.spawn(binary, &ports, dir.path())),
            control: Mutex::new(None),
            frozen: AtomicBool::new(false),
            binary: binary.clone(),
            config: self.clone(),
            ports,
            dir,
        }
    }

    pub(super) fn spawn(&self, binary: &ServerBinary, ports: &Ports, dir: &Path) -> Process {
        let mut command = Command::new(binary.path());
        command.current_dir(dir);
        if self.file.is_some() {
            command.arg(dir.join(FILE));
        }
        command.args(["--bind", "127.0.0.1", "--port", &ports.plain.number.to_string()]);
        if self.mode == Mode::Sentinel {
            command.arg("--sentinel");
        } else {
            // A replica's synchronisation starts at once, and leaves no snapshot for a restart to load.
            command.args(["--repl-diskless-sync-delay", "0", "--rdb-del-sync-files", "yes"]);
            command.args(["--save", ""]);
        }
        if let Some(password) = &self.password {
            command.args(["--requirepass", password, "--masterauth", password]);
        }
        if let (Some(tls), Some(port)) = (&self.tls, &ports.tls) {
            command.args(["--tls-port", &port.number.to_string()]);
            tls.configure(&mut command);
        }
        if let Some(bus) = &ports.bus {
            command.args(["--cluster-enabled", "yes", "--cluster-port", &bus.number.to_string()]);
        }
        if self.unix_socket {
            command.arg("--unixsocket").arg(dir.join(SOCKET));
        }
        Process::spawn(command.args(&self.args))
    }
}
