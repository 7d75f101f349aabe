//! `cargo xtask bench`.

use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::workspace::{self, cargo, npm};

pub(crate) const NODE_PEER: &str = "crates/bench/node";
/// The contenders that need none of the peers' crates, which take minutes to build.
const QUICK_CONTENDERS: [&str; 4] = ["rillwork", "release", "floor", "node"];

pub(crate) fn run(options: &[&str]) -> Result<()> {
    let bench = workspace::root().join("crates/bench");
    let target = match env::var_os("CARGO_TARGET_DIR") {
        Some(_) => workspace::target(),
        None => bench.join("target"),
    };
    let (contenders, scenarios) = (named("--contenders", options), named("--scenarios", options));
    // The Python scenarios need neither the peers' crates nor Node, and the benchmark installs their packages itself.
    let only_python =
        !scenarios.is_empty() && scenarios.iter().all(|name| name.starts_with("python"));
    let needs_peers = !only_python
        && (contenders.is_empty()
            || contenders.iter().any(|name| !QUICK_CONTENDERS.contains(name)));
    let cargo_on = |task: &str, manifest: &str| {
        let mut command = cargo(task);
        command.arg("--release").arg("--manifest-path").arg(bench.join(manifest));
        command.arg("--target-dir").arg(&target);
        command.args((!needs_peers).then_some("--no-default-features"));
        command
    };

    if contenders.contains(&"release") {
        workspace::run(&mut Command::new(workspace::root().join("crates/compat/export-release")))?;
        // The release gets the same lock file, so that any difference from the present code is rillwork's own.
        fs::copy(bench.join("Cargo.lock"), bench.join("release/Cargo.lock"))
            .context("cannot copy the benchmark's lock file")?;
        workspace::run(&mut cargo_on("build --features released", "release/Cargo.toml"))?;
    }
    // The benchmark leaves out a peer that is not installed, and says so.
    if !only_python
        && (contenders.is_empty() || contenders.contains(&"node"))
        && let Err(error) = workspace::run(&mut npm(NODE_PEER, "ci --no-audit --no-fund"))
    {
        eprintln!("Cannot install the peer on Node: {error:#}");
    }
    let mut command = cargo_on("run", "Cargo.toml");
    // Paths among the options are relative to where the user is.
    command.arg("--").args(options).current_dir(env::current_dir()?);
    workspace::run(&mut command)
}

fn named<'a>(option: &str, options: &[&'a str]) -> Vec<&'a str> {
    let lists = options.windows(2).filter(|pair| pair[0] == option);
    lists.flat_map(|pair| pair[1].split(',')).collect()
}
