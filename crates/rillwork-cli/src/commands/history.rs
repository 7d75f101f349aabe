use std::time::Duration;

use serde::Serialize;

use crate::{
    failure::Result,
    output::{Cell, Row, Time},
    parse,
    scope::OneGroup,
    session::Session,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    target: OneGroup,
    /// How far to go back, of the day that Redis keeps
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = parse::duration)]
    last: Duration,
}

pub(crate) async fn run(session: &Session, args: Args) -> Result {
    let (queue, group) = args.target.resolve(&session.client).await?;
    let minutes = session.client.history(&queue, &group, args.last).await?;
    let row = |minute: &rillwork::Minute| Minute {
        queue: &queue,
        group: &group,
        at: Time(minute.start()),
        done: minute.done(),
        failed: minute.failed(),
        dead: minute.dead(),
    };
    session.out.list(&minutes.iter().map(row).collect::<Vec<_>>(), "There is no history.")
}

#[derive(Serialize)]
struct Minute<'a> {
    queue: &'a str,
    group: &'a str,
    at: Time,
    done: u64,
    failed: u64,
    dead: u64,
}

impl Row for Minute<'_> {
    fn cells(&self) -> Vec<Cell> {
        vec![
            Cell::text("MINUTE", self.at),
            Cell::number("DONE", self.done),
            Cell::number("FAILED", self.failed),
            Cell::number("DEAD", self.dead),
        ]
    }
}
