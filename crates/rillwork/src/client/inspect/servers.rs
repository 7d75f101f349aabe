//! The servers' own state, as far as jobs depend on it.

use std::time::SystemTime;

use crate::{client::Client, error::Result, job::time, store::ServerFacts};

impl Client {
    /// Describes each primary. It needs the right to run `INFO`.
    pub async fn servers(&self) -> Result<Vec<ServerInfo>> {
        Ok(self.store().servers().await?.into_iter().map(ServerInfo).collect())
    }

    /// Asks Redis for the time. Stored times are by its clock, so compare them with this one.
    pub async fn server_time(&self) -> Result<SystemTime> {
        self.store().read_clock().await.map(time::from_unix_millis)
    }

    /// Whether the client uses TLS, and has been told not to verify the server's certificate or its name.
    #[doc(hidden)]
    pub fn skips_tls_verification(&self) -> bool {
        self.store().endpoint().skips_verification
    }
}

/// The state of a primary server. A value that the server does not report is `None`.
#[derive(Debug, Clone)]
pub struct ServerInfo(ServerFacts);

impl ServerInfo {
    /// Its host and port, or its socket.
    pub fn address(&self) -> &str {
        &self.0.address
    }

    /// Its version of Valkey, or else of Redis.
    pub fn version(&self) -> Option<&str> {
        self.field("valkey_version").or_else(|| self.field("redis_version"))
    }

    /// What it does when it is full. Only `noeviction` never drops a job.
    pub fn eviction_policy(&self) -> Option<&str> {
        self.field("maxmemory_policy")
    }

    /// The bytes that it uses.
    pub fn used_memory(&self) -> Option<u64> {
        self.field("used_memory")?.parse().ok()
    }

    /// The bytes that it may use, if it has a limit.
    pub fn max_memory(&self) -> Option<u64> {
        self.field("maxmemory")?.parse().ok().filter(|&bytes| bytes > 0)
    }

    /// Whether it keeps an append-only file.
    pub fn has_append_only_file(&self) -> Option<bool> {
        self.field("aof_enabled").map(|flag| flag == "1")
    }

    /// Whether it saves snapshots by itself, which only `CONFIG GET` tells.
    pub fn saves_snapshots(&self) -> Option<bool> {
        self.0.save.as_ref().map(|rules| !rules.is_empty())
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.0.info.get(name).map(String::as_str)
    }
}
