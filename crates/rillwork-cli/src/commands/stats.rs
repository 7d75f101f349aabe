use std::time::{Duration, SystemTime};

use serde::Serialize;

use crate::{
    failure::{Exit, Result},
    output::{Cell, Millis, Row, Time, notice},
    parse,
    scope::{GroupStats, Queue, Scope},
    session::Session,
    stop::Stop,
};

const NO_QUEUES: &str = "There are no queues.";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    scope: Scope,
    /// Keep showing them until interrupted
    #[arg(long, short)]
    watch: bool,
    /// The time between two looks
    #[arg(long, value_name = "DURATION", default_value = "2s", requires = "watch", value_parser = parse::interval)]
    interval: Duration,
}

pub(crate) async fn run(session: &Session, args: Args) -> Result {
    let Session { client, out, .. } = session;
    let look = async || {
        let at = Time(SystemTime::now());
        let rows = async |queue: Queue| {
            let groups = queue.stats(client).await?.into_iter();
            Ok(groups.map(|group| Counts::new(&queue.name, group, at)).collect())
        };
        let survey = args.scope.survey(client, rows).await?;
        if args.watch && !out.is_json() {
            out.clear_screen()?;
            out.line(&format!("{at}, every {}", Millis(args.interval)))?;
        }
        out.survey(survey, NO_QUEUES)
    };
    if !args.watch {
        return look().await;
    }
    let stop = Stop::listen()?;
    while !stop.is_asked() && !out.is_closed() {
        let outcome = tokio::select! {
            outcome = look() => outcome,
            () = stop.clone().asked() => break,
        };
        match outcome {
            // Keeps watching through an outage or a damaged queue, since the user may be waiting for it to recover.
            Err(failure)
                if matches!(failure.exit, Exit::Unreachable | Exit::Other) && !out.is_closed() =>
            {
                notice(&failure.message);
            }
            outcome => outcome?,
        }
        stop.sleep(args.interval).await;
    }
    Ok(())
}

#[derive(Serialize)]
struct Counts {
    queue: String,
    group: Option<String>,
    at: Time,
    waiting: u64,
    waiting_is_exact: bool,
    oldest_waiting_ms: Option<Millis>,
    startable: u64,
    running: u64,
    delayed: u64,
    suspended: u64,
    dead: u64,
    dead_dropped: u64,
    workers: u64,
    paused: bool,
}

impl Counts {
    fn new(queue: &str, (group, stats): GroupStats, at: Time) -> Self {
        Self {
            queue: queue.to_owned(),
            group,
            at,
            waiting: stats.waiting(),
            waiting_is_exact: stats.waiting_is_exact(),
            oldest_waiting_ms: stats.oldest_waiting().map(Millis),
            startable: stats.startable(),
            running: stats.running(),
            delayed: stats.delayed(),
            suspended: stats.suspended(),
            dead: stats.dead(),
            dead_dropped: stats.dead_dropped(),
            workers: stats.workers(),
            paused: stats.is_paused(),
        }
    }
}

impl Row for Counts {
    fn cells(&self) -> Vec<Cell> {
        let bound = if self.waiting_is_exact { "" } else { "≤" };
        let state = match (self.paused, self.workers) {
            (true, _) => "paused",
            (false, 0) => "no worker",
            (false, _) => "active",
        };
        vec![
            Cell::text("QUEUE", &self.queue),
            Cell::maybe("GROUP", self.group.as_ref()),
            Cell::number("WAITING", format!("{bound}{}", self.waiting)),
            Cell::maybe("OLDEST", self.oldest_waiting_ms.map(Millis::roughly)).right(),
            Cell::number("STARTABLE", self.startable),
            Cell::number("RUNNING", self.running),
            Cell::number("DELAYED", self.delayed),
            Cell::number("SUSPENDED", self.suspended),
            Cell::number("DEAD", self.dead),
            Cell::number("WORKERS", self.workers),
            Cell::text("STATE", state),
        ]
    }
}
