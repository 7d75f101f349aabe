//! What tests need around rillwork: a throwaway [`Server`], [`Sentinel`] or [`Cluster`], each with
//! or without [`Tls`]; a [`Proxy`] that injects faults; a child [`Process`] to signal; and
//! [`eventually`] in place of sleeps. For SQL there are a throwaway [`SqlServer`], and a
//! [`PgBouncer`] or a [`SqlProxy`] to put in front of it. A missing server program is installed with
//! the system's package manager.
//!
//! Everything but [`eventually`] is synchronous and runs on its own threads, so it keeps working
//! while a test blocks its runtime.
//!
//! ```
//! use testbed::{Fault, Proxy, Server, redis};
//!
//! let server = Server::start();
//! let proxy = Proxy::start(server.port());
//! let fault = proxy.fail_on(Fault::DropReply, |command| command.is("INCR"));
//!
//! let mut connection = redis::Client::open(proxy.url())?.get_connection()?;
//! assert!(redis::cmd("INCR").arg("n").exec(&mut connection).is_err());
//! assert!(fault.fired());
//! assert_eq!(server.query::<u32>(&["GET", "n"]), 1);
//! # Ok::<(), redis::RedisError>(())
//! ```

#![expect(clippy::missing_panics_doc, reason = "a broken fixture fails its test by panicking")]

mod binary;
mod cluster;
pub mod fuzz;
mod install;
mod poll;
mod port;
mod process;
mod proxy;
mod sentinel;
mod server;
mod sql;
mod tls;
mod url;
mod watchdog;

pub use binary::{SERVER_VAR, ServerBinary};
pub use cluster::{Cluster, ClusterBuilder, Migration};
pub use poll::{DEADLINE, eventually, eventually_within, wait_until, wait_until_within};
pub use process::{Process, Signal};
pub use proxy::{Fault, FaultHandle, Proxy, Request};
pub use redis;
pub use sentinel::{Sentinel, SentinelBuilder};
pub use server::{Server, ServerBuilder};
pub use sql::{PgBouncer, SqlProxy, SqlServer};
pub use tls::{Make, Pem, Tls};
