//! A throwaway server.

use std::{
    env,
    ffi::OsString,
    fs, io,
    process::{Child, Command, Stdio},
    time::Duration,
};

use tempfile::TempDir;
use tokio::time::{self, Instant};
use url::Url;

use crate::{Client, Error, ErrorKind, Result};

const SERVER_VAR: &str = "RILLWORK_SERVER";
const START_TIMEOUT: Duration = Duration::from_secs(20);

/// A real Redis of a test's own, with no persistence, on a Unix socket. Dropping it stops the server.
///
/// The program is the one that `RILLWORK_SERVER` names, or else `redis-server` or `valkey-server` from
/// `PATH`.
#[derive(Debug)]
pub struct TestServer {
    process: Process,
    client: Client,
}

#[derive(Debug)]
struct Process {
    child: Child,
    folder: TempDir,
}

impl TestServer {
    /// Starts a server, and waits until it answers.
    pub async fn start() -> Result<Self> {
        let mut process = Process::spawn().map_err(|error| {
            cannot_start(format_args!(
                "{error}; install Redis or Valkey, or set {SERVER_VAR} to a server program"
            ))
        })?;
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            match Client::connect(process.url()).await {
                Ok(client) => return Ok(Self { process, client }),
                Err(error) if !error.is_transient() || Instant::now() > deadline => {
                    return Err(cannot_start(error));
                }
                Err(_) if matches!(process.child.try_wait(), Ok(None)) => {
                    time::sleep(Duration::from_millis(10)).await;
                }
                Err(_) => {
                    let log =
                        fs::read_to_string(process.folder.path().join("log")).unwrap_or_default();
                    return Err(cannot_start(format_args!(
                        "it ended with {:?}",
                        log.lines().last().unwrap_or_default()
                    )));
                }
            }
        }
    }

    /// A client of this server, with the default settings.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The server's URL, for other clients.
    pub fn url(&self) -> String {
        self.process.url()
    }
}

impl Process {
    fn spawn() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("rillwork-").tempdir()?;
        let spawn = |program: OsString| {
            let log = fs::File::create(folder.path().join("log"))?;
            let mut command = Command::new(&program);
            command
                .args(["--port", "0", "--save", "", "--unixsocketperm", "700", "--dir"])
                .arg(folder.path())
                .arg("--unixsocket")
                .arg(folder.path().join("socket"));
            command.stdin(Stdio::null()).stderr(log.try_clone()?).stdout(log).spawn().map_err(
                |error| io::Error::new(error.kind(), format!("{}: {error}", program.display())),
            )
        };
        let child = match env::var_os(SERVER_VAR).filter(|program| !program.is_empty()) {
            Some(program) => spawn(program)?,
            None => spawn("redis-server".into()).or_else(|_| spawn("valkey-server".into()))?,
        };
        Ok(Self { child, folder })
    }

    fn url(&self) -> String {
        let socket = self.folder.path().join("socket");
        Url::from_file_path(&socket).map_or_else(
            |()| format!("unix://{}", socket.display()),
            |url| format!("unix://{}", url.path()),
        )
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn cannot_start(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Setup, format!("cannot start a test server: {why}"))
}
