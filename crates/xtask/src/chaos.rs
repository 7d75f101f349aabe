//! `cargo xtask chaos`.

use std::process::Command;

use anyhow::{Context, Result};
use testbed::{SERVER_VAR, ServerBinary};

use crate::workspace::{self, cargo};

/// With a fixed seed, a failure in CI comes from the change under test and can be tried again.
const SHORT_RUNS: [&str; 3] = [
    "--topology standalone --seed 4",
    "--topology sentinel --seed 1 --faults 7",
    "--topology cluster --seed 1 --faults 8",
];

pub(crate) fn run(options: &[&str]) -> Result<()> {
    let (mut release, mut server, mut rest) = (false, None, Vec::new());
    let mut options = options.iter().copied();
    while let Some(option) = options.next() {
        match option {
            "--release" => release = true,
            "--server" => {
                server =
                    Some(ServerBinary::at(options.next().context("`--server` needs a path")?)?);
            }
            _ => rest.push(option),
        }
    }
    let runs = if rest == ["--short"] {
        SHORT_RUNS.map(|run| run.split(' ').collect()).into()
    } else {
        vec![rest]
    };
    let folder = if release {
        workspace::run(&mut cargo("build --release -p chaos"))?;
        workspace::target().join("release")
    } else {
        workspace::build_as_for_tests("--bin chaos")?
    };
    for run in runs {
        let mut command = Command::new(folder.join("chaos"));
        command.args(run).envs(server.iter().map(|server| (SERVER_VAR, server.path())));
        workspace::run(&mut command)?;
    }
    Ok(())
}
