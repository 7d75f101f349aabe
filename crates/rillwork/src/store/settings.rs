//! A queue's retention and primary group, and rewinding.

use std::time::Duration;

use futures_util::future::try_join_all;

use super::{Layout, Partition, Store, on, script::script};
use crate::{error::Result, job::time};

#[derive(Debug, Clone)]
pub(crate) enum Setting {
    Retention(Duration),
    Primary(String),
}

pub(crate) struct Settings {
    pub(crate) retention: Duration,
    pub(crate) primary: Option<String>,
    shard_list: String,
}

pub(crate) enum Rewound {
    /// With the time of the first job that runs again.
    To(Option<u64>),
    Refused {
        jobs_under_way: u64,
    },
}

impl Store {
    /// Makes changes on every shard, and gives what the queue has afterwards.
    pub(crate) async fn settings(&self, home: &Partition, changes: &[Setting]) -> Result<Settings> {
        let settings = self.partition_settings(home, changes).await?;
        if !changes.is_empty() {
            let partitions = Layout::partitions_in(&self.prefix, home, &settings.shard_list)?;
            self.change_all(partitions.get(1..).unwrap_or_default(), changes).await?;
        }
        Ok(settings)
    }

    /// Gives shards that nobody knows of yet the settings of the first.
    pub(super) async fn copy_settings(&self, home: &Partition, new: &[Partition]) -> Result<()> {
        let Settings { retention, primary, .. } = self.partition_settings(home, &[]).await?;
        let changes: Vec<_> = primary
            .map(Setting::Primary)
            .into_iter()
            .chain([Setting::Retention(retention)])
            .collect();
        self.change_all(new, &changes).await
    }

    async fn change_all(&self, shards: &[Partition], changes: &[Setting]) -> Result<()> {
        let mut calls = Vec::new();
        for shard in shards {
            calls.push(self.partition_settings(shard, changes));
        }
        try_join_all(calls).await.map(drop)
    }

    async fn partition_settings(
        &self,
        partition: &Partition,
        changes: &[Setting],
    ) -> Result<Settings> {
        let command =
            changes.iter().fold(
                on(script!("settings"), partition),
                |command, change| match change {
                    Setting::Retention(time) => {
                        command.arg("retention").arg((*time).min(time::MAX_DELAY))
                    }
                    Setting::Primary(group) => command.arg("primary").arg(group.clone()),
                },
            );
        let mut reply = self.eval(command).await?;
        Ok(Settings {
            retention: Duration::from_millis(reply.number()?),
            primary: Some(reply.text()?).filter(|group| !group.is_empty()),
            shard_list: reply.text()?,
        })
    }

    /// With no time, it only says whether it would refuse.
    pub(crate) async fn rewind(
        &self,
        partition: &Partition,
        group: &str,
        unix_millis: Option<u64>,
    ) -> Result<Rewound> {
        let command =
            self.once(script!("rewind"), partition).arg(group.to_owned()).args(unix_millis);
        Ok(match self.eval(command).await?.number::<i64>()? {
            jobs @ ..0 => Rewound::Refused { jobs_under_way: jobs.unsigned_abs() },
            time => Rewound::To(Some(time.unsigned_abs()).filter(|&time| time > 0)),
        })
    }
}
