use std::time::Duration;

use rillwork::{Histogram, Timings};
use serde::Serialize;

use crate::{
    failure::Result,
    output::{Cell, Millis, Row, Time},
    parse,
    scope::OneGroup,
    session::Session,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    target: OneGroup,
    /// How far to go back, of the day that Redis keeps. Beyond an hour, times are of 5 or 20 minutes together
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = parse::duration)]
    last: Duration,
}

pub(crate) async fn run(session: &Session, args: Args) -> Result {
    let (queue, group) = args.target.resolve(&session.client).await?;
    let minutes = session.client.history(&queue, &group, args.last).await?;
    let periods = session.client.timings(&queue, &group, args.last).await?;
    let row = |minute: &rillwork::Minute| {
        let has_minute = |period: &&Timings| {
            minute.start().duration_since(period.start()).is_ok_and(|since| since < period.length())
        };
        let period = periods.iter().find(has_minute);
        let quantile =
            |sort: fn(&Timings) -> &Histogram, share| sort(period?).quantile(share).map(Millis);
        Minute {
            queue: &queue,
            group: &group,
            at: Time(minute.start()),
            done: minute.done(),
            failed: minute.failed(),
            dead: minute.dead(),
            wait_p50_ms: quantile(Timings::waiting, 0.5),
            wait_p99_ms: quantile(Timings::waiting, 0.99),
            run_p50_ms: quantile(Timings::running, 0.5),
            run_p99_ms: quantile(Timings::running, 0.99),
            timed_over_ms: period.map(Timings::length).map(Millis),
        }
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
    wait_p50_ms: Option<Millis>,
    wait_p99_ms: Option<Millis>,
    run_p50_ms: Option<Millis>,
    run_p99_ms: Option<Millis>,
    /// The percentiles above are measured over a period that contains this minute. This is its length.
    timed_over_ms: Option<Millis>,
}

impl Row for Minute<'_> {
    fn cells(&self) -> Vec<Cell> {
        let time = |heading, time: Option<Millis>| {
            let in_words = |time: Millis| match time.0.as_millis() {
                0 => "<1ms".to_owned(),
                1000..10_000 => format!("{:.1}s", time.0.as_secs_f64()),
                _ => time.roughly(),
            };
            Cell::maybe(heading, time.map(in_words)).right()
        };
        vec![
            Cell::text("MINUTE", self.at),
            Cell::number("DONE", self.done),
            Cell::number("FAILED", self.failed),
            Cell::number("DEAD", self.dead),
            time("WAIT P50", self.wait_p50_ms),
            time("WAIT P99", self.wait_p99_ms),
            time("RUN P50", self.run_p50_ms),
            time("RUN P99", self.run_p99_ms),
        ]
    }
}
