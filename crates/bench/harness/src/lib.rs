//! The benchmark, except for the code that calls rillwork. It is a crate of its own so that a change to rillwork does
//! not recompile the *peers*, the other job libraries that rillwork is compared with.
//!
//! A *contender* is what is measured: rillwork, a peer, or the *floor*, which is bare stream commands. A *scenario*
//! compares several *cases*, each a contender with a workload. A *trial* is one run of a case and gives a *sample* of
//! measurements, and a *round* runs each case once. The *release* is the released version of rillwork.
//!
//! `plan` says what to measure and what it must reach. `rounds` runs each `trial` of a `contender`
//! in a child process on a fresh server. `report` judges and presents the samples.

#![expect(clippy::cast_precision_loss, reason = "counts here are far below 2^53")]

mod contender;
mod metric;
mod options;
mod payload;
mod plan;
mod report;
mod rounds;
mod tally;
mod trial;

use std::env;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};

pub use crate::contender::{Limit, Queue};
use crate::options::Options;
pub use crate::payload::Payload;
use crate::report::Report;
pub use crate::tally::Tally;
use crate::trial::Rillwork;
pub use crate::trial::{
    Carrier, Crowd, Crowded, OutboxTrials, Passage, Shape, Stager, Wait, WorkflowTrials, Workflows,
};

/// Runs the command line.
///
/// The type parameters are rillwork's side of the trials: with one kind of job, with a hundred kinds, with many groups,
/// workers or queues, and with the largest jobs. The arguments are `None` in a build without workflows and an outbox.
pub fn main<One: Queue, Hundred: Queue, Crowds: Crowded, Passages: Carrier>(
    workflows: Option<WorkflowTrials>,
    outbox: Option<OutboxTrials>,
) -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    let rillwork = Rillwork::of::<One, Hundred, Crowds, Passages>(workflows, outbox);
    match run(&args.iter().map(String::as_str).collect::<Vec<_>>(), rillwork) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: &[&str], rillwork: Rillwork) -> Result<()> {
    match args {
        ["help" | "--help" | "-h"] => println!("{}", options::usage()),
        ["chart", json, svg] => Report::load(Path::new(json))?.draw(Path::new(svg))?,
        [trial::SUBCOMMAND, order] => {
            let sample = trial::run(serde_json::from_str(order)?, rillwork)?;
            println!("{}", serde_json::to_string(&sample)?);
        }
        _ => {
            let options = Options::parse(args)?;
            let report = rounds::run(&options)?;
            println!("{report}");
            report.save(&options.json)?;
            report.draw(&options.svg)?;
            // A missed target is only reported. The run fails only if a trial broke.
            ensure!(report.is_complete(), "some trials failed");
        }
    }
    Ok(())
}
