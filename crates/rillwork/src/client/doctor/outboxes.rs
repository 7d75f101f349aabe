//! What holds up the rows of an outbox.

use std::time::Duration;

use super::{
    Cause, Finding, Subject,
    words::{counted, roughly},
};
use crate::client::{Client, outbox::Report};

/// A relay that keeps up sends a row within a second.
const LONG_WAIT: Duration = Duration::from_secs(60);

impl Client {
    /// Looks for what holds up the rows of the [outboxes](Self::outboxes). If their reports cannot be read, that is the
    /// one finding.
    #[doc(hidden)]
    pub async fn examine_outboxes(&self) -> Vec<Finding> {
        match self.outboxes().await {
            Ok(reports) => reports.iter().flat_map(Report::findings).collect(),
            Err(error) => {
                let message = format!("The outboxes were not checked: {error}.");
                let fix =
                    "If there are any, check that this user can read the hash PREFIX:outboxes.";
                vec![Subject::default().note(Cause::Unreadable, message, fix)]
            }
        }
    }
}

impl Report {
    /// The findings that `rillwork doctor` reports for this outbox.
    #[doc(hidden)]
    pub fn findings(&self) -> Vec<Finding> {
        let subject = Subject::outbox(self.name());
        [silence, backlog, set_aside].iter().filter_map(|check| check(&subject, self)).collect()
    }
}

fn silence(subject: &Subject, report: &Report) -> Option<Finding> {
    let message = format!(
        "No relay has reported for {}, so its rows may not become jobs. It had {} then.",
        roughly(report.age()),
        counted(report.unsent(), "unsent row"),
    );
    let fix = "Start a relay, as with `rillwork outbox relay`, or see in its log why it cannot reach the database. If \
               the outbox is no longer used, run `rillwork outbox forget NAME`.";
    report.is_stale().then(|| subject.problem(Cause::NoRelay, message, fix))
}

fn backlog(subject: &Subject, report: &Report) -> Option<Finding> {
    let oldest = report.oldest_unsent().filter(|_| !report.is_stale())?;
    let waiting = format!(
        "It has {}, and the oldest has waited {}.",
        counted(report.unsent(), "unsent row"),
        roughly(oldest)
    );
    let (message, fix) = match report.trouble() {
        Some(trouble) => (
            format!("{waiting} The relay says: {trouble}."),
            "Remove that cause. The relay keeps trying, and no row is lost.",
        ),
        None => (
            waiting,
            "See with `rillwork outbox status --database URL` whether a relay is active. If one is, rows come faster than it can send them.",
        ),
    };
    if oldest > LONG_WAIT {
        return Some(subject.problem(Cause::OutboxBacklog, message, fix));
    }
    report.trouble().map(|_| subject.note(Cause::OutboxBacklog, message, fix))
}

fn set_aside(subject: &Subject, report: &Report) -> Option<Finding> {
    let message = format!(
        "The relay has set aside {}, from which it cannot make a job.",
        counted(report.set_aside(), "row")
    );
    let fix = "See why with `rillwork outbox list`. Then mend the rows and run `rillwork outbox retry`, or run \
               `rillwork outbox discard`.";
    (report.set_aside() > 0).then(|| subject.problem(Cause::RowsSetAside, message, fix))
}
