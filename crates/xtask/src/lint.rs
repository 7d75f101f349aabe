//! `cargo xtask lint`.

use anyhow::{Result, ensure};

use crate::workspace::{self, cargo};
use crate::{layering, lua};

const BENCH: &str = "--manifest-path crates/bench/Cargo.toml";

/// Runs every check even after one fails, so that one run shows all there is to fix.
pub(crate) fn run() -> Result<()> {
    let source = workspace::root().join("crates/rillwork/src");
    let outcomes = [
        workspace::run(&mut cargo("fmt --all --check")),
        workspace::run(&mut cargo(
            "clippy --profile quick --workspace --all-targets --all-features -- -D warnings",
        )),
        workspace::run(
            cargo("doc --profile quick --workspace --no-deps --all-features")
                .env("RUSTDOCFLAGS", "-D warnings"),
        ),
        // The benchmark is a workspace of its own. Its peers take minutes to build, so they are left out.
        workspace::run(&mut cargo(&format!("fmt {BENCH} --all --check"))),
        workspace::run(
            cargo(&format!("clippy {BENCH} --no-default-features --all-targets -- -D warnings"))
                .env("CARGO_TARGET_DIR", workspace::target()),
        ),
        report("luacheck", lua::check(&source.join("store"))),
        report("the layering check", layering::check(&source)),
    ];
    let failures: Vec<_> =
        outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
    ensure!(failures.is_empty(), "lint failed:\n  {}", failures.join("\n  "));
    Ok(())
}

fn report(check: &str, findings: Result<Vec<String>>) -> Result<()> {
    let findings = findings?;
    for finding in &findings {
        eprintln!("{finding}");
    }
    ensure!(findings.is_empty(), "{check} found {} problem(s)", findings.len());
    eprintln!("Passed {check}");
    Ok(())
}
