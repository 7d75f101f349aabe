//! Creating and describing queues and groups.

use std::sync::Arc;

use futures_util::future::try_join_all;

use super::{Items, Partition, Store, net::unexpected, on, script::script, shards};
use crate::{
    error::{Error, ErrorKind, Result},
    job::{JobOptions, Priority},
};

/// Declaring starts again only when another process has changed the queue meanwhile.
const MOST_RACES: usize = 20;

/// What job types ask of their queue.
#[derive(Debug, Clone, Default)]
pub(crate) struct Plan {
    groups: Vec<&'static str>,
    shards: usize,
    pub(crate) has_priorities: bool,
    /// Whether a worker waits for hints, which only the enqueue script sends.
    pub(crate) is_scripted: bool,
}

impl Plan {
    pub(crate) fn with_shards(shards: usize) -> Self {
        Self { shards, ..Self::default() }
    }

    /// Says whether that changed the plan.
    pub(crate) fn include(&mut self, options: &JobOptions) -> bool {
        let before = (self.groups.len(), self.shards, self.has_priorities);
        for group in options.groups {
            if !self.groups.contains(group) {
                self.groups.push(group);
            }
        }
        self.shards = self.shards.max(options.shards);
        self.has_priorities |= options.priority != Priority::Normal;
        before != (self.groups.len(), self.shards, self.has_priorities)
    }
}

/// A queue's shards and groups, as Redis has them.
#[derive(Debug, Clone)]
pub(crate) struct Layout {
    pub(crate) home: Partition,
    /// The home partition, then the other shards.
    pub(crate) partitions: Vec<Partition>,
    /// Oldest first.
    pub(crate) groups: Vec<String>,
    pub(crate) has_priorities: bool,
    /// Whether every enqueue must go through the script, for its hints or its cap.
    pub(crate) is_scripted: bool,
    salts: Vec<u32>,
    /// Counts changes to limits, pauses and settings.
    controls: u64,
}

impl Layout {
    fn parse(prefix: &str, home: &Partition, mut reply: Items) -> Result<Self> {
        let (groups, salts) = (reply.texts()?, salts_in(&reply.text()?)?);
        Ok(Self {
            home: home.clone(),
            partitions: partitions(prefix, home, &salts),
            groups,
            salts,
            has_priorities: reply.flag()?,
            is_scripted: reply.flag()?,
            controls: reply.number()?,
        })
    }

    pub(super) fn partitions_in(
        prefix: &str,
        home: &Partition,
        list: &str,
    ) -> Result<Vec<Partition>> {
        Ok(partitions(prefix, home, &salts_in(list)?))
    }

    fn shard_list(&self) -> String {
        self.salts.iter().map(u32::to_string).collect::<Vec<_>>().join(" ")
    }

    /// What a heartbeat on the home partition reports while this layout is current.
    pub(crate) fn version(&self) -> usize {
        self.shard_list().len()
    }
}

fn salts_in(shard_list: &str) -> Result<Vec<u32>> {
    let salts: Result<_, _> = shard_list.split_whitespace().map(str::parse).collect();
    salts.map_err(|_| unexpected("a list of shards"))
}

fn partitions(prefix: &str, home: &Partition, salts: &[u32]) -> Vec<Partition> {
    let later =
        (1..).zip(salts).map(|(shard, &salt)| Partition::later(prefix, &home.queue, shard, salt));
    std::iter::once(home.clone()).chain(later).collect()
}

impl Store {
    /// Creates whatever is missing of a queue, and registers `joining` besides the planned groups.
    /// Shards that the caller has `known` come back after the server has lost its data.
    pub(crate) async fn declare(
        &self,
        queue: &str,
        plan: &Plan,
        joining: Option<&str>,
        known: Option<&Layout>,
    ) -> Result<Arc<Layout>> {
        let groups: Vec<_> = plan.groups.iter().copied().chain(joining).collect();
        self.list_queue(queue).await?;

        let home = Partition::home(&self.prefix, queue);
        for _ in 0..MOST_RACES {
            let (added, stored) = self
                .declare_partition(&home, [plan.has_priorities, plan.is_scripted], &groups)
                .await?;
            if added > 0 && stored.groups.len() > plan.groups.len().max(1) {
                tracing::warn!(
                    queue,
                    groups = ?stored.groups,
                    "the queue has gained another group, and every group runs every job; workers \
                     that should share the jobs must use one group name"
                );
            }
            let mut salts = stored.salts.clone();
            if let Some(known) = known.filter(|known| known.salts.starts_with(&salts)) {
                salts.clone_from(&known.salts);
            }
            shards::extend(&home, &mut salts, plan.shards);
            let partitions = partitions(&self.prefix, &home, &salts);
            let wanted = Layout { partitions, salts, ..stored.clone() };

            // A shard gets its groups before anybody can learn of it, so that none misses a job.
            let all_groups: Vec<_> = wanted.groups.iter().map(String::as_str).collect();
            let mut later = Vec::new();
            for partition in wanted.partitions.iter().skip(1) {
                later.push(self.declare_partition(
                    partition,
                    [stored.has_priorities, false],
                    &all_groups,
                ));
            }
            try_join_all(later).await?;
            if wanted.salts == stored.salts || self.add_shards(&stored, &wanted).await? {
                return Ok(Arc::new(wanted));
            }
        }
        let message = format!("the shards of queue {queue:?} keep changing");
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    /// `uses` says whether the partition is to have priorities, and to be scripted.
    async fn declare_partition(
        &self,
        on_it: &Partition,
        uses: [bool; 2],
        groups: &[&str],
    ) -> Result<(u32, Layout)> {
        let command = on(script!("declare"), on_it)
            .args(uses)
            .args(groups.iter().copied().map(str::to_owned));
        let mut reply = self.eval(command).await?;
        Ok((reply.number()?, Layout::parse(&self.prefix, on_it, reply)?))
    }

    async fn add_shards(&self, old: &Layout, new: &Layout) -> Result<bool> {
        let added = new.partitions.get(old.partitions.len()..).unwrap_or_default();
        self.copy_controls(old, added).await?;
        self.copy_settings(&old.home, added).await?;
        let command =
            on(script!("add_shards"), &old.home).arg(old.shard_list()).arg(new.shard_list());
        self.eval(command.arg(old.groups.join(" ")).arg(old.controls)).await?.flag()
    }

    pub(crate) async fn describe(&self, queue: &str) -> Result<Option<Layout>> {
        let home = Partition::home(&self.prefix, queue);
        let mut reply = self.eval(on(script!("describe"), &home)).await?;
        reply.flag()?.then(|| Layout::parse(&self.prefix, &home, reply)).transpose()
    }

    /// Over how many shards the queue's keys are spread, unless the queue is gone.
    pub(crate) async fn key_shards(&self, layout: &Layout) -> Result<Option<usize>> {
        let command = on(script!("key_shards"), &layout.home).arg(layout.partitions.len());
        let count = self.eval(command).await?.number()?;
        Ok((count > 0).then_some(count))
    }

    /// Deletes the group from a partition, or says how many live workers prevent that.
    pub(crate) async fn delete_group(&self, partition: &Partition, group: &str) -> Result<u64> {
        self.eval(on(script!("delete_group"), partition).arg(group.to_owned())).await?.number()
    }
}
