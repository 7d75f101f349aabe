//! What is kept of a job's past: finished jobs, and the logs of attempts.

use bytes::Bytes;

use crate::{
    error::Result,
    job::{AttemptLog, JobId},
    store::{Address, Delivery, Member, Store, on, script::script},
};

/// All that an attempt has logged so far.
#[derive(Debug)]
pub(crate) struct LogWrite {
    /// Tells the job's attempts apart, and sorts them.
    pub(crate) attempt: String,
    pub(crate) events: Bytes,
}

impl Store {
    /// Stores an attempt's log so far. It does nothing unless the member still holds the job.
    pub(crate) async fn write_log(
        &self,
        (member, delivery, id): (&Member, Delivery, JobId),
        log: LogWrite,
    ) -> Result<()> {
        let command = delivery.add_to(member.call(script!("finished/write_log")));
        self.eval(command.arg(id).arg(log.attempt).arg(log.events)).await.map(drop)
    }

    /// The logs of a job's attempts, oldest first.
    pub(crate) async fn read_log(
        &self,
        job: &Address,
        group: Option<&str>,
    ) -> Result<Vec<AttemptLog>> {
        let command = on(script!("finished/read_log"), &job.partition);
        let command = command.args([group.unwrap_or("").to_owned(), job.local.id.to_string()]);
        let mut reply = self.eval(command).await?;
        reply.item()?;
        let attempts = reply.list()?.map(|stored| AttemptLog::from_bytes(&stored.bytes()?));
        let mut attempts = attempts.collect::<Result<Vec<_>>>()?;
        attempts.sort_by_key(|log| (log.started_at(), log.attempt()));
        Ok(attempts)
    }
}
