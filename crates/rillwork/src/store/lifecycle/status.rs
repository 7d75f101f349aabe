//! Following and cancelling single jobs.

use bytes::Bytes;

use crate::store::{Address, LocalAddress, NEVER, Partition, Store, on, script::script};
use crate::{
    error::{Error, ErrorKind, Result},
    job::{DeadReason, Envelope, Run},
};

#[derive(Debug, Clone)]
pub(crate) enum Stage {
    Waiting,
    Delayed {
        due: u64,
    },
    Blocked {
        ended: u64,
        total: u64,
    },
    Running {
        worker: String,
    },
    Retrying {
        due: u64,
    },
    Suspended {
        due: Option<u64>,
        children: u64,
    },
    Done {
        output: Bytes,
    },
    Dead {
        reason: DeadReason,
        error: String,
    },
    Cancelled,
    /// It is in another queue now, where this is its address.
    Moved(Box<Address>),
    /// It is in no place and has no record, which is how a plain job looks once it has succeeded.
    Gone,
    /// The queue cannot have given out its handle.
    NeverIssued,
}

impl Stage {
    pub(crate) fn has_ended(&self) -> bool {
        matches!(
            self,
            Self::Done { .. }
                | Self::Dead { .. }
                | Self::Cancelled
                | Self::Moved(_)
                | Self::Gone
                | Self::NeverIssued
        )
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Standing {
    pub(crate) stage: Stage,
    /// The job without its payload, while Redis has it.
    pub(crate) header: Option<Envelope>,
    pub(crate) progress: Option<Bytes>,
    /// This and `run` are known only for a finished job that the queue keeps.
    pub(crate) ended_at: Option<u64>,
    pub(crate) run: Option<Run>,
}

/// How much is asked about a job that has not ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    /// Only its stage, without loading the job. So whichever job is at the handle's entry is assumed to be the right
    /// one.
    Light,
    /// Only its stage.
    Brief,
    Full,
}

impl Depth {
    fn word(self) -> &'static str {
        match self {
            Self::Light => "light",
            Self::Brief => "brief",
            Self::Full => "full",
        }
    }
}

/// What a cancellation has achieved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cancellation {
    /// The job is not running, and will not start.
    Cancelled,
    /// A worker has the job. Its handler is told, and may still finish; the job is not retried.
    Asked,
    /// The job was already done or dead, or Redis does not know it, and nothing has changed.
    TooLate,
}

impl Store {
    /// Where the first of these jobs stand with a group, by default the primary one. Gives nothing if
    /// there is no such queue or group.
    pub(crate) async fn standings(
        &self,
        (partition, group): (&Partition, Option<&str>),
        jobs: &[(LocalAddress, Depth)],
    ) -> Result<Option<Vec<Standing>>> {
        let command =
            on(script!("lifecycle/status"), partition).arg(group.unwrap_or("").to_owned());
        let command = jobs
            .iter()
            .fold(command, |command, (job, depth)| job.add_to(command).arg(depth.word()));
        let mut reply = self.eval(command).await?;
        let is_known = reply.flag()?;
        let rows = reply.rows(|mut row| {
            let (first, second, name) = (row.number()?, row.number()?, row.text()?);
            let (word, error, header, output) =
                (row.text()?, row.text()?, row.bytes()?, row.bytes()?);
            let stage = match &*name {
                "waiting" => Stage::Waiting,
                "delayed" => Stage::Delayed { due: first },
                "blocked" => Stage::Blocked { ended: first, total: second },
                "running" => Stage::Running { worker: word },
                "retrying" => Stage::Retrying { due: first },
                "suspended" => {
                    Stage::Suspended { due: (first < NEVER).then_some(first), children: second }
                }
                "done" => Stage::Done { output },
                "dead" => Stage::Dead { reason: DeadReason::parse(&word), error },
                "cancelled" => Stage::Cancelled,
                "moved" => {
                    Stage::Moved(Box::new(self.parse_address(&String::from_utf8_lossy(&output))?))
                }
                "gone" => Stage::Gone,
                "never" => Stage::NeverIssued,
                _ => {
                    let message =
                        format!("a job has the state {name:?}, which this release does not know");
                    return Err(Error::new(ErrorKind::Unsupported, message));
                }
            };
            let progress = Some(row.bytes()?).filter(|progress| !progress.is_empty());
            let ended_at = (stage.has_ended() && first > 0).then_some(first);
            let (header, run) =
                (Envelope::parse(header).ok(), row.bytes().ok().and_then(Run::from_bytes));
            Ok(Standing { stage, header, progress, ended_at, run })
        })?;
        Ok(is_known.then_some(rows))
    }

    /// Cancels the job for every group. Also gives its address in another queue, if it has moved there for any group.
    pub(crate) async fn cancel(&self, job: &Address) -> Result<(Cancellation, Option<Address>)> {
        let mut reply =
            self.eval(job.local.add_to(on(script!("lifecycle/cancel"), &job.partition))).await?;
        let outcome = match reply.number::<u8>()? {
            0 => Cancellation::TooLate,
            1 => Cancellation::Cancelled,
            2 => Cancellation::Asked,
            _ => return Err(job.partition.unknown()),
        };
        let (has_outbox_rows, has_children) = (reply.flag()?, reply.flag()?);
        let moved_to = reply.text().ok();
        if has_outbox_rows && moved_to.is_some() {
            self.relay(&job.partition).await?;
        } else if has_outbox_rows {
            self.report_to_batches(&job.partition).await;
        }
        if has_children {
            self.wind_up(&job.partition).await;
        }
        Ok((outcome, moved_to.map(|handle| self.parse_address(&handle)).transpose()?))
    }
}
