//! What is checked about a server before it is used.

use tokio::time::Instant;

use crate::error::{Error, ErrorKind, Result, Signal};
use crate::store::{Command, Partition, Retry, Store, keys, net::slot_of, script::script};

const OLDEST_VERSION: u32 = 0x07_00_00;

impl Store {
    /// Fails at once where nothing listens, and waits for a server that is only busy.
    pub(crate) async fn probe(&self) -> Result<()> {
        let list = keys::queue_list(&self.prefix);
        let slot = slot_of(&list);
        // Only a cluster node refuses two keys of different slots.
        let other = (0..).map(|n| Partition::home(&self.prefix, &format!("probe{n}")));
        let other = other.filter(|other| other.slot != slot).map(|other| other.base);
        let count = if self.endpoint().is_cluster() { 0 } else { 2 };
        let keys: Vec<_> = [list].into_iter().chain(other).take(count).collect();
        let command = Command::script(script!("net/probe"), slot, keys.len()).args(keys);

        let mut retry = Retry::until(Instant::now() + self.timeout.unwrap_or_default());
        let mut reply = loop {
            match self.link.ask_any(&command, Some(retry.deadline)).await {
                Ok(reply) => break reply.list()?,
                Err(error) => match error.signal() {
                    Some(Signal::Unreachable) => return Err(error),
                    Some(Signal::CrossSlot | Signal::Moved) if !self.endpoint().is_cluster() => {
                        return Err(self.is_a_cluster_node());
                    }
                    _ => retry.after(error).await?,
                },
            }
        };
        let version = reply.number()?;
        self.consider_lone_adds(version);
        if version < OLDEST_VERSION {
            let message = format!(
                "the server at {} is older than Redis 7.0, which rillwork needs",
                self.endpoint()
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        self.clock.set(reply.number()?);
        Ok(())
    }

    fn is_a_cluster_node(&self) -> Error {
        let message = format!(
            "the server at {} is a cluster node; start the URL with `redis+cluster://`, or \
             `rediss+cluster://` for TLS",
            self.endpoint()
        );
        Error::new(ErrorKind::InvalidUrl, message)
    }

    /// The server's eviction policy, if it could drop keys. INFO may be forbidden.
    pub(crate) async fn unsafe_eviction_policy(&self) -> Option<String> {
        let command = Command::new("INFO", 0).arg("memory");
        let info = self.link.ask_any(&command, None).await.ok()?.text().ok()?;
        let policy = info.lines().find_map(|line| line.strip_prefix("maxmemory_policy:"))?;
        (policy != "noeviction").then(|| policy.to_owned())
    }
}
