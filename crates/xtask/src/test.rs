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
    let binary = match own {
        [] => ServerBinary::find()?,
        ["--server", path] => ServerBinary::at(path)?,
        _ => bail!("usage: cargo xtask test [--server PATH] [-- ARGS]"),
    };
    eprintln!("Testing against {binary}");

    let mut command = cargo("test --workspace --no-fail-fast");
    command.args(harness).env(SERVER_VAR, binary.path());
    if env::var_os(THREADS_VAR).is_none() {
        // Tests mostly wait. The cap keeps their servers within the usual limit on open files.
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        command.env(THREADS_VAR, (2 * cores).min(16).to_string());
    }
    workspace::run(&mut command)
}
