//! What differs between the kinds of SQL server.

use std::path::Path;

use super::daemon::Daemon;
use super::home::Home;

pub(super) trait Engine: Send + Sync {
    fn scheme(&self) -> &'static str;

    fn program(&self) -> &Path;

    fn refuses_root(&self) -> bool;

    /// Makes the data directory, with the user and the empty database.
    fn initialise(&self, home: &Home);

    /// Starts the server and waits until it serves. The error is its log.
    fn start(&self, home: &Home, port: u16) -> Result<Daemon, String>;
}
