//! A server's configuration and first start.

use std::path::Path;
use std::process::Command;

use parking_lot::Mutex;
use tempfile::TempDir;

use super::Server;
use crate::port::Port;
use crate::watchdog::Watchdog;
use crate::{Process, ServerBinary};

const PORT_ATTEMPTS: usize = 10;

/// The configuration of a [`Server`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ServerBuilder {
    binary: Option<ServerBinary>,
    args: Vec<String>,
    pub(super) password: Option<String>,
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
                return server;
            }
            let log = server.log();
            assert!(log.contains("in use"), "{binary} did not start:\n{log}");
        }
        panic!("{binary} found its port in use {PORT_ATTEMPTS} times");
    }

    fn launch(&self, binary: &ServerBinary) -> Server {
        let port = Port::reserve();
        let dir = TempDir::with_prefix("rillwork-").expect("cannot create a temporary directory");
        Server {
            _dir_watchdog: Watchdog::removing(dir.path()),
            process: Mutex::new(self.spawn(binary, port.number, dir.path())),
            control: Mutex::new(None),
            binary: binary.clone(),
            config: self.clone(),
            port,
            dir,
        }
    }

    pub(super) fn spawn(&self, binary: &ServerBinary, port: u16, dir: &Path) -> Process {
        let mut command = Command::new(binary.path());
        command.current_dir(dir);
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]);
        if let Some(password) = &self.password {
            command.args(["--requirepass", password]);
        }
        Process::spawn(command.args(&self.args))
    }
}
