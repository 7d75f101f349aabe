//! Runs jobs through a seeded series of faults, and then checks what became of every one.
//!
//! [`run`] produces a [`ledger::Ledger`], [`check`] judges it, and [`report`] prints the verdict. A
//! new feature needs one of the [`episodes`] to use it, and a check in [`check`].

mod check;
mod clients;
mod database;
mod episodes;
mod fault;
mod keys;
mod kinds;
mod ledger;
mod options;
mod orders;
mod report;
mod residue;
mod run;
mod servers;
mod stamp;
mod time;
mod witness;
mod workers;
mod workload;

use std::{env, process::ExitCode};

use anyhow::{Result, bail, ensure};
use tempfile::TempDir;

use crate::{
    options::{Options, USAGE},
    workers::worker,
};

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    let outcome = match args.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
        [worker::COMMAND, args @ ..] => worker::main(args),
        ["--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        args => Options::parse(args).and_then(|options| run_and_check(&options)),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run_and_check(options: &Options) -> Result<()> {
    println!("chaos {options}");
    let dir = TempDir::with_prefix("rillwork-chaos-")?;
    let ledger = run::run(options, dir.path())?;
    let verdict = check::check(&ledger);
    report::figures(&ledger, &verdict);
    if !verdict.findings.is_empty() {
        report::findings(&ledger, &verdict);
        let (count, logs) = (verdict.findings.len(), dir.keep());
        bail!("{count} finding(s) with {options}; the workers' logs are in {}", logs.display());
    }
    let unused: Vec<_> = verdict.unused().collect();
    ensure!(
        unused.is_empty(),
        "some checks had nothing to judge, since the run had none of: {unused:?}"
    );
    println!("Every check passed");
    Ok(())
}
