//! `cargo xtask test`.

use std::num::NonZero;
use std::{env, thread};

use anyhow::{Result, bail};
use testbed::{SERVER_VAR, ServerBinary};

use crate::workspace::{self, cargo};

const THREADS_VAR: &str = "RUST_TEST_THREADS";

pub(crate) fn run(options: &[&str]) -> Result<()> {
    let end = options.iter().position(|&option| option == "--").unwrap_or(options.len());
    let (own, harness) = options.split_at(end);
    let (mut command, mut server) = (cargo("test --workspace --no-fail-fast"), None);
    for option in own.chunks(2) {
        match *option {
            ["--server", path] => server = Some(path),
            ["--test", _] => _ = command.args(option),
            _ => bail!("usage: cargo xtask test [--server PATH] [--test NAME]... [-- ARGS]"),
        }
    }
    let binary = server.map_or_else(ServerBinary::find, ServerBinary::at)?;
    eprintln!("Testing against {binary}");

    command.args(harness).env(SERVER_VAR, binary.path());
    if env::var_os(THREADS_VAR).is_none() {
        // Tests mostly wait. The cap keeps their servers within the usual limit on open files.
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        command.env(THREADS_VAR, (3 * cores).min(16).to_string());
    }
    workspace::run(&mut command)
}
