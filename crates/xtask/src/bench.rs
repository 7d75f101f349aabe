//! `cargo xtask bench`.

use std::env;

use anyhow::Result;

use crate::workspace::{self, cargo};

pub(crate) fn run(options: &[&str]) -> Result<()> {
    let manifest = workspace::root().join("crates/bench/Cargo.toml");
    let mut command = cargo("run --release --manifest-path");
    // Paths among the options are relative to where the user is.
    command.arg(manifest).arg("--").args(options).current_dir(env::current_dir()?);
    workspace::run(&mut command)
}
