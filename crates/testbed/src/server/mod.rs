//! A private throwaway server, and the ways to stop and start it.

mod address;
mod builder;
mod query;
mod replication;

use std::fmt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;
use tempfile::TempDir;

use self::address::Ports;
pub(crate) use self::builder::Mode;
pub use self::builder::ServerBuilder;
pub(crate) use self::query::field;
use crate::poll::{DEADLINE, poll, wait_until};
use crate::watchdog::Watchdog;
use crate::{Process, ServerBinary, Signal};

/// A server on a loopback port and a temporary directory of its own, killed on drop.
pub struct Server {
    // Dropped first, so that the server is dead before its port and directory are given up.
    process: Mutex<Process>,
    /// The connection for queries. It is reused, so that assertions add no connections or set-up commands to the
    /// server's statistics.
    control: Mutex<Option<redis::Connection>>,
    frozen: AtomicBool,
    binary: ServerBinary,
    config: ServerBuilder,
    ports: Ports,
    dir: TempDir,
    _dir_watchdog: Watchdog,
}

impl Server {
    /// Starts a server without persistence and waits until it is ready.
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// Configures a server before starting it.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    /// The process id of the latest start.
    pub fn pid(&self) -> u32 {
        self.process.lock().pid()
    }

    /// The data directory, which stays the same across restarts.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// What the server has logged since its latest start.
    pub fn log(&self) -> String {
        self.process.lock().output()
    }

    /// Sends SIGKILL and waits until the server is gone.
    pub fn kill(&self) {
        self.process.lock().kill();
    }

    /// Shuts down gracefully, flushing whatever is persisted, and waits until the server is gone.
    pub fn stop(&self) {
        let process = self.process.lock();
        process.signal(Signal::Term);
        process.signal(Signal::Cont);
        process.wait();
    }

    /// Starts a stopped or killed server, and waits until it has loaded its data.
    pub fn start_again(&self) {
        self.start_again_loading();
        self.wait_until_loaded();
    }

    /// Starts a stopped or killed server, and returns while it may still answer `LOADING`.
    pub fn start_again_loading(&self) {
        {
            let mut process = self.process.lock();
            assert!(process.exit_status().is_some(), "the server is still running");
            *process = self.config.spawn(&self.binary, &self.ports, self.dir());
        }
        self.frozen.store(false, SeqCst);
        *self.control.lock() = None;
        assert!(self.comes_up(), "the server did not start again:\n{}", self.log());
    }

    /// [`stop`](Self::stop), then [`start_again`](Self::start_again).
    pub fn restart(&self) {
        self.stop();
        self.start_again();
    }

    /// Waits until the server no longer answers `LOADING`.
    pub fn wait_until_loaded(&self) {
        if self.config.mode != Mode::Sentinel {
            wait_until("the server to load its data", || self.info::<u8>("loading") == 0);
        }
    }

    /// Sends SIGSTOP: connections stay open and new ones are queued, but nothing is answered.
    pub fn freeze(&self) {
        self.frozen.store(true, SeqCst);
        self.process.lock().signal(Signal::Stop);
    }

    /// Undoes [`freeze`](Self::freeze).
    pub fn thaw(&self) {
        self.process.lock().signal(Signal::Cont);
        self.frozen.store(false, SeqCst);
    }

    /// Whether the server is running and not frozen.
    pub fn is_up(&self) -> bool {
        !self.frozen.load(SeqCst) && self.process.lock().exit_status().is_none()
    }

    /// Waits for the server to answer, and says whether it did. Another process on the port does not count.
    fn comes_up(&self) -> bool {
        let verdict = poll(DEADLINE, || {
            if self.process.lock().exit_status().is_some() {
                return Some(false);
            }
            let info: String = self.try_query(&["INFO", "server"]).ok()?;
            (field(&info, "process_id")? == self.pid().to_string()).then_some(true)
        });
        verdict.unwrap_or(false)
    }
}

/// A server equals only itself.
impl PartialEq for Server {
    fn eq(&self, other: &Self) -> bool {
        self.port() == other.port()
    }
}

impl Eq for Server {}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("port", &self.port())
            .field("dir", &self.dir())
            .finish_non_exhaustive()
    }
}
