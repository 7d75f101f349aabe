//! `cargo xtask demo`.

use anyhow::Result;
use testbed::{Server, ServerBinary};

use crate::workspace::{self, cargo};

const EXAMPLE: &str = "-p rillwork-examples --example quick_start";

pub(crate) fn run() -> Result<()> {
    let binary = ServerBinary::find()?;
    workspace::run(&mut cargo(&format!("build {EXAMPLE}")))?;
    let server = Server::builder().binary(binary.clone()).start();
    eprintln!("Started {binary} at {}", server.url());
    let outcome =
        workspace::run(cargo(&format!("run --quiet {EXAMPLE}")).env("REDIS_URL", server.url()));
    server.stop();
    eprintln!("Stopped the server");
    outcome
}
