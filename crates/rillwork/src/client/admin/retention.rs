//! Keeping finished jobs, and running them again.

use std::time::{Duration, SystemTime};

use crate::{
    client::Client,
    error::{Error, ErrorKind, Result},
    job::time,
    store::{Rewound, Setting},
};

impl Client {
    /// Keeps a queue's jobs for this long after they became ready, even once they are finished, so that
    /// a group can be [rewound](Self::rewind). It creates the queue if need be. The default is zero.
    ///
    /// A new group starts at the oldest job kept, so it runs these too. It is the queue's workers
    /// that free jobs.
    pub async fn set_retention(&self, queue: &str, time: Duration) -> Result<()> {
        let layout = self.declare(queue, None).await?;
        self.store().settings(&layout.home, &[Setting::Retention(time)]).await.map(drop)
    }

    /// For how long a queue [keeps](Self::set_retention) its jobs.
    pub async fn retention(&self, queue: &str) -> Result<Duration> {
        Ok(self.store().settings(&self.layout(queue, None).await?.home, &[]).await?.retention)
    }

    /// Has a group run again the [kept](Self::set_retention) jobs that became ready from `time` on, and
    /// gives the time of the first of them, if there is any.
    ///
    /// It fails with [`InUse`](ErrorKind::InUse) while the group has jobs that are running, or waiting
    /// for a retry or for their key. [Pause](Self::pause) a busy group first, but only once the last two
    /// kinds have run or been cancelled, since a pause keeps them waiting. Until the group has caught up,
    /// its count of waiting jobs may be [a bound](crate::Stats::waiting_is_exact).
    ///
    /// Cancelled jobs do not run, except those that were only taken off one group's
    /// [retries](Self::retries). Jobs that died do, and their dead letters stay.
    pub async fn rewind(
        &self,
        queue: &str,
        group: &str,
        time: impl Into<SystemTime>,
    ) -> Result<Option<SystemTime>> {
        let (time, mut first) = (time::unix_millis(time.into()), None);
        let layout = self.registered_layout(queue, group).await?;
        // No shard is changed before all have been checked.
        for time in [None, Some(time)] {
            for partition in &layout.partitions {
                match self.store().rewind(partition, group, time).await? {
                    Rewound::To(time) => first = first.into_iter().chain(time).min(),
                    Rewound::Refused { jobs_under_way } => {
                        let partly = if first.is_some() {
                            ", and only some of its shards are rewound"
                        } else {
                            ""
                        };
                        let message = format!(
                            "the group {group:?} has at least {jobs_under_way} job(s) pending, or waiting for a retry or a key{partly}"
                        );
                        return Err(Error::new(ErrorKind::InUse, message));
                    }
                }
            }
        }
        Ok(first.map(time::from_unix_millis))
    }
}
