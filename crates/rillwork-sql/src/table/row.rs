//! Makes a job of a row.

use std::{
    collections::BTreeMap,
    str::FromStr,
    time::{Duration, SystemTime},
};

use rillwork::{Client, JobId, NewJob, Priority, outbox::Parcel};
use serde::de::DeserializeOwned;

use crate::{
    Dialect,
    driver::Row,
    error::{Error, Result},
};

/// The columns that are read, in order. A row that has a packed `job` must have none from `payload` on.
const COLUMNS: [&str; 20] = [
    "id",
    "created_at",
    "job",
    "job_id",
    "kind",
    "payload",
    "priority",
    "delay_ms",
    "run_at",
    "expires_in_ms",
    "job_key",
    "tenant",
    "unique_key",
    "unique_for_ms",
    "debounce_ms",
    "max_retries",
    "timeout_ms",
    "track_for_ms",
    "tags",
    "headers",
];

#[derive(Clone, Copy)]
enum Column {
    Id,
    CreatedAt,
    Job,
    JobId,
    Kind,
    Payload,
    Priority,
    Delay,
    RunAt,
    ExpiresIn,
    Key,
    Tenant,
    Unique,
    UniqueFor,
    Debounce,
    MaxRetries,
    Timeout,
    TrackFor,
    Tags,
    Headers,
}

type Setter<T> = fn(NewJob, T) -> NewJob;

const TEXTS: [(Column, Setter<String>); 3] = [
    (Column::Key, NewJob::key),
    (Column::Tenant, NewJob::tenant),
    (Column::Unique, NewJob::unique),
];
const DURATIONS: [(Column, Setter<Duration>); 6] = [
    (Column::Delay, NewJob::delay),
    (Column::ExpiresIn, NewJob::expires_in),
    (Column::UniqueFor, NewJob::unique_for),
    (Column::Debounce, NewJob::debounce),
    (Column::Timeout, NewJob::timeout),
    (Column::TrackFor, NewJob::track_for),
];
/// Pairs of which one would silently undo the other.
const RIVALS: [(Column, Column); 2] =
    [(Column::Delay, Column::RunAt), (Column::UniqueFor, Column::Debounce)];

pub(super) fn columns(dialect: Dialect) -> String {
    let select = |name| match (name, dialect) {
        ("job", Dialect::Postgres) => "encode(job, 'hex')".to_owned(),
        ("run_at", Dialect::MySql) => "UNIX_TIMESTAMP(run_at)".to_owned(),
        ("run_at" | "created_at", _) => dialect.seconds(name),
        _ => name.to_owned(),
    };
    COLUMNS.map(select).join(", ")
}

pub(crate) struct OutboxRow {
    pub(crate) id: i64,
    cells: Row,
}

impl OutboxRow {
    pub(super) fn new(cells: Row) -> Result<Self> {
        Ok(Self { id: cells.number(Column::Id as usize)?, cells })
    }

    /// The row's `created_at` in Unix milliseconds, or 0 if it cannot be read.
    pub(crate) fn created_ms(&self) -> i64 {
        let since_1970 = self.time(Column::CreatedAt).ok().flatten().unwrap_or_default();
        i64::try_from(since_1970.as_millis()).unwrap_or(i64::MAX)
    }

    /// Makes the row's parcel. A row with no `job_id` gets the same id each time that it is packed for this source.
    pub(crate) fn pack(&self, client: &Client, queue: &str, source: u128) -> Result<Parcel> {
        let created_at = SystemTime::UNIX_EPOCH + self.time(Column::CreatedAt)?.unwrap_or_default();
        let Some(packed) = self.cells.blob(Column::Job as usize)? else {
            let id = match self.parsed(Column::JobId, "a UUID")? {
                Some(id) => id,
                None => self.derived_id(source)?,
            };
            let kind = self.text(Column::Kind)?.map_or(queue, str::trim);
            return Ok(Parcel::pack_as(client, self.plain_job(queue)?, kind, id, created_at)?);
        };
        for (position, name) in COLUMNS.iter().enumerate().skip(Column::Payload as usize) {
            if self.cells.printed(position)?.is_some() {
                return Err(Error::invalid(format!(
                    "it has both `{name}` and a packed `job`, which has its own options"
                )));
            }
        }
        Ok(Parcel::from_bytes(packed)?)
    }

