//! `cargo xtask deps`: what a user's build pulls in.

use anyhow::{Context, Result, ensure};

use crate::workspace::{self, cargo};

/// The crates that users install.
const PACKAGES: &str =
    "-p rillwork -p rillwork-cli -p rillwork-macros -p rillwork-sql -p rillwork-web";

/// The features with which to lint each crate: none, then each one alone.
const FEATURES: [(&str, &[&str]); 2] = [
    (
        "rillwork",
        &["", "compression", "encryption", "job-log", "metrics", "opentelemetry", "testing"],
    ),
    ("rillwork-sql", &["", "mysql", "postgres", "sqlite"]),
];

/// Name prefixes of the crates that `rillwork` must not depend on with its default features.
const OPTIONAL: [&str; 10] = [
    "axum",
    "chacha20poly1305",
    "clap",
    "http",
    "hyper",
    "lz4",
    "metrics",
    "opentelemetry",
    "sqlx",
    "tracing-opentelemetry",
];

pub(crate) fn run() -> Result<()> {
    workspace::run(&mut cargo("deny --all-features check licenses sources"))
        .context("cargo-deny objects, or is missing (`cargo install cargo-deny`)")?;
    for (package, features) in FEATURES {
        for feature in features {
            workspace::run(&mut cargo(&format!(
                "clippy --profile quick -p {package} --features={feature} -- -D warnings"
            )))?;
        }
    }

    workspace::run(&mut cargo(&format!("package --quiet --no-verify --allow-dirty {PACKAGES}")))?;

    let tree = cargo("tree -p rillwork --edges normal --prefix none").output()?;
    ensure!(tree.status.success(), "{}", String::from_utf8_lossy(&tree.stderr));
    let tree = String::from_utf8(tree.stdout)?;
    let is_optional = |line: &&str| OPTIONAL.iter().any(|name| line.starts_with(name));
    let found: Vec<_> = tree.lines().filter(is_optional).collect();
    ensure!(found.is_empty(), "the default features pull in {}", found.join(", "));
    eprintln!("Passed the checks of dependencies");
    Ok(())
}
