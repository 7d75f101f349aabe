//! A server's part in replication.

use super::{Server, field};
use crate::poll::{wait_for, wait_until};

impl Server {
    /// Whether the server is up and calls itself a primary.
    pub fn is_primary(&self) -> bool {
        self.probe_info::<String>("role").is_some_and(|role| role == "master")
    }

    /// Waits until this server replicates `primary` and has all that was written there so far.
    #[track_caller]
    pub fn wait_until_synced_with(&self, primary: &Server) {
        wait_until("the replica's link", || self.follows(primary));
        // The offset is read once, since under load a replica may never reach the primary's latest.
        let mark: u64 =
            wait_for("the primary's offset", || primary.probe_info("master_repl_offset"));
        wait_until("the replica to catch up", || {
            self.probe_info("slave_repl_offset").is_some_and(|offset: u64| offset >= mark)
        });
    }

    /// Whether both this replica and `primary` count their link as working. The primary's view matters to `WAIT`.
    pub(crate) fn follows(&self, primary: &Server) -> bool {
        let online = format!("port={},state=online", self.port());
        let info = primary.probe::<String>(&["INFO", "replication"]).unwrap_or_default();
        field(&info, "role") == Some("master") && info.contains(&online) && self.link_is_up()
    }

    pub(super) fn link_is_up(&self) -> bool {
        self.probe_info::<String>("master_link_status").is_some_and(|status| status == "up")
    }
}