    /// A version 7 UUID made of the row's time, its id and the source. Within a millisecond these sort as the rows do,
    /// which keeps jobs that fall due together in order.
    fn derived_id(&self, source: u128) -> Result<JobId> {
        let (mut rest, row) = ([0; 10], self.id.to_be_bytes());
        rest.copy_from_slice(&source.to_be_bytes()[6..]);
        // The version and the variant take bits of the first and the third byte.
        rest[3..7].copy_from_slice(&row[4..]);
        let id = uuid::Builder::from_unix_timestamp_millis(self.created_ms().unsigned_abs(), &rest)
            .into_uuid();
        Ok(id.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()).parse()?)
    }

    fn plain_job(&self, queue: &str) -> Result<NewJob> {
        let payload = self.text(Column::Payload)?;
        let payload = payload.ok_or_else(|| {
            Error::invalid("it has no `payload`; a job without fields has 'null'")
        })?;
        let mut job = NewJob::json(queue, queue, payload)?;
        for (first, second) in RIVALS {
            if self.text(first)?.is_some() && self.text(second)?.is_some() {
                let (first, second) = (COLUMNS[first as usize], COLUMNS[second as usize]);
                return Err(Error::invalid(format!(
                    "it has both `{first}` and `{second}`; keep one"
                )));
            }
        }
        for (column, set) in TEXTS {
            job = self.text(column)?.map(str::to_owned).into_iter().fold(job, set);
        }
        for (column, set) in DURATIONS {
            let millis = self.parsed(column, "a whole number of milliseconds, from 0")?;
            job = millis.map(Duration::from_millis).into_iter().fold(job, set);
        }
        job = self
            .parsed(Column::MaxRetries, "a whole number, from 0")?
            .into_iter()
            .fold(job, NewJob::max_retries);
        job = self
            .time(Column::RunAt)?
            .map(|time| SystemTime::UNIX_EPOCH + time)
            .into_iter()
            .fold(job, NewJob::at);
        job = self.priority()?.into_iter().fold(job, NewJob::priority);
        job = self
            .json::<Vec<String>>(Column::Tags, "a JSON list of strings")?
            .into_iter()
            .fold(job, NewJob::tag);
        let headers =
            self.json::<BTreeMap<String, String>>(Column::Headers, "a JSON object of strings")?;
        Ok(headers.into_iter().fold(job, |job, (name, value)| job.header(name, value)))
    }

    fn text(&self, column: Column) -> Result<Option<&str>> {
        let cell = self.cells.printed(column as usize)?;
        cell.map(|bytes| str::from_utf8(bytes).map_err(|_| is_not(column, "UTF-8"))).transpose()
    }

    fn parsed<T: FromStr>(&self, column: Column, what: &str) -> Result<Option<T>> {
        self.text(column)?
            .map(|text| text.trim().parse().map_err(|_| is_not(column, what)))
            .transpose()
    }

    /// Reads a time since 1970. It comes as a float, so it is rounded to the nearest millisecond.
    fn time(&self, column: Column) -> Result<Option<Duration>> {
        const WHAT: &str = "a time between the years 1970 and 9999";
        let Some(seconds) = self.parsed::<f64>(column, WHAT)? else { return Ok(None) };
        let time = Duration::try_from_secs_f64(seconds + 0.0005)
            .ok()
            .filter(|time| time.as_secs() < 253_402_300_800);
        let time = time.ok_or_else(|| is_not(column, WHAT))?;
        Ok(Some(Duration::new(time.as_secs(), time.subsec_millis() * 1_000_000)))
    }

    fn priority(&self) -> Result<Option<Priority>> {
        let read = |text: &str| match &*text.trim().to_ascii_lowercase() {
            "high" => Ok(Priority::High),
            "normal" => Ok(Priority::Normal),
            "low" => Ok(Priority::Low),
            _ => Err(is_not(Column::Priority, "high, normal or low")),
        };
        self.text(Column::Priority)?.map(read).transpose()
    }

    fn json<T: DeserializeOwned + Default>(&self, column: Column, what: &str) -> Result<T> {
        let value = serde_json::from_str::<Option<T>>(self.text(column)?.unwrap_or("null"));
        Ok(value.map_err(|_| is_not(column, what))?.unwrap_or_default())
    }
}

fn is_not(column: Column, what: &str) -> Error {
    Error::invalid(format!("its `{}` is not {what}", COLUMNS[column as usize]))
}

#[cfg(test)]
#[cfg(feature = "sqlite")]
mod fuzz {
    use std::cell::RefCell;

    use proptest::prelude::*;
    use sqlx::{AssertSqlSafe, Connection, SqliteConnection};
    use testbed::fuzz::mutate;

    use super::*;

    /// In the order of `COLUMNS`. An empty cell stands for NULL.
    const VALID: &str = r#"7|1900000000.5|||mail|{"a":1}|high|5000||9000|k|é|u|60000||3|1000|2000|["t1"]|{"h":"2"}"#;

    #[test]
    fn a_row_is_refused_or_packed_with_the_same_id_each_time() {
        let client = Client::builder().url(testbed::fuzz::idle_url()).connect_lazy().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let connection = runtime.block_on(SqliteConnection::connect("sqlite::memory:")).unwrap();
        let connection = RefCell::new(connection);
        let row = |damage: Option<(usize, u64)>| {
            let sql = format!("SELECT {}", COLUMNS.map(|_| "?").join(", "));
            let mut query = sqlx::query::<sqlx::Sqlite>(AssertSqlSafe(sql));
            for (position, cell) in VALID.split('|').map(str::as_bytes).enumerate() {
                let damaged =
                    damage.filter(|(at, _)| *at == position).map(|(_, seed)| mutate(cell, seed));
                query = query.bind(damaged.or_else(|| (!cell.is_empty()).then(|| cell.to_vec())));
            }
            let cells = runtime.block_on(query.fetch_one(&mut *connection.borrow_mut())).unwrap();
            OutboxRow::new(Row::Sqlite(cells))
        };
        row(None).unwrap().pack(&client, "q", 1).unwrap();
        proptest!(testbed::seeded!(), |(at in 1..COLUMNS.len(), seed in any::<u64>())| {
            let row = row(Some((at, seed))).unwrap();
            match row.pack(&client, "q", 1) {
                Ok(parcel) => {
                    let stored = Parcel::from_bytes(parcel.to_bytes()).unwrap();
                    assert_eq!(stored.id(), row.pack(&client, "q", 1).unwrap().id());
                }
                Err(error) => assert_ne!(error.to_string(), ""),
            }
        });
    }
}
