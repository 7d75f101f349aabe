//! Having a group read again what it has finished.

use std::time::Duration;

use tokio::time::{self, Instant};

use crate::{
    error::{Error, ErrorKind, Result},
    store::{Layout, Partition, Pauses, Store, script::script},
};

/// Between two steps a worker may read jobs, see the gate, and need this long to hand them back.
const HAND_BACK: Duration = Duration::from_secs(5);

struct Step {
    running: u64,
    first: Option<u64>,
    has_more: bool,
}

impl Store {
    /// Gives the time of the first job that runs again.
    pub(crate) async fn rewind(
        &self,
        layout: &Layout,
        group: &str,
        to: u64,
    ) -> Result<Option<u64>> {
        let refusal = |jobs: u64, is_partly_done: bool| {
            let partly = if is_partly_done { ", and is only partly rewound" } else { "" };
            Error::new(
                ErrorKind::InUse,
                format!("the group {group:?} has {jobs} job(s) pending, which are running{partly}"),
            )
        };
        // No shard is changed before all have been checked.
        for partition in &layout.partitions {
            match self.rewind_step(partition, group, None).await?.running {
                0 => {}
                jobs => return Err(refusal(jobs, false)),
            }
        }
        let mut first = None;
        for partition in &layout.partitions {
            let (mut patience, mut pauses) = (Instant::now(), Pauses::up_to(HAND_BACK / 25));
            loop {
                let step = self.rewind_step(partition, group, Some(to)).await?;
                first = first.into_iter().chain(step.first).min();
                match step {
                    Step { running: 0, has_more: false, .. } => break,
                    Step { running: 0, .. } => patience = Instant::now() + HAND_BACK,
                    _ if Instant::now() < patience => time::sleep(pauses.next()).await,
                    _ => return Err(refusal(step.running, first.is_some())),
                }
            }
        }
        Ok(first)
    }

    /// With no time, it only counts the running jobs.
    async fn rewind_step(
        &self,
        partition: &Partition,
        group: &str,
        to: Option<u64>,
    ) -> Result<Step> {
        let command = self.once(script!("retention/rewind"), partition).arg(group.to_owned());
        let mut reply = self.eval(command.args(to)).await?;
        Ok(Step {
            running: reply.number()?,
            first: Some(reply.number()?).filter(|&time| time > 0),
            has_more: reply.flag()?,
        })
    }
}
