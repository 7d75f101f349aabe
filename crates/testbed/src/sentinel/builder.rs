//! The configuration and first start of a primary, its replica and their sentinels.

use std::time::Duration;

use super::{QUORUM, SENTINELS, SERVICE, Sentinel};
use crate::server::Mode;
use crate::{ServerBuilder, Tls};

/// The configuration of a [`Sentinel`].
#[derive(Clone, Debug)]
#[must_use]
pub struct SentinelBuilder {
    node: ServerBuilder,
    sentinel: ServerBuilder,
    down_after: Duration,
    stock_timers: bool,
}

impl Default for SentinelBuilder {
    fn default() -> Self {
        Self {
            node: ServerBuilder::default(),
            sentinel: ServerBuilder::default(),
            down_after: Duration::from_secs(1),
            stock_timers: false,
        }
    }
}

impl SentinelBuilder {
    /// Adds a command-line option to the primary and the replica.
    pub fn arg(self, name: &str, value: impl Into<String>) -> Self {
        Self { node: self.node.arg(name, value), ..self }
    }

    /// Requires a password on the primary and the replica. If it has a space or a quote, a sentinel may fail to
    /// restart, because some versions save it unquoted.
    pub fn password(self, password: impl Into<String>) -> Self {
        Self { node: self.node.password(password), ..self }
    }

    /// Requires a password on the sentinels.
    pub fn sentinel_password(self, password: impl Into<String>) -> Self {
        Self { sentinel: self.sentinel.password(password), ..self }
    }

    /// Uses TLS for clients, for replication and between the sentinels.
    pub fn tls(self, tls: &Tls) -> Self {
        Self { node: self.node.tls(tls), sentinel: self.sentinel.tls(tls), ..self }
    }

    /// How long a server may be silent before it counts as down. The default is 1 s.
    pub fn down_after(self, down_after: Duration) -> Self {
        Self { down_after, ..self }
    }

    /// Leaves the sentinels' internal timers as they are in production. The old primary then takes
    /// writes for about 10 s after a manual failover instead of 2 s, and every wait is longer.
    pub fn stock_timers(self) -> Self {
        Self { stock_timers: true, ..self }
    }

    /// Starts all five servers and waits until they are settled.
    pub fn start(mut self) -> Sentinel {
        // Sentinels record a change of role in the file, so that a restart keeps it.
        self.node.file = Some(String::new());
        let primary = self.node.clone().start();
        let replica = self.node.clone().replica_of(&primary).start();

        self.sentinel.mode = Mode::Sentinel;
        self.sentinel.file = Some(self.file(primary.port(), replica.port()));
        let sentinel = Sentinel {
            sentinels: self.sentinel.start_many(SENTINELS),
            nodes: [primary, replica],
            stock_timers: self.stock_timers,
        };
        sentinel.wait_until_settled();
        sentinel
    }

    fn file(&self, primary: u16, replica: u16) -> String {
        let mut lines = vec![
            format!("sentinel monitor {SERVICE} 127.0.0.1 {primary} {QUORUM}"),
            format!("sentinel known-replica {SERVICE} 127.0.0.1 {replica}"),
            format!("sentinel down-after-milliseconds {SERVICE} {}", self.down_after.as_millis()),
            // After a split vote, the sentinels vote again in twice this time.
            format!("sentinel failover-timeout {SERVICE} 3000"),
        ];
        if let Some(password) = &self.node.password {
            let escapes: Vec<_> = password.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
            lines.push(format!("sentinel auth-pass {SERVICE} \"{}\"", escapes.concat()));
        }
        lines.join("\n") + "\n"
    }
}
