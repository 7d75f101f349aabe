//! The rows from which the relay could make no job.

use rillwork_sql::{Database, SetAside};
use serde::Serialize;
use serde_json::json;

use super::Source;
use crate::{
    failure::{Exit, Result},
    output::{Cell, Row, counted, notice},
    parse,
    session::Session,
};

const PAGE: usize = 1000;

#[derive(clap::Args)]
pub(crate) struct Listing {
    #[command(flatten)]
    source: Source,
    /// Show at most this many, up to 1,000
    #[arg(long, short = 'n', value_name = "COUNT", default_value = "50", value_parser = parse::positive::<usize>)]
    limit: usize,
    /// Start after the row with this id
    #[arg(long, value_name = "ID", value_parser = parse::count::<i64>)]
    after: Option<i64>,
}

#[derive(clap::Args)]
pub(crate) struct Choice {
    /// The rows' ids, as `outbox list` shows them
    #[arg(value_name = "ID", required_unless_present = "all", value_delimiter = ',', value_parser = parse::count::<i64>)]
    ids: Vec<i64>,
    /// All that are set aside
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    #[command(flatten)]
    source: Source,
}

pub(super) async fn list(session: &Session, args: Listing) -> Result {
    let database = args.source.connect().await?;
    let rows = database.set_aside(args.after, args.limit).await?;
    session.out.list(&rows.iter().map(Shown::new).collect::<Vec<_>>(), "No row is set aside.")?;
    if let Some(last) = rows.last().map(SetAside::id)
        && !database.set_aside(Some(last), 1).await?.is_empty()
    {
        notice(&format!("There are more; add --after {last}."));
    }
    Ok(())
}

pub(super) async fn retry(session: &Session, choice: Choice) -> Result {
    let count = choice.change(&choice.source.connect().await?, Database::retry).await?;
    let sentence = format!("The relay will try {} again.", counted(count, "row"));
    session.out.outcome(&sentence, &json!({ "retried": count }))?;
    choice.expect_all_found(count)
}

pub(super) async fn discard(session: &Session, choice: Choice) -> Result {
    let database = choice.source.connect().await?;
    let rows = if choice.all {
        "every row that is set aside".to_owned()
    } else {
        counted(choice.ids.len(), "row")
    };
    session.confirm(&format!("delete {rows} from the outbox"))?;
    let count = choice.change(&database, Database::discard).await?;
    session
        .out
        .outcome(&format!("Deleted {}.", counted(count, "row")), &json!({ "discarded": count }))?;
    choice.expect_all_found(count)
}

impl Choice {
    /// Makes a single pass, since the relay may set a retried row aside again at once, and a loop would never end.
    async fn change(
        &self,
        database: &Database,
        change: impl AsyncFn(&Database, &[i64]) -> rillwork_sql::Result<u64>,
    ) -> Result<u64> {
        if !self.all {
            return Ok(change(database, &self.ids).await?);
        }
        let (mut count, mut after) = (0, None);
        loop {
            let ids: Vec<_> =
                database.set_aside(after, PAGE).await?.iter().map(SetAside::id).collect();
            count += change(database, &ids).await?;
            if ids.len() < PAGE {
                return Ok(count);
            }
            after = ids.last().copied();
        }
    }

    fn expect_all_found(&self, found: u64) -> Result {
        let named = self.ids.iter().collect::<std::collections::BTreeSet<_>>().len() as u64;
        match named.saturating_sub(found) {
            0 => Ok(()),
            missing => Err(Exit::NotFound
                .because(format!("{missing} of the ids named no row that is set aside"))),
        }
    }
}

#[derive(Serialize)]
struct Shown<'a> {
    id: i64,
    queue: &'a str,
    kind: &'a str,
    reason: &'a str,
}

impl<'a> Shown<'a> {
    fn new(row: &'a SetAside) -> Self {
        Self { id: row.id(), queue: row.queue(), kind: row.kind(), reason: row.reason() }
    }
}

impl Row for Shown<'_> {
    fn cells(&self) -> Vec<Cell> {
        vec![
            Cell::number("ID", self.id),
            Cell::clipped("QUEUE", Some(self.queue)),
            Cell::clipped("KIND", Some(self.kind)),
            Cell::text("REASON", self.reason),
        ]
    }
}
