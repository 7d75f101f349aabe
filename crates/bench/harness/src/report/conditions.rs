//! Where and how the figures were taken.

use std::num::NonZero;
use std::{env, fmt, fs, thread};

use redis::InfoDict;
use serde::{Deserialize, Serialize};
use testbed::Server;

use crate::options::Options;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Conditions {
    pub(crate) server: String,
    /// Why each absent contender is absent.
    pub(crate) left_out: Vec<String>,
    processor: String,
    cores: usize,
    rounds: usize,
    scale: f64,
}

impl Conditions {
    pub(crate) fn new(server: &Server, options: &Options) -> Self {
        let info: InfoDict = server.query(&["INFO", "server"]);
        let server = match info.get::<String>("valkey_version") {
            Some(version) => format!("Valkey {version}"),
            None => format!("Redis {}", server.info::<String>("redis_version")),
        };
        Self {
            server,
            left_out: Vec::new(),
            processor: processor().unwrap_or_else(|| env::consts::ARCH.to_owned()),
            cores: thread::available_parallelism().map_or(1, NonZero::get),
            rounds: options.rounds,
            scale: options.scale,
        }
    }
}

fn processor() -> Option<String> {
    let info = fs::read_to_string("/proc/cpuinfo").ok()?;
    let line = info.lines().find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}

impl fmt::Display for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { server, processor, cores, rounds, scale, .. } = self;
        write!(f, "{server} on loopback; {cores} cores of {processor}; ")?;
        match rounds {
            1 => write!(f, "one round")?,
            _ => write!(f, "medians of {rounds} rounds")?,
        }
        if (scale - 1.0).abs() > f64::EPSILON {
            write!(f, "; job counts scaled by {scale}")?;
        }
        Ok(())
    }
}
