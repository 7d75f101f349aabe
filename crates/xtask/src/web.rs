//! `cargo xtask demo --web` and `cargo xtask browser`, which both run the dashboard's example.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use testbed::{Process, Signal, wait_until};

use crate::bench::NODE_PEER;
use crate::workspace::{self, cargo, npm};

const PACKAGE: &str = "crates/rillwork-web";
const EXAMPLE: &str = "--example dashboard";
const BROWSER_VAR: &str = "CHROMIUM";
const BROWSERS: [&str; 3] = ["chromium", "chromium-browser", "google-chrome"];

/// The example takes this process's place, so that Ctrl-C waits for it to clean up.
pub(crate) fn demo() -> Result<()> {
    Err(cargo(&format!("run {EXAMPLE}")).exec()).context("cannot run cargo")
}

pub(crate) fn browser() -> Result<()> {
    let chromium = chromium()?;
    // No other task needs Node.js, so all of the JavaScript is linted here.
    for package in [PACKAGE, NODE_PEER] {
        workspace::run(&mut npm(package, "ci --no-audit --no-fund"))
            .context("the browser tests need Node.js 20 or later, with npm")?;
        workspace::run(&mut npm(package, "run --silent lint"))?;
    }
    let program = workspace::build_as_for_tests(EXAMPLE)?.join("examples/dashboard");

    let demo = Process::spawn(Command::new(program).env("PORT", "0"));
    wait_until("the demo starts", || demo.stdout().contains('\n') || demo.exit_status().is_some());
    let output = demo.output();
    let url = output.split_whitespace().find(|word| word.starts_with("http://"));
    let url = url.with_context(|| format!("the demo printed no address:\n{output}"))?;
    let tests = workspace::run(
        npm(PACKAGE, "test --silent").env("DASHBOARD_URL", url).env(BROWSER_VAR, chromium),
    );
    demo.signal(Signal::Int);
    ensure!(demo.wait().success(), "the demo failed:\n{}", demo.output());
    tests
}

fn chromium() -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut candidates =
        env::split_paths(&path).flat_map(|dir| BROWSERS.map(|name| dir.join(name)));
    let chosen = env::var_os(BROWSER_VAR).map(PathBuf::from);
    chosen.or_else(|| candidates.find(|file| file.is_file())).with_context(|| {
        format!("no Chromium is in PATH; install one, or set {BROWSER_VAR} to its path")
    })
}
