//! Readings from the server that do not depend on a contender's keys.

use std::collections::HashMap;

use anyhow::{Context, Result};
use redis::aio::MultiplexedConnection;
use redis::{InfoDict, Value, cmd};

use crate::contender::bare_connection;

pub(super) struct Probe(MultiplexedConnection);

impl Probe {
    pub(super) async fn connect(url: &str) -> Result<Self> {
        Ok(Self(bare_connection(url).await?))
    }

    pub(super) async fn info<const N: usize>(
        &mut self,
        section: &str,
        fields: [&str; N],
    ) -> Result<[f64; N]> {
        let info: InfoDict = cmd("INFO").arg(section).query_async(&mut self.0).await?;
        let mut values = [0.0; N];
        for (value, field) in values.iter_mut().zip(fields) {
            *value = info.get(field).with_context(|| format!("INFO has no `{field}`"))?;
        }
        Ok(values)
    }

    /// The server's CPU seconds, system and user together.
    pub(super) async fn cpu(&mut self) -> Result<f64> {
        Ok(self.info("cpu", ["used_cpu_sys", "used_cpu_user"]).await?.iter().sum())
    }

    /// How many scripts have been called.
    pub(super) async fn scripts(&mut self) -> Result<f64> {
        let info: InfoDict = cmd("INFO").arg("commandstats").query_async(&mut self.0).await?;
        let calls = |command: &str| {
            let line: String = info.get(&format!("cmdstat_{command}"))?;
            line.strip_prefix("calls=")?.split(',').next()?.parse::<f64>().ok()
        };
        Ok(["eval", "evalsha", "eval_ro", "evalsha_ro"].into_iter().filter_map(calls).sum())
    }

    pub(super) async fn clear_slow_log(&mut self) -> Result<()> {
        Ok(cmd("SLOWLOG").arg("RESET").exec_async(&mut self.0).await?)
    }

    /// The keys of all streams, on a server with few keys.
    pub(super) async fn streams(&mut self) -> Result<Vec<String>> {
        let scan = ["0", "COUNT", "1000", "TYPE", "stream"];
        let ((), keys) = cmd("SCAN").arg(&scan).query_async(&mut self.0).await?;
        Ok(keys)
    }

    /// The length of a key. `command` is the one for the key's type, such as `LLEN`.
    pub(super) async fn length(&mut self, command: &str, key: &str) -> Result<usize> {
        Ok(cmd(command).arg(key).query_async(&mut self.0).await?)
    }

    pub(super) async fn entries(&mut self, streams: &[String]) -> Result<usize> {
        let mut total = 0;
        for stream in streams {
            total += self.length("XLEN", stream).await?;
        }
        Ok(total)
    }

    /// The entries that were delivered and are not yet acknowledged.
    pub(super) async fn pending(&mut self, streams: &[String]) -> Result<usize> {
        let mut total = 0;
        for stream in streams {
            let groups: Vec<HashMap<String, Value>> =
                cmd("XINFO").arg("GROUPS").arg(stream).query_async(&mut self.0).await?;
            for count in groups.iter().filter_map(|group| group.get("pending")) {
                total += redis::from_redis_value_ref::<usize>(count)?;
            }
        }
        Ok(total)
    }
}
