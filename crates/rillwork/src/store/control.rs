//! A group's limits and pause, and a queue's cap.

use std::time::Duration;

use futures_util::future::try_join_all;

use super::{Layout, Partition, Store, on, script::script};
use crate::error::Result;

#[derive(Debug, Clone)]
pub(crate) enum Control {
    Declare(String),
    /// Declares these limits only where the server has lost the declared ones.
    Restore(String),
    Override(String),
    ClearOverride,
    PauseFor(Duration),
    PauseUntil {
        unix_millis: u64,
    },
    Resume,
}

/// A group's controls, with limits in their stored form.
pub(crate) struct Controls {
    pub(crate) paused_until: Option<u64>,
    pub(crate) declared: String,
    pub(crate) overridden: Option<String>,
    shard_list: String,
    /// Every group of the queue that may have controls.
    groups: Vec<String>,
    has_declared: bool,
}

impl Store {
    /// Makes changes on every shard, and gives what the group has afterwards.
    pub(crate) async fn control(
        &self,
        home: &Partition,
        group: &str,
        changes: &[Control],
    ) -> Result<Controls> {
        // A shard that is added later copies the first, and one added earlier is in its list.
        let controls = self.control_partition(home, group, changes).await?;
        if !changes.is_empty() {
            let partitions = Layout::partitions_in(&self.prefix, home, &controls.shard_list)?;
            let later = partitions.iter().skip(1);
            try_join_all(later.map(|shard| self.control_partition(shard, group, changes))).await?;
        }
        Ok(controls)
    }

    /// Gives shards that nobody knows of yet the controls of the first.
    pub(super) async fn copy_controls(&self, layout: &Layout, new: &[Partition]) -> Result<()> {
        for group in &self.control_partition(&layout.home, "", &[]).await?.groups {
            let Controls { paused_until, declared, overridden, has_declared, .. } =
                self.control_partition(&layout.home, group, &[]).await?;
            let overridden = overridden.map_or(Control::ClearOverride, Control::Override);
            let mut changes = vec![overridden, Control::Resume];
            // After a loss of data, a worker may have restored a later shard's limits first.
            changes.extend(has_declared.then_some(Control::Declare(declared)));
            changes.extend(paused_until.map(|unix_millis| Control::PauseUntil { unix_millis }));
            try_join_all(new.iter().map(|shard| self.control_partition(shard, group, &changes)))
                .await?;
        }
        Ok(())
    }

    async fn control_partition(
        &self,
        partition: &Partition,
        group: &str,
        changes: &[Control],
    ) -> Result<Controls> {
        let command = on(script!("control"), partition).arg(group.to_owned());
        let command = changes.iter().fold(command, |command, change| match change {
            Control::Declare(limits) => command.arg("limits").arg(limits.clone()),
            Control::Restore(limits) => command.arg("restore").arg(limits.clone()),
            Control::Override(limits) => command.arg("override").arg(limits.clone()),
            Control::ClearOverride => command.args(["clear_override", ""]),
            Control::PauseFor(time) => command.arg("pause_for").arg(*time),
            Control::PauseUntil { unix_millis } => command.arg("pause_until").arg(*unix_millis),
            Control::Resume => command.args(["resume", ""]),
        });
        let mut reply = self.eval(command).await?;
        Ok(Controls {
            paused_until: Some(reply.number()?).filter(|&time| time > 0),
            declared: reply.text()?,
            overridden: reply.texts()?.pop(),
            shard_list: reply.text()?,
            groups: reply.texts()?,
            has_declared: reply.flag()?,
        })
    }

    pub(crate) async fn backlog_cap(&self, home: &Partition) -> Result<Option<u64>> {
        let cap: i64 = self.eval(on(script!("backlog_cap"), home)).await?.number()?;
        Ok(cap.try_into().ok())
    }

    pub(crate) async fn set_backlog_cap(&self, home: &Partition, cap: Option<u64>) -> Result<()> {
        let cap = cap.map(|cap| cap.to_string()).unwrap_or_default();
        self.eval(on(script!("backlog_cap"), home).arg(cap)).await.map(drop)
    }
}
