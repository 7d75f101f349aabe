//! The `rillwork` command.

mod cli;
mod commands;
mod failure;
mod job_view;
mod keys;
mod log;
mod log_view;
mod output;
mod pages;
mod parse;
mod scope;
mod session;
mod stop;
mod survey;
mod workflow_view;

use std::process::ExitCode;

use clap::Parser;

use crate::{
    cli::Cli,
    failure::{Exit, Failure},
};

// The main thread may block on a prompt or a pipe, while the others look after the connections.
#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let outcome = match Cli::try_parse() {
        Ok(cli) => cli.run().await,
        Err(error) if error.use_stderr() => {
            failure::report(error.render().to_string().trim_end().split('\n'));
            return Exit::Usage.into();
        }
        Err(help) => help.print().or_else(output::unless_closed).map_err(Failure::of_output),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
