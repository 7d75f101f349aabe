use rillwork::{Client, Finding, outbox::Report};
use rillwork_sql::Database;
use serde::Serialize;

use crate::{
    failure::Result,
    output::{Cell, Millis, Row},
    session::Session,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Count in this database now, in place of showing what relays have reported to Redis
    #[arg(long, value_name = "URL")]
    pub(super) database: Option<String>,
}

pub(super) async fn run(session: &Session, args: Args) -> Result {
    let rows = match args.database {
        Some(url) => {
            let database = Database::connect(&url).await?;
            let relay = database.active_relay().await?.unwrap_or_else(|| "none".to_owned());
            vec![Standing::new(&count(&database).await?, Some(relay))]
        }
        None => session
            .client
            .outboxes()
            .await?
            .iter()
            .map(|report| Standing::new(report, None))
            .collect(),
    };
    session
        .out
        .list(&rows, "No relay has reported. To count the rows all the same, add --database.")
}

async fn count(database: &Database) -> Result<Report> {
    Ok(database.count(&database.name().await?).await?)
}

/// The problems in the relays' reports to Redis and, given a database, in a fresh count of its rows.
pub(crate) async fn findings(client: &Client, database: Option<&str>) -> Result<Vec<Finding>> {
    let mut findings = client.examine_outboxes().await;
    if let Some(url) = database {
        for new in count(&Database::connect(url).await?).await?.findings() {
            if !findings
                .iter()
                .any(|known| (known.cause(), known.outbox()) == (new.cause(), new.outbox()))
            {
                findings.push(new);
            }
        }
    }
    Ok(findings)
}

#[derive(Serialize)]
struct Standing {
    outbox: String,
    unsent: u64,
    oldest_unsent_ms: Option<Millis>,
    set_aside: u64,
    report_age_ms: Millis,
    trouble: Option<String>,
    /// Known only when reading from the database, and not from a relay's report.
    #[serde(skip_serializing_if = "Option::is_none")]
    active_relay: Option<String>,
}

impl Standing {
    fn new(report: &Report, active_relay: Option<String>) -> Self {
        Self {
            outbox: report.name().to_owned(),
            unsent: report.unsent(),
            oldest_unsent_ms: report.oldest_unsent().map(Millis),
            set_aside: report.set_aside(),
            report_age_ms: Millis(report.age()),
            trouble: report.trouble().map(str::to_owned),
            active_relay,
        }
    }
}

impl Row for Standing {
    fn cells(&self) -> Vec<Cell> {
        let mut cells = vec![
            Cell::text("OUTBOX", &self.outbox),
            Cell::number("UNSENT", self.unsent),
            Cell::maybe("OLDEST", self.oldest_unsent_ms.map(Millis::roughly)).right(),
            Cell::number("SET ASIDE", self.set_aside),
        ];
        match &self.active_relay {
            Some(relay) => cells.push(Cell::text("ACTIVE RELAY", relay)),
            None => cells.extend([
                Cell::number("REPORTED", format!("{} ago", self.report_age_ms.roughly())),
                Cell::maybe("TROUBLE", self.trouble.as_ref()),
            ]),
        }
        cells
    }
}
