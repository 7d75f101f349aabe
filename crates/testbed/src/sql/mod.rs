//! Private throwaway SQL servers, and what can stand between one and its clients.

mod daemon;
mod engine;
mod home;
mod mysql;
mod pgbouncer;
mod postgres;
mod program;
mod proxy;
mod template;

use std::fmt;
use std::path::Path;

use parking_lot::Mutex;

use self::daemon::{Daemon, on_free_port};
use self::engine::Engine;
use self::home::Home;
use self::mysql::MySql;
pub use self::pgbouncer::PgBouncer;
use self::postgres::Postgres;
pub use self::proxy::SqlProxy;
use crate::port::{Port, loopback};

/// A SQL server on a loopback port and a temporary directory of its own, killed on drop.
///
/// It has an empty database `app` and a user `app` with all rights, and no TLS. Commits survive
/// [`kill`](Self::kill), but are not synced to disk.
pub struct SqlServer {
    // Dropped first, so that the server is dead before its port and directory are given up.
    daemon: Mutex<Daemon>,
    engine: Box<dyn Engine>,
    port: Port,
    home: Home,
}

impl SqlServer {
    /// The password of the user `app`.
    pub const PASSWORD: &'static str = "otter-sesame-7431";

    /// Starts the `postgres` that `RILLWORK_POSTGRES` names, else the system's, which is installed
    /// if it is missing. Root runs it as `nobody`.
    pub fn postgres() -> Self {
        Self::postgres_with(&[])
    }

    /// [`postgres`](Self::postgres) with settings that override the defaults, as `("fsync", "on")`.
    pub fn postgres_with(settings: &[(&str, &str)]) -> Self {
        Self::start(Box::new(Postgres::new(settings)))
    }

    /// Starts the `mysqld` (8.0 or newer) or `mariadbd` that `RILLWORK_MYSQL` names, else the
    /// system's `mariadbd`, which is installed if it is missing.
    pub fn mysql() -> Self {
        Self::start(Box::new(MySql::new()))
    }

    fn start(engine: Box<dyn Engine>) -> Self {
        let home = Home::new(engine.refuses_root());
        template::fill(&home, &*engine).expect("cannot make a data directory");
        let (daemon, port) = on_free_port(|port| engine.start(&home, port));
        Self { daemon: Mutex::new(daemon), engine, port, home }
    }

    /// The URL, with user, password and database.
    pub fn url(&self) -> String {
        self.url_at(self.port())
    }

    /// The URL with another port, for reaching the server by a proxy.
    pub fn url_at(&self, port: u16) -> String {
        format!("{}://app:{}@{}/app", self.engine.scheme(), Self::PASSWORD, loopback(port))
    }

    /// The port, which stays the same across restarts.
    pub fn port(&self) -> u16 {
        self.port.number
    }

    /// The path of the server's program.
    pub fn program(&self) -> &Path {
        self.engine.program()
    }

    /// What the server has logged since its latest start.
    pub fn log(&self) -> String {
        self.daemon.lock().log()
    }

    /// Sends SIGKILL to all the server's processes, and waits until they are gone.
    pub fn kill(&self) {
        self.daemon.lock().kill();
    }

    /// Kills the server if it runs, starts it on the same port and data, and waits until it serves.
    pub fn restart(&self) {
        let mut daemon = self.daemon.lock();
        daemon.kill();
        let started = self.engine.start(&self.home, self.port());
        *daemon = started.unwrap_or_else(|log| panic!("the server did not start again:\n{log}"));
    }

    /// Sends SIGSTOP to all the server's processes: connections stay open and new ones are queued,
    /// but nothing is answered.
    pub fn freeze(&self) {
        self.daemon.lock().freeze();
    }

    /// Undoes [`freeze`](Self::freeze).
    pub fn thaw(&self) {
        self.daemon.lock().thaw();
    }
}

impl fmt::Debug for SqlServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlServer")
            .field("program", &self.program())
            .field("port", &self.port())
            .field("dir", &self.home.path())
            .finish_non_exhaustive()
    }
}
