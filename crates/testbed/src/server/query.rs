//! Raw commands for assertions, through a client that shares no code with rillwork's.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use redis::{Connection, FromRedisValue, IntoConnectionInfo, RedisResult};

use super::Server;
use crate::DEADLINE;

/// The timeout of `probe`. It is short, so that a server frozen in mid-query does not use up a whole wait.
const PROBE_LIMIT: Duration = Duration::from_secs(2);

impl Server {
    /// Opens a new plaintext connection, whose commands time out after [`DEADLINE`].
    pub fn connection(&self) -> Connection {
        self.connect(DEADLINE).unwrap_or_else(|error| panic!("cannot connect to {self:?}: {error}"))
    }

    /// Runs a command given as strings or as bytes, and panics if it fails.
    #[track_caller]
    pub fn query<T: FromRedisValue>(&self, args: &[impl AsRef<[u8]>]) -> T {
        match self.try_query(args) {
            Ok(reply) => reply,
            Err(error) => {
                let words = args.iter().take(3).map(|arg| String::from_utf8_lossy(arg.as_ref()));
                panic!("`{}` failed: {error}", words.collect::<Vec<_>>().join(" "));
            }
        }
    }

    /// [`query`](Self::query) for a command whose reply does not matter.
    #[track_caller]
    pub fn run(&self, args: &[impl AsRef<[u8]>]) {
        self.query::<()>(args);
    }

    /// [`query`](Self::query) for a command that may fail.
    pub fn try_query<T: FromRedisValue>(&self, args: &[impl AsRef<[u8]>]) -> RedisResult<T> {
        self.query_within(DEADLINE, args)
    }

    /// A query to poll with: `None` if it fails, and at once if the server is dead or frozen.
    pub(crate) fn probe<T: FromRedisValue>(&self, args: &[&str]) -> Option<T> {
        self.is_up().then(|| self.query_within(PROBE_LIMIT, args).ok())?
    }

    /// A field of `INFO`, by [`probe`](Self::probe).
    pub(crate) fn probe_info<T: FromStr>(&self, name: &str) -> Option<T> {
        field(&self.probe::<String>(&["INFO"])?, name)?.parse().ok()
    }

    fn query_within<T: FromRedisValue>(
        &self,
        limit: Duration,
        args: &[impl AsRef<[u8]>],
    ) -> RedisResult<T> {
        let mut command = redis::Cmd::new();
        for arg in args {
            command.arg(arg.as_ref());
        }
        let send = |mut connection: Connection| {
            connection.set_read_timeout(Some(limit))?;
            let reply = without_child_signals(|| command.query(&mut connection));
            if !reply.as_ref().is_err_and(redis::RedisError::is_io_error) {
                *self.control.lock() = Some(connection);
            }
            reply
        };
        let idle = self.control.lock().take();
        match idle.map(send) {
            // A test that kills the server's connections kills this one too, so it is opened again.
            Some(Err(error)) if error.is_connection_dropped() => send(self.connect(limit)?),
            Some(reply) => reply,
            None => send(self.connect(limit)?),
        }
    }

    /// A field of `INFO`, such as `used_memory`.
    #[track_caller]
    pub fn info<T: FromStr>(&self, name: &str) -> T {
        let info: String = self.query(&["INFO", "all"]);
        let Some(value) = field(&info, name) else { panic!("INFO has no field `{name}`") };
        let Ok(parsed) = value.parse() else { panic!("INFO has an unexpected `{name}`: {value}") };
        parsed
    }

    /// Calls per command, by lower-case name such as `xadd` or `xinfo|groups`. The server counts
    /// calls made inside scripts too. `INFO` and `CONFIG RESETSTAT`, which measure, are left out.
    pub fn command_calls(&self) -> BTreeMap<String, u64> {
        let info: String = self.query(&["INFO", "commandstats"]);
        let parse = |line: &str| {
            let (name, stats) = line.strip_prefix("cmdstat_")?.split_once(":calls=")?;
            Some((name.to_owned(), stats.split(',').next()?.parse().ok()?))
        };
        let calls = info.lines().filter_map(parse);
        calls.filter(|(name, _)| name != "info" && name != "config|resetstat").collect()
    }

    /// One count of [`command_calls`](Self::command_calls).
    pub fn calls(&self, command: &str) -> u64 {
        self.command_calls().remove(&command.to_lowercase()).unwrap_or(0)
    }

    /// The sum of [`command_calls`](Self::command_calls).
    pub fn total_calls(&self) -> u64 {
        self.command_calls().values().sum()
    }

    /// Sets the server's counters to zero.
    pub fn reset_stats(&self) {
        self.run(&["CONFIG", "RESETSTAT"]);
    }

    /// The number of connections, not counting the one that asks.
    pub fn connected_clients(&self) -> usize {
        self.info::<usize>("connected_clients") - 1
    }

    /// Every key of database 0, sorted.
    pub fn keys(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.query(&["KEYS", "*"]);
        keys.sort();
        keys
    }

    fn connect(&self, limit: Duration) -> RedisResult<Connection> {
        let info = self.plain_url().into_connection_info()?;
        let settings = info.redis_settings().clone().set_skip_set_lib_name();
        let client = redis::Client::open(info.set_redis_settings(settings))?;
        let connection = client.get_connection_with_timeout(limit)?;
        connection.set_read_timeout(Some(limit))?;
        connection.set_write_timeout(Some(DEADLINE))?;
        Ok(connection)
    }
}

/// A child that exits while its thread is starting another has its signal sent to some other thread. That would fail a
/// read with a timeout there, which the client cannot take up again.
fn without_child_signals<T>(read: impl FnOnce() -> T) -> T {
    let blocked = SigSet::from(Signal::SIGCHLD).thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let (before, reply) = (blocked.expect("cannot block a signal"), read());
    before.thread_set_mask().expect("cannot unblock a signal");
    reply
}

pub(crate) fn field<'a>(info: &'a str, name: &str) -> Option<&'a str> {
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}
