//! The benchmark, all but rillwork's side of it. It is a crate of its own so that a change to
//! rillwork does not recompile the peers.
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

/// Runs the command line, given rillwork with one kind of job, with a hundred, in crowds, with
/// the largest jobs, and with workflows and an outbox if it has them.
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
            // A missed target is a finding. Only a trial that broke is an error.
            ensure!(report.is_complete(), "some trials failed");
        }
    }
    Ok(())
}
