//! Jobs that wait for a time on one partition: the queue's delayed jobs, or a group's retries or suspended jobs.

use crate::store::{Partition, Rows, Store, net::unexpected, on, script::script};
use crate::{
    error::Result,
    job::{Envelope, JobId},
};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Change {
    RunNow,
    MoveTo { unix_millis: u64 },
    Cancel,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Waitlist<'a> {
    Delayed,
    Retries { group: &'a str },
    Suspended { group: &'a str },
}

impl Store {
    /// A page of jobs with their due times, soonest first.
    pub(crate) async fn delayed_page(
        &self,
        partition: &Partition,
        list: Waitlist<'_>,
        after: Option<(u64, JobId)>,
        most: usize,
    ) -> Result<Rows<(u64, Envelope)>> {
        let (place, group) = match list {
            Waitlist::Delayed => ("DELAYED", ""),
            Waitlist::Retries { group } => ("RETRYING", group),
            Waitlist::Suspended { group } => ("SUSPENDED", group),
        };
        let mut command =
            on(script!("delayed/page"), partition).arg(place).arg(group.to_owned()).arg(most);
        if let Some((due, id)) = after {
            command = command.arg(due).arg(id);
        }
        let mut reply = self.eval(command).await?;
        let reached_end = reply.flag()?;
        let rows = reply.rows(|mut row| {
            let due = row.number()?;
            let id: JobId = row.text()?.parse().map_err(|_| unexpected("a job id"))?;
            Ok((due, Envelope::from_value(row.bytes()?, || id)))
        })?;
        Ok(Rows { rows, reached_end })
    }

    /// Says whether the job was there.
    pub(crate) async fn change_delayed(
        &self,
        partition: &Partition,
        group: Option<&str>,
        id: JobId,
        change: Change,
    ) -> Result<bool> {
        let command = self.once(script!("delayed/change"), partition);
        let command = command.args([group.unwrap_or("").to_owned(), id.to_string()]);
        let command = match change {
            Change::RunNow => command.arg("now"),
            Change::MoveTo { unix_millis } => command.arg("at").arg(unix_millis),
            Change::Cancel => command.arg("cancel"),
        };
        let was_there = self.eval(command).await?.flag()?;
        if was_there && matches!(change, Change::Cancel) {
            self.report_to_batches(partition).await;
            self.wind_up(partition).await;
        }
        Ok(was_there)
    }
}
