//! What a relay says of its outbox. It is kept in Redis, so that the tools need no access to the database.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    client::Client,
    error::{Error, ErrorKind, Result},
    job::{name, shorten_error, time},
    store::StoredReport,
};

/// A relay reports at least every 30 seconds.
const SILENT_AFTER: Duration = Duration::from_secs(90);

impl Client {
    /// The last report of each outbox whose relay has used this Redis, by name.
    pub async fn outboxes(&self) -> Result<Vec<Report>> {
        let stored = self.store().outbox_reports().await?;
        let mut reports = stored.into_iter().map(Report::read).collect::<Result<Vec<_>>>()?;
        reports.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(reports)
    }

    /// Removes the report of an outbox that is no longer used, and says whether there was one.
    pub async fn forget_outbox(&self, name: &str) -> Result<bool> {
        self.store().set_outbox_report(name, None).await
    }
}

/// How many rows wait in an outbox. Made by [`Client::outboxes`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Report {
    name: String,
    age: Duration,
    figures: Figures,
}

/// The stored form, in JSON.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Figures {
    unsent: u64,
    oldest_unsent_ms: Option<u64>,
    set_aside: u64,
    trouble: Option<String>,
}

impl Report {
    /// A report of this moment. The name has 1 to 512 bytes.
    #[doc(hidden)]
    pub fn new(name: &str, unsent: u64, oldest_unsent: Option<Duration>, set_aside: u64) -> Self {
        let oldest_unsent_ms = oldest_unsent.map(time::millis);
        let figures = Figures { unsent, oldest_unsent_ms, set_aside, trouble: None };
        Self { name: name.to_owned(), age: Duration::ZERO, figures }
    }

    /// Adds why rows are held back.
    #[doc(hidden)]
    #[must_use]
    pub fn with_trouble(mut self, trouble: &str) -> Self {
        self.figures.trouble = Some(shorten_error(trouble.to_owned()));
        self
    }

    fn read(StoredReport { name, age, text }: StoredReport) -> Result<Self> {
        let figures = serde_json::from_str(&text).map_err(|error| {
            Error::new(
                ErrorKind::Decode,
                format!(
                    "the report of outbox {name:?} is damaged ({error}); its relay replaces it within 30 seconds, \
                     and `rillwork outbox forget NAME` removes it"
                ),
            )
        })?;
        Ok(Self { name, age, figures })
    }

    /// Stores the report in Redis, replacing the last one with its name. Redis keeps reports for up to 1,000 outboxes.
    #[doc(hidden)]
    pub async fn publish(&self, client: &Client) -> Result<()> {
        name::check_text("outbox's name", &self.name)?;
        let text = serde_json::to_string(&self.figures)
            .map_err(|error| Error::new(ErrorKind::Encode, error.to_string()))?;
        client.store().set_outbox_report(&self.name, Some(text)).await.map(drop)
    }

    /// The outbox's name, which by default is its database's.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How long ago the rows were counted.
    pub fn age(&self) -> Duration {
        self.age
    }

    /// Whether the report is over 90 seconds old, so that no relay is running or none can reach the database.
    pub fn is_stale(&self) -> bool {
        self.age > SILENT_AFTER
    }

    /// Committed rows that were not yet in Redis, without those that are set aside.
    pub fn unsent(&self) -> u64 {
        self.figures.unsent
    }

    /// How long the oldest of them had waited.
    pub fn oldest_unsent(&self) -> Option<Duration> {
        self.figures.oldest_unsent_ms.map(Duration::from_millis)
    }

    /// Rows that cannot become jobs as they are.
    pub fn set_aside(&self) -> u64 {
        self.figures.set_aside
    }

    /// Why the relay was holding rows back, such as a queue at its cap.
    pub fn trouble(&self) -> Option<&str> {
        self.figures.trouble.as_deref()
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use testbed::fuzz::mutate_text;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_report_is_refused_or_round_trips(seed: u64) {
            let write = |report: &Report| serde_json::to_string(&report.figures).unwrap();
            let read = |text| Report::read(StoredReport { name: "a".into(), age: Duration::ZERO, text });
            let valid = Report::new("a", 3, Some(Duration::from_secs(7)), 1).with_trouble("é");
            assert_eq!(read(write(&valid)).unwrap(), valid);
            match read(mutate_text(&write(&valid), seed)) {
                Ok(report) => assert_eq!(read(write(&report)).unwrap(), report),
                Err(error) => assert!(error.to_string().contains("is damaged"), "{error}"),
            }
        }
    }
}
