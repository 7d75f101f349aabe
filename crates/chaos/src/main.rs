//! Runs jobs through a seeded series of faults, and then checks what became of every one.
//!
//! [`run`] produces a [`ledger::Ledger`], the record of all that happened. [`check`] judges it by rules, and [`report`]
//! prints the verdict. A new feature needs one of the [`episodes`] to use it, and a check in [`check`].
//!
//! # Words
//!
//! A *run* is either the whole chaos run or one call of a handler. A job's *script* says how its handler behaves. A job
//! whose script aborts the worker's process is a *crasher*. An *order* is one of the workflows that run beside the
//! other jobs. The *encore* is the jobs and orders that are sent once the faults are over.
//!
//! A process is *frozen* by SIGSTOP and *thawed* by SIGCONT. In an *outage* a server, or a connection to one, cannot be
//! used. In a *wipe* a server loses all its data, by `FLUSHALL` or an empty restart. A primary is *deposed* when its
//! replica takes over, and a *rollback* is a time in which it may have taken writes that the replica never got. Wipes
//! and rollbacks are both called a *loss*.
//!
//! A fault *excuses* a breach of a rule if the library's guarantees allow that breach under that fault. A breach with
//! no excuse is a *finding*, and fails the run.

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
