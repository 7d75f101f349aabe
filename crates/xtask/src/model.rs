//! `cargo xtask model`.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use testbed::{SERVER_VAR, ServerBinary};

use crate::workspace::{self, cargo};

const USAGE: &str = "\
Usage: cargo xtask model [OPTIONS]

Options:
  --cases N          How many cases to run in each variant; 1000 by default
  --seed N           The first case's seed, from which the others count up; by default the time
  --variant NAME     Only one: `sound`; `fail`, in which commands inside scripts fail;
                     `sentinel`; or `cluster`
  --only A,B         Draw only these operations and options
  --without A,B      Draw all but these
  --breach KIND      Report only this kind of breach, such as `lost`
  --server PATH      The server to test against";

pub(crate) fn run(options: &[&str]) -> Result<()> {
    if let ["--help" | "-h"] = options {
        println!("{USAGE}");
        return Ok(());
    }
    let mut seed = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis().to_string();
    let mut command = cargo("test --workspace --test model");
    command.env(variable("--cases"), "1000");
    for pair in options.chunks(2) {
        match *pair {
            ["--seed", value] => value.clone_into(&mut seed),
            [option @ ("--cases" | "--only" | "--without" | "--breach"), value] => {
                command.env(variable(option), value);
            }
            // Each variant's name is a word in the name of its test, so it serves as the test filter.
            ["--variant", name @ ("sound" | "fail" | "sentinel" | "cluster")] => {
                command.arg(name);
            }
            ["--server", path] => drop(command.env(SERVER_VAR, ServerBinary::at(path)?.path())),
            _ => bail!("cannot use `{}`\n\n{USAGE}", pair.join(" ")),
        }
    }
    eprintln!("Starting at seed {seed}");
    workspace::run(command.env(variable("--seed"), seed))
        .context("docs/internals/model-test.md says how to read the failure")
}

fn variable(option: &str) -> String {
    format!("RILLWORK_MODEL_{}", option.trim_start_matches('-').to_uppercase())
}
