//! The project's tasks, written in Rust so that they need nothing else installed.

mod api;
mod bench;
mod chaos;
mod demo;
mod deps;
mod layering;
mod lint;
mod lua;
mod model;
mod test;
mod web;
mod workspace;

use std::env;
use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::api::Additions;

const USAGE: &str = "\
Usage: cargo xtask <task>

Tasks:
  demo                              Run every example against a throwaway server, and check it
  demo --web                        Show the dashboard of a made-up shop, until Ctrl-C
  test [--server PATH] [--test NAME]... [-- ARGS]
                                    Run every test that needs no browser; ARGS go to the harness
  browser                           Lint the dashboard's script and test it in Chromium; needs npm
  lint                              Run rustfmt, clippy, rustdoc, luacheck and the layering check
  api [--record]                    Compare the public API with its listing, or add to that
  deps                              Check licences, each feature and packaging; needs cargo-deny
  bench [OPTIONS]                   Measure rillwork and its peers; `bench --help` lists OPTIONS
  model [OPTIONS]                   Run the model test for long; `model --help` lists OPTIONS
  chaos [OPTIONS]                   Run jobs through faults; `chaos --help` lists OPTIONS
  ci                                Run lint, api, deps, demo, test, browser and `chaos --short`";

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    match run(&args.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: &[&str]) -> Result<()> {
    match args {
        ["demo"] => demo::run(),
        ["demo", "--web"] => web::demo(),
        ["browser"] => web::browser(),
        ["test", options @ ..] => test::run(options),
        ["api"] => api::run(Additions::Report),
        ["api", "--record"] => api::run(Additions::Record),
        ["deps"] => deps::run(),
        ["lint"] => lint::run(),
        ["bench", options @ ..] => bench::run(options),
        ["model", options @ ..] => model::run(options),
        ["chaos", options @ ..] => chaos::run(options),
        ["ci"] => {
            lint::run()?;
            api::run(Additions::Report)?;
            deps::run()?;
            demo::run()?;
            test::run(&[])?;
            web::browser()?;
            chaos::run(&["--short"])
        }
        [] | ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("unknown task `{}`\n\n{USAGE}", args.join(" ")),
    }
}
